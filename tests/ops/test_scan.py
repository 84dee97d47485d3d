import logging
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from fgdg.errors import FgdgError
from fgdg.ops.scan import ScanInputs, check_backend, cross_orders, selective_scan, threads, use_backend
from fgdg.ops.scan.inputs import _cached_orders
from fgdg.ops.scan.numba_kernels import CHUNK
from tests.ops.scan_oracle import assert_matches_naive, assert_nan_reaches_the_same_outputs, on, operands, results

backends = pytest.mark.parametrize("backend", ["torch", "numba"])


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.slow
@backends
@pytest.mark.parametrize(
    ("length", "channels", "states"),
    [(1, 1, 1), (CHUNK - 1, 32, 1), (CHUNK, 33, 16), (CHUNK + 1, 165, 1), (2 * CHUNK + 5, 288, 16)],
)
def test_matches_a_naive_loop(backend, length, channels, states):
    assert_matches_naive(backend, *operands(length=length, channels=channels, states=states))


@pytest.mark.slow
@backends
@pytest.mark.parametrize("seed", range(6))
def test_matches_a_naive_loop_on_random_shapes(backend, seed):
    draw = random.Random(seed).randint
    assert_matches_naive(backend, *operands(draw(1, 3), draw(2, 50), draw(1, 200), draw(1, 9), draw(1, 4), draw(1, 7)))


@backends
@pytest.mark.parametrize("bias", [-25.0, -9.0, 0.0, 30.0, 500.0])
def test_extreme_step_sizes(backend, bias):
    inputs, orders = operands()
    inputs = inputs._replace(dt_bias=inputs.dt_bias + bias, A=inputs.A / max(bias, 1), D=inputs.D * 0)
    assert_matches_naive(backend, inputs, orders)


@backends
def test_a_state_that_decays_to_nothing(backend):
    inputs, orders = operands()
    inputs.A[:, ::2] *= 1e9
    assert_matches_naive(backend, inputs, orders)


@backends
@pytest.mark.parametrize("name", ScanInputs._fields)
def test_nan_passes_through(backend, name):
    assert_nan_reaches_the_same_outputs(backend, name)


@backends
def test_strided_operands(backend):
    inputs, orders = operands(channels=32)
    assert_matches_naive(backend, ScanInputs(*(tensor.mT.contiguous().mT for tensor in inputs)), orders)


@backends
def test_an_empty_batch(backend):
    assert results(on(backend), *operands(batch=0))["y"].shape == (0, 6, 5)


@backends
def test_half_inputs_and_autocast_leave_the_state_in_float32(backend):
    inputs, orders = operands(length=20)
    half = ScanInputs(*(tensor.bfloat16() for tensor in inputs))
    expected = results(on(backend), ScanInputs(*(tensor.float() for tensor in half)), orders)
    with torch.autocast("cpu", torch.bfloat16):
        y = on(backend)(half, orders)
    assert y.dtype == torch.float32
    assert torch.equal(y, expected["y"])


def test_float64_passes_gradcheck(fresh_choice):
    inputs, orders = operands(batch=1, length=5, channels=2, rank=1)
    leaves = [tensor.double().requires_grad_() for tensor in inputs]
    assert torch.autograd.gradcheck(lambda *x: selective_scan(ScanInputs(*x), orders), leaves, fast_mode=True)


def test_cross_orders():
    assert cross_orders(2, 3, torch.device("cpu")).tolist() == [
        [0, 1, 2, 3, 4, 5],
        [0, 3, 1, 4, 2, 5],
        [5, 4, 3, 2, 1, 0],
        [5, 2, 4, 1, 3, 0],
    ]


@backends
def test_orders_made_in_inference_mode_serve_for_training(backend):
    _cached_orders.cache_clear()
    with torch.inference_mode():
        orders = cross_orders(3, 2, torch.device("cpu"))
    assert_matches_naive(backend, operands(scans=4)[0], orders)


def test_operands_that_a_kernel_would_overrun_are_refused():
    inputs, orders = operands()
    with pytest.raises(ValueError, match="B has shape"):
        selective_scan(inputs._replace(B=inputs.B[:, 1:]), orders)
    with pytest.raises(ValueError, match="positions from 0 to 5"):
        on("numba")(inputs, orders + 1)


@pytest.mark.parametrize("openmp", [True, False])
def test_threads_do_not_change_a_bit(openmp, three_threads, monkeypatch):
    if not openmp:
        monkeypatch.setattr(threads, "_parallel", None)
    case = operands(length=40, channels=160, rank=1)
    many = results(on("numba"), *case)
    torch.set_num_threads(1)
    one = results(on("numba"), *case)
    assert all(torch.equal(one[name], many[name]) for name in ("y", "u", "B", "C"))


def test_callers_on_several_threads(three_threads):
    case = operands(length=40, channels=160)
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda _: on("numba")(*case), range(4)))
    torch.testing.assert_close(outputs, [on("torch")(*case)] * 4, atol=1e-4, rtol=1e-4)


def test_an_error_on_a_worker_thread_reaches_the_caller(three_threads):
    def kernel(share):
        if 5 in share:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        threads.run_tasks(kernel, np.arange(6))


def test_the_choice_follows_the_device_and_is_logged_once(fresh_choice, caplog):
    with caplog.at_level(logging.INFO, "fgdg"):
        for _ in range(2):
            selective_scan(*operands())
    assert caplog.messages == ["selective scan on cpu: numba"]
    assert check_backend("mps") == "torch"


def test_a_with_block_beats_the_environment(fresh_choice, monkeypatch):
    monkeypatch.setenv("FGDG_SCAN", "torch")
    with use_backend("numba"):
        assert check_backend("cpu") == "numba"
    assert check_backend("cpu") == "torch"


@pytest.mark.parametrize(
    ("name", "device", "message"), [("fast", "cpu", "unknown scan back end"), ("numba", "cuda", "does not run on cuda")]
)
def test_a_request_that_cannot_be_met_is_an_error(name, device, message):
    with use_backend(name), pytest.raises(FgdgError, match=message):
        check_backend(device)


def test_a_broken_back_end_is_skipped_unless_it_was_asked_for(fresh_choice, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "fgdg.ops.scan.numba_backend", None)
    assert [check_backend("cpu"), check_backend("cpu")] == ["torch", "torch"]
    assert sum(record.levelno == logging.WARNING for record in caplog.records) == 1
    with use_backend("numba"), pytest.raises(FgdgError, match="numba scan"):
        check_backend("cpu")
