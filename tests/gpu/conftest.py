import os

import pytest
import torch

from fgdg.ops.scan.backends import BACKENDS, try_import


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device("cuda", 0)


@pytest.fixture
def device(request, monkeypatch):
    """The GPU, or the CPU under Triton's interpreter, which is too slow for a trial before each new kernel."""
    pytest.importorskip("triton")
    if os.environ.get("TRITON_INTERPRET") != "1":
        return request.getfixturevalue("gpu")
    monkeypatch.setitem(BACKENDS, "triton", BACKENDS["triton"]._replace(device_type="cpu", tried=False))
    return torch.device("cpu")


@pytest.fixture(params=["triton", "mamba", "torch"])
def backend(request, gpu):
    trial = try_import(request.param)
    if trial.absent or (trial.problem and BACKENDS[request.param].extra):
        pytest.skip(trial.problem)
    return request.param


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)
