"""The Triton kernels at small sizes. `tests/ops/test_triton.py` also runs this file under Triton's interpreter."""

import pytest
import torch

from fgdg.ops.scan import ScanInputs, cross_orders
from fgdg.ops.scan.backends import try_backend
from tests.ops.scan_oracle import assert_matches_naive, assert_nan_reaches_the_same_outputs, on, operands, results

# Batch, length, channels, states, scans, rank. Chunks are 16 steps, blocks 32 channels, and ranks are padded to 8.
SHAPES = {
    "one of everything": (1, 1, 1, 1, 1, 1),
    "short of a chunk": (2, 15, 32, 1, 1, 8),
    "a whole chunk": (1, 16, 5, 3, 2, 9),
    "three chunks, two blocks": (1, 35, 33, 1, 2, 3),
    "16 states over a chunk's edge": (1, 17, 7, 16, 1, 2),
    "two of everything": (2, 18, 35, 2, 2, 2),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_matches_a_naive_loop(device, shape):
    assert_matches_naive("triton", *operands(*shape, device=device))


def test_the_four_orders_of_an_odd_map_on_strided_operands(device):
    inputs, _ = operands(1, 21, 3, 1, 4, device=device)
    strided = ScanInputs(*(tensor.mT.contiguous().mT for tensor in inputs))
    assert_matches_naive("triton", strided, cross_orders(3, 7, device))


@pytest.mark.parametrize("bias", [-25.0, -9.0, 30.0, 500.0])
def test_extreme_step_sizes(device, bias):
    inputs, orders = operands(1, states=1, scans=1, device=device)
    inputs = inputs._replace(dt_bias=inputs.dt_bias + bias, A=inputs.A / max(bias, 1), D=inputs.D * 0)
    assert_matches_naive("triton", inputs, orders)


@pytest.mark.parametrize("name", ["u", "dt", "B"])
def test_nan_passes_through(device, name):
    assert_nan_reaches_the_same_outputs("triton", name, device)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.bfloat16, 3e-2), (torch.float16, 3e-3)])
def test_half_operands_keep_a_float32_state(device, dtype, tolerance):
    inputs, orders = operands(1, 30, 5, 1, 1, device=device)
    half = inputs._replace(**{name: getattr(inputs, name).to(dtype) for name in ("u", "dt", "B", "C")})
    assert_matches_naive("triton", half, orders, tolerance)
    # The product of Δ's factors is all that is rounded, so without it the result is that of float32.
    half = half._replace(dt=half.dt * 0)
    with torch.autocast(device.type, dtype):
        y = on("triton")(half, orders)
    torch.testing.assert_close(y, on("torch")(half, orders), atol=1e-5, rtol=1e-5)


def test_deterministic_mode_gives_each_writer_a_copy(device, deterministic):
    # This mode also fills new memory with NaN, which shows any read of scratch space before its first write.
    assert_matches_naive("triton", *operands(2, 17, 33, 1, 2, device=device))


def test_an_empty_batch(device):
    assert results(on("triton"), *operands(batch=0, device=device))["y"].shape == (0, 6, 5)


def test_the_trial_on_first_use_passes(device):
    trial = try_backend("triton", device)
    assert (trial.problem, trial.error < 2e-5) == (None, True)
