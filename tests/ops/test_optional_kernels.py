"""How GPU kernels are called, tried and given up. Stand-ins take their place on the CPU: none of this is a GPU test."""

import logging
import sys
from types import SimpleNamespace

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from fgdg.backbones.vim.model import Vim
from fgdg.cli import main
from fgdg.errors import FgdgError
from fgdg.ops import causal_conv
from fgdg.ops.scan import ScanInputs, check_backend, selective_scan, torch_backend, use_backend
from fgdg.ops.scan.backends import BACKENDS
from tests.backbones.test_vmamba import oracle_errors, relative_error
from tests.ops import stand_ins
from tests.ops.scan_oracle import assert_matches_naive, on, operands

INTERFACE = "mamba_ssm.ops.selective_scan_interface"


@pytest.fixture(autouse=True)
def install(fresh_choice, monkeypatch):
    """The CPU passes for a GPU, with a working Triton back end and no extras. The fixture changes a module."""
    for name in ("triton", "mamba"):
        monkeypatch.setitem(BACKENDS, name, BACKENDS[name]._replace(device_type="cpu"))
    monkeypatch.setattr(causal_conv, "KERNEL_DEVICE", "cpu")
    monkeypatch.setattr(logging.getLogger("fgdg"), "propagate", True)

    def module(name, **attributes):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**attributes) if attributes else None)

    module("fgdg.ops.scan.triton_backend", scan=lambda x, orders: torch_backend.scan(as_float(x), orders))
    for name in (INTERFACE, "causal_conv1d"):
        module(name)
    return module


@pytest.fixture
def broken_extension(monkeypatch, tmp_path):
    """Install a package whose import fails."""

    def install(package, line):
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            monkeypatch.delitem(sys.modules, name)
        (tmp_path / f"{package}.py").write_text(line)
        monkeypatch.syspath_prepend(tmp_path)

    return install


def as_float(inputs):
    return ScanInputs(*(tensor.float() for tensor in inputs))


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


