"""On a GPU, reading a value or copying one from unpinned memory makes the host wait. These count both without one."""

from contextlib import ExitStack, nullcontext

import pytest
import torch
from lightning.pytorch import Callback
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fgdg.data import Batch
from tests.methods.support import METHODS, batches_for, build, fit

NAMES = ["ERM", "HSSH", "FACTDML", "CORAL", "DANN", "GroupDRO", "SAGM", "FSDG"]
NAMES += ["IRM", "VREx", "MMD", "Fishr", "SelfReg", "EQRM"]


class Reads(TorchFunctionMode):
    """Python calls that bring values to the host, or make a tensor of a Python value there."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name in ("cpu", "numpy", "tolist") or (name in ("tensor", "new_tensor") and "device" in kwargs):
            self.found.append(name)
        return function(*args, **kwargs)


class Waits(TorchDispatchMode):
    """Kernels, of either pass, whose result or shape the host must know, and blocking copies between devices."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, kernel.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        devices = {tensor.device for tensor in tensors if tensor.ndim} | {kwargs.get("device")} - {None}
        if name in ("index", "index_put", "index_put_"):
            reads = any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            reads = bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(kernel.tags))
        if reads or (len(devices) > 1 and not kwargs.get("non_blocking")):
            self.found.append(name)
        return kernel(*args, **kwargs)


def watching(found):
    stack = ExitStack()
    stack.enter_context(Reads(found)), stack.enter_context(Waits(found))
    return stack


class EachStep(Callback):
    def __init__(self):
        self.found = []

    def on_train_batch_start(self, *_):
        self.found.append([])
        self.stack = watching(self.found[-1])

    def on_train_batch_end(self, *_):
        self.stack.close()


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: bool(x.all()),
        lambda x: x.cpu(),
        lambda x: x.unique(),
        lambda x: x[x > 0],
        lambda x: x.to("meta"),
        lambda x: torch.empty(3, device="meta")[x.long()],
    ],
)
def test_each_kind_of_wait_is_counted(wait):
    with watching(found := []):
        wait(torch.ones(3))
    assert found


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ERM", "HSSH", "FACTDML", "CORAL", "Adversary"])
def test_a_trainer_s_step_waits_only_when_it_logs(name):
    model, steps = build(METHODS[name], average_from=0), EachStep()
    fit(model, batches_for(model, 3, ranks=2), steps, log_every_n_steps=3, gradient_clip_val=1)
    assert steps.found[1:] == [[], ["tolist"]]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_both_passes_run_on_a_device_that_holds_no_values(name, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It does not know this device.
    model = build(METHODS[name], backbone="test_resnet").to("meta")
    model.domains_apart = False  # Cutting a batch up takes one wait, for its domains' sizes.
    batch = Batch(*(values.to("meta") for values in batches_for(model, 1)[0]))
    with Waits(found := []):
        sum(model.whole_step(batch).terms.values()).backward()
    assert found == []
