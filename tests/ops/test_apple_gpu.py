"""Stand-ins for what Apple's GPUs lack or get wrong, so that it is checked without one."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d, adaptive_max_pool2d, pdist
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from fgdg.backbones import Features, create_backbone
from fgdg.data import Task
from fgdg.data.device_augment import augment_batch
from fgdg.losses import pairs
from fgdg.losses.isda import ClassStatistics
from fgdg.methods import ATSRL, info_drop
from fgdg.ops.draws import symmetric_beta


class WithoutMissingKernels(TorchDispatchMode):
    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        if kernel.overloadpacket.__name__ in ("_pdist_forward", "_cdist_backward", "_adaptive_avg_pool2d"):
            raise NotImplementedError(str(kernel))
        return kernel(*args, **kwargs or {})


class WithoutFloat64(torch.Tensor):
    def double(self):
        raise TypeError("the MPS framework does not support float64")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


@pytest.mark.parametrize(
    "call", [pdist, lambda x: torch.cdist(x, x).sum().backward(), lambda x: adaptive_avg_pool2d(x[None], 2)]
)
def test_the_stand_in_lacks_those_kernels(call):
    with WithoutMissingKernels(), pytest.raises(NotImplementedError):
        call(torch.rand(3, 5, requires_grad=True))


@pytest.mark.parametrize("rows", [2, 25, 26])
def test_distances_and_their_gradients_are_torchs(rows):
    first = torch.randn(rows, 8, requires_grad=True)
    second = torch.randn(rows, 8)
    with WithoutMissingKernels():
        ours = pairs.distances_between(first, second)
        gradient = torch.autograd.grad(ours.sum(), first)
    theirs = torch.cdist(first, second)
    torch.testing.assert_close((ours, gradient), (theirs, torch.autograd.grad(theirs.sum(), first)))


def test_the_pair_losses_train_on_a_small_batch():
    points = torch.randn(8, 4, requires_grad=True)
    labels = torch.arange(8) // 2
    with WithoutMissingKernels():
        loss = pairs.lifted_structure(points, labels)
        loss += pairs.semi_hard_triplets(points, points.detach(), labels, torch.randn(8, 4), labels, 2.0)
        loss.backward()
    assert points.grad.isfinite().all()


def test_atsrls_margin_is_the_mean_distance_between_domains():
    model = ATSRL(task=Task(["a", "b"], sources=["p", "q", "r"], image_size=32), backbone="convnet")
    features = torch.randn(6, 4)
    with WithoutMissingKernels():
        margin = model.margin(features, torch.arange(6) // 2)
    torch.testing.assert_close(margin, pdist(features.view(3, 2, 4).mean(1)).mean())


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (2, 5), (4, 7)])
def test_convnet_pools_any_map_as_adaptive_pooling_does(shape):
    maps = torch.randn(2, 64, *shape)
    backbone = create_backbone("convnet")
    with WithoutMissingKernels():
        pooled = backbone.pool(Features(maps))
    torch.testing.assert_close(pooled, adaptive_avg_pool2d(maps, 2).flatten(1))


def test_infodrop_does_not_pool_there(monkeypatch):
    class OnApple(WithoutFloat64):
        device = torch.device("mps")

    def on_the_cpu_only(values, size):
        assert values.device.type == "cpu"
        return SimpleNamespace(to=lambda device: (adaptive_max_pool2d(values, size), device.type))

    monkeypatch.setattr(info_drop, "adaptive_max_pool2d", on_the_cpu_only)
    pooled, device = info_drop._pooled(torch.arange(25.0).view(1, 1, 5, 5).as_subclass(OnApple), 3, 3)
    assert (pooled[0, 0, 0].tolist(), device) == ([6, 8, 9], "mps")


def test_float64_is_computed_on_the_cpu():
    statistics = ClassStatistics(2, 3, "full")
    labels = torch.arange(10) % 2
    statistics.update(torch.randn(10, 3), labels)
    expected = statistics.sample(labels, torch.Generator().manual_seed(0))
    statistics.covariance = statistics.covariance.as_subclass(WithoutFloat64)
    assert torch.equal(statistics.sample(labels, torch.Generator().manual_seed(0)), expected)

    uniform = torch.rand(4)
    assert torch.equal(symmetric_beta(uniform.as_subclass(WithoutFloat64), 0.2), symmetric_beta(uniform, 0.2))


def test_the_draws_of_an_augmentation_are_copied_before_they_are_freed():
    class OnApple(torch.Tensor):
        device = torch.device("mps")

    class Copies(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.Tensor.to and args[1] == OnApple.device:
                unawaited.append(kwargs.get("non_blocking", False))
                return args[0]
            return function(*args, **kwargs or {})

    unawaited = []
    with Copies():
        augment_batch(torch.rand(2, 3, 8, 8).as_subclass(OnApple), 0, ["greyscale"], 0)
    assert unawaited == [False]