@pytest.mark.parametrize("shape", [(2, 9, 5, 1, 4, 3), (3, 7, 8, 16, 1, 2), (1, 1, 1, 1, 2, 1)])
def test_mamba_ssm_is_given_what_it_asks_for(install, shape):
    install(INTERFACE, selective_scan_fn=stand_ins.selective_scan_fn)
    inputs, orders = operands(*shape)
    assert_matches_naive("mamba", ScanInputs(*(tensor.mT.contiguous().mT for tensor in inputs)), orders)
    half = ScanInputs(*(tensor.bfloat16() for tensor in inputs))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(on("mamba")(half, orders), on("torch")(half, orders), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("mini", ["mini_v2", "mini_vanilla"])
def test_vmamba_on_the_mamba_ssm_stand_in_matches_the_official_code(install, oracle, mini):
    install(INTERFACE, selective_scan_fn=stand_ins.selective_scan_fn)
    assert max(oracle_errors(oracle, mini, "io_odd", "mamba").values()) < 1e-4


@pytest.mark.parametrize(("width", "half", "fused"), [(8, False, True), (8, True, True), (6, False, False)])
def test_vim_uses_causal_conv1d_where_it_fits(install, width, half, fused):
    model, images, calls = Vim(width, image_size=32, depth=4), torch.rand(2, 3, 32, 32), []

    def results():
        with torch.autocast("cpu", torch.bfloat16, enabled=half), use_backend("torch"):
            pooled = model(images)
        return pooled.detach(), *torch.autograd.grad(pooled.sin().sum(), list(model.parameters()))

    def kernel(x, *args, **kwargs):
        calls.append(x.shape)
        return stand_ins.causal_conv1d_fn(x, *args, **kwargs)

    expected = results()
    install("causal_conv1d", causal_conv1d_fn=kernel)
    causal_conv._kernel_works.cache_clear()
    errors = list(map(relative_error, results(), expected))
    # Gradients in bfloat16 are too rough to compare, but the stand-in has seen their layout.
    assert errors[0] < 0.05 if half else max(errors) < 1e-4
    assert calls.count((2, 2 * width, 5)) == (8 if fused else 0)


def test_causal_conv1d_is_missed_in_silence_and_warned_of_once_if_broken(broken_extension, caplog):
    case = torch.randn(2, 5, 8), torch.randn(8, 4), torch.randn(8)
    expected = stand_ins.causal_conv1d_fn(case[0].mT, *case[1:], activation="silu").mT
    torch.testing.assert_close(causal_conv.causal_conv_silu(*case), expected)
    assert not warnings(caplog)

    causal_conv._kernel_works.cache_clear()
    broken_extension("causal_conv1d", "import causal_conv1d_cuda_that_was_not_built")
    torch.testing.assert_close([causal_conv.causal_conv_silu(*case) for _ in range(2)], [expected] * 2)
    assert ["was_not_built" in message for message in warnings(caplog)] == [True]


def test_triton_comes_first(install, caplog):
    install(INTERFACE, selective_scan_fn=stand_ins.selective_scan_fn)
    assert check_backend("cpu") == "triton"
    assert not warnings(caplog)


def no_compiler(x, orders):
    raise RuntimeError("Failed to find C compiler.\nPlease specify one.")


@pytest.mark.parametrize(
    ("scan", "reason"),
    [
        (no_compiler, "Failed to find C compiler. Please"),
        (lambda x, orders: torch_backend.scan(x, orders.flip(1)), "its output differs"),
        (lambda x, orders: torch_backend.scan(x, orders) * torch.nan, "its output differs"),
        (lambda x, orders: torch_backend.scan(x._replace(B=2 * x.B - x.B.detach()), orders), "its gradient of B"),
    ],
)
def test_a_kernel_that_fails_its_trial_gives_way_with_one_warning(install, caplog, scan, reason):
    install("fgdg.ops.scan.triton_backend", scan=scan)
    for states in (1, 2, 2):
        case = operands(states=states)
        assert torch.equal(selective_scan(*case), on("numba")(*case))
    assert [reason in message for message in warnings(caplog)] == [True]
    with use_backend("triton"), pytest.raises(FgdgError, match=reason):
        check_backend("cpu")


def test_each_dtype_and_state_size_has_its_own_trial(install):
    seen = []

    def scan(x, orders):
        seen.append((x.u.dtype, x.A.shape[-1], x.u.shape[1] == 6))
        return torch_backend.scan(as_float(x), orders) * (-1 if x.A.shape[-1] == 3 else 1)

    install("fgdg.ops.scan.triton_backend", scan=scan)
    cases = [(torch.float32, 1), (torch.bfloat16, 1), (torch.float32, 3)]
    for dtype, states in cases * 2:
        inputs, orders = operands(states=states)
        selective_scan(inputs._replace(u=inputs.u.to(dtype)), orders)
    assert [call[:2] for call in seen if not call[2]] == cases
    assert [call[:2] for call in seen if call[2]] == cases[:2] * 2


@pytest.mark.parametrize("mode", ["inference", "autocast", "checkpoint"])
def test_the_trial_neither_minds_nor_disturbs_its_caller(mode, caplog):
    inputs, orders = operands()
    random_state = torch.get_rng_state()
    if mode == "checkpoint":
        u = inputs.u.requires_grad_()
        checkpoint(lambda u: selective_scan(inputs._replace(u=u), orders), u, use_reentrant=False).sum().backward()
    else:
        with torch.inference_mode() if mode == "inference" else torch.autocast("cpu", torch.bfloat16):
            selective_scan(inputs, orders)
    assert not warnings(caplog)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("raise ImportError('undefined symbol: _ZN3c10')", "undefined symbol"),
        ("import selective_scan_cuda_that_was_not_built", "selective_scan_cuda"),
    ],
)
def test_a_broken_mamba_ssm_counts_as_absent(install, broken_extension, caplog, line, reason):
    install("fgdg.ops.scan.triton_backend")
    broken_extension("mamba_ssm", line)
    assert [check_backend("cpu"), check_backend("cpu")] == ["numba", "numba"]
    assert [reason in message for message in warnings(caplog) if "mamba scan" in message] == [True]


@pytest.mark.slow
def test_a_scan_that_was_asked_for_and_is_absent_stops_training_at_once(refused, on_moths, monkeypatch, tmp_path):
    monkeypatch.setenv("FGDG_SCAN", "mamba")
    assert "mamba-ssm is not installed" in refused("fit", *on_moths)
    assert "mamba-ssm is not installed" in refused("doctor")
    assert not list(tmp_path.iterdir())


def test_doctor_says_what_works_and_why_the_rest_does_not(install, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(causal_conv, "KERNEL_DEVICE", "cuda")
    install("fgdg.ops.scan.triton_backend", scan=no_compiler)
    monkeypatch.setenv("CC", "no-such-compiler")
    main(["doctor"])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for start in (
        f"torch {torch.__version__.partition('+')[0]}",
        "triton does not work on cpu: RuntimeError: Failed to find C compiler",
        "mamba does not work on cpu: mamba-ssm is not installed",
        "numba works on cpu",
        "C none: Triton needs one",
        "causal-conv1d not tried: it needs a cuda device",
        "Training on cpu will use the numba scan.",
    ):
        assert any(line.startswith(start) for line in lines), start
