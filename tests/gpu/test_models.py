"""Every back end on a GPU, at the sizes of real use. Nothing here needs a network; only the oracle test needs data."""

import copy
import threading

import pytest
import torch

from fgdg.backbones import create_backbone
from fgdg.backbones.vim.model import Vim
from fgdg.backbones.vmamba.model import VMamba, VMambaBackbone
from fgdg.backbones.vmamba.variants import Architecture
from fgdg.images.task import Task
from fgdg.model import sharing
from fgdg.model.devices import every_device
from fgdg.model.model import Model
from fgdg.ops import causal_conv
from fgdg.ops.scan import ScanInputs, cross_orders, use_backend
from tests.backbones.test_vmamba import oracle_errors, relative_error
from tests.ops.scan_oracle import assert_matches_naive, on, operands, results

MODELS = {
    "vmamba": lambda: create_backbone("vmamba_mini"),
    "vanilla": lambda: VMambaBackbone(VMamba(Architecture((1, 1), 16, 2, states=16, gated=True, vanilla=True))),
    "vim": lambda: Vim(48, image_size=96, depth=4),
}


@pytest.fixture
def exact_convolutions():
    """cuDNN would use TF32, which is a thousand times coarser than the differences looked for here."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.mark.parametrize("states", [1, 16])
def test_matches_a_naive_loop(gpu, backend, states):
    assert_matches_naive(backend, *operands(3, 53, 75, states, 4, 6, device=gpu), tolerance=1e-4)


@pytest.mark.parametrize(("side", "channels", "states"), [(56, 192, 1), (14, 384, 16)])
def test_matches_float64_on_a_map_of_full_size(gpu, backend, side, channels, states):
    inputs, _ = operands(2, side * side, channels, states, 4, 6, device=gpu)
    orders = cross_orders(side, side, gpu)
    expected = results(on("torch"), ScanInputs(*(tensor.double() for tensor in inputs)), orders)
    for name, found in results(on(backend), inputs, orders).items():
        assert relative_error(found, expected[name].cpu()) < 1e-3, name


@pytest.mark.parametrize("case", ["io", "io_odd"])
@pytest.mark.parametrize("mini", ["mini_v2", "mini_vanilla"])
def test_matches_the_official_code(gpu, backend, oracle, exact_convolutions, mini, case):
    assert max(oracle_errors(oracle, mini, case, backend, gpu).values()) < 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_a_backbone_gives_what_it_does_on_the_cpu(gpu, backend, exact_convolutions, name):
    def features_and_gradients(model, images, scan):
        with use_backend(scan):
            pooled = model(images)
        return pooled.detach(), *torch.autograd.grad(pooled.sin().sum(), list(model.parameters()))

    model, images = MODELS[name](), torch.rand(2, 3, 96, 80)
    found = features_and_gradients(copy.deepcopy(model).to(gpu), images.to(gpu), backend)
    assert max(map(relative_error, found, features_and_gradients(model, images, "torch"))) < 2e-3


@pytest.mark.parametrize(
    ("method", "backbone"), [("HSSH", "vmamba_mini"), ("FACTDML", "vmamba_mini"), ("HSSH", "vim_tiny")]
)
def test_the_papers_methods_train_in_bfloat16(gpu, backend, fgdg_run, on_moths, monkeypatch, method, backbone):
    monkeypatch.setenv("FGDG_SCAN", backend)
    flags = "--trainer.accelerator", gpu.type, "--trainer.devices", 1, "--trainer.precision", "bf16-mixed"
    # A loss that is not finite stops the run.
    run = fgdg_run("fit", *on_moths, "--model", method, "--model.backbone", backbone, *flags)
    assert (run.results["method"], run.results["targets"]["woodcut"]["n"]) == (method, 24)
    moments = torch.load(run.best.with_name("last.ckpt"), "cpu", weights_only=True)["optimizer_states"][0][
        "state"
    ].values()
    assert all(moment["exp_avg"].isfinite().all() for moment in moments)
    assert sum(bool(moment["exp_avg"].any()) for moment in moments) > 0.9 * len(moments)


@pytest.mark.parametrize("name", ["convnet", "test_vit", "vmamba_mini"])
def test_a_backbone_has_a_deterministic_backward_pass(gpu, deterministic, name):
    model, images = create_backbone(name, image_size=56).to(gpu), torch.rand(4, 3, 56, 56, device=gpu)
    torch.use_deterministic_algorithms(True)  # A kernel that has no such form now raises.
    first, second = (torch.autograd.grad(model(images).sin().sum(), list(model.parameters())) for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_the_triton_scan_compiles_into_one_graph(gpu, exact_convolutions):
    pytest.importorskip("triton")
    model, images = MODELS["vanilla"]().to(gpu), torch.rand(2, 3, 32, 32, device=gpu)
    with use_backend("triton"):
        found, expected = (
            torch.autograd.grad(run(images).sin().sum(), list(model.parameters()))
            for run in (torch.compile(model, fullgraph=True), model)
        )
    assert max(relative_error(ours, theirs.cpu()) for ours, theirs in zip(found, expected, strict=True)) < 2e-3


def test_triton_repeats_exactly_in_deterministic_mode(gpu, deterministic):
    pytest.importorskip("triton")
    case = operands(8, 200, 192, 1, 4, device=gpu)
    torch.testing.assert_close(results(on("triton"), *case), results(on("triton"), *case), atol=0, rtol=0)


def test_triton_reaches_past_two_billion_values(gpu):
    pytest.importorskip("triton")
    if torch.cuda.mem_get_info(gpu)[0] < 30 * 2**30:
        pytest.skip("it needs 30 GiB of free GPU memory")
    one, orders = operands(1, 1024, 1024, 1, 4, device=gpu)
    per_sample = {name: getattr(one, name).bfloat16() for name in ("u", "dt", "B", "C")}
    many = {name: tensor.repeat_interleave(520, 0) for name, tensor in per_sample.items()}

    def last_sample(operands):
        u = operands["u"].requires_grad_()
        y = on("triton")(one._replace(**operands), orders)
        return y[-1].detach().cpu(), torch.autograd.grad(y.sum(), u)[0][-1].float().cpu()

    assert max(map(relative_error, last_sample(many), last_sample(per_sample))) < 2e-2


def test_causal_conv1d_matches_torch(gpu):
    trial = causal_conv.try_kernel(gpu)
    if trial.absent:
        pytest.skip(trial.problem)
    assert (trial.problem, trial.error < 1e-4) == (None, True)


def test_a_rank_that_fgdg_starts_gives_the_same_features(gpu, moths, monkeypatch, warned):
    model = Model(Task(["a", "b"], image_size=64), create_backbone("convnet"), "ERM").to(gpu)
    files = sorted(moths.glob("*/*/*/*"))
    alone = model.embed(files, 4, store=False).features
    answered = threading.Event()
    embed = sharing.Work.embed

    def slowly(self, *share):
        answered.wait(3)
        return embed(self, *share)

    monkeypatch.setattr(sharing.Work, "embed", slowly)
    monkeypatch.setattr(sharing._Shares, "_repeat_warnings", lambda self, answer: answered.set())
    monkeypatch.setattr(sharing, "WORTH_STARTING", 0)
    model.devices = [gpu, every_device(gpu)[-1]]
    torch.testing.assert_close(model.embed(files, 4, store=False).features, alone, atol=1e-3, rtol=1e-3)
    assert answered.is_set(), warned()
