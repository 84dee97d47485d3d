"""The Triton kernels without a GPU: interpreted, and compiled."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from fgdg.ops.scan import ScanInputs
from tests.ops.scan_oracle import operands, results

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402
from triton.runtime.jit import mangle_type  # noqa: E402

from fgdg.ops.scan import triton_backend, triton_kernels  # noqa: E402


@pytest.mark.slow
def test_the_kernel_tests_pass_under_the_interpreter(tmp_path):
    # Triton reads the variable once, on import.
    tests, report = Path(__file__).parents[1] / "gpu", tmp_path / "report.xml"
    options = ["-q", "-p", "no:cacheprovider", f"--junitxml={report}"]
    command = [sys.executable, "-m", "pytest", tests / "test_kernels.py", *options]
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ElementTree.parse(report).find("testsuite").get("skipped") == "0"


@pytest.fixture
def launches(monkeypatch):
    """Launches are recorded, as kernel, arguments and options, and not run."""
    calls = []
    for name in ("forward", "backward"):

        def record(*args, kernel=getattr(triton_kernels, name), **options):  # noqa: B008
            calls.append((kernel, dict(zip(kernel.arg_names, args, strict=True)), options))

        monkeypatch.setattr(triton_kernels, name, defaultdict(lambda record=record: record))
    return calls


@pytest.mark.slow
@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="interpreted kernels cannot be compiled")
@pytest.mark.parametrize(("arch", "dtype", "states"), [(80, torch.float32, 1), (90, torch.bfloat16, 16)])
def test_each_kernel_compiles_as_it_is_launched(launches, arch, dtype, states, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    inputs, orders = operands(states=states)
    results(triton_backend.scan, inputs._replace(u=inputs.u.to(dtype)), orders)
    assert len(launches) == 2
    for kernel, arguments, options in launches:
        assert all(value.is_contiguous() for value in arguments.values() if isinstance(value, torch.Tensor))
        signature = {name: mangle_type(value) for name, value in arguments.items()} | {"N": "constexpr"}
        source = ASTSource(kernel, signature, {"N": states})
        compiled = triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options)
        assert compiled.asm["cubin"] and f".target sm_{arch}" in compiled.asm["ptx"]
        # A channel has stayed on its thread: nothing passes through shared memory.
        assert compiled.metadata.shared == 0


def test_both_passes_trace_as_one_graph(launches):
    inputs, orders = operands(states=16)
    half = inputs._replace(u=inputs.u.bfloat16())
    results(torch.compile(triton_backend.scan, fullgraph=True, backend="aot_eager"), half, orders)
    assert [kernel.__name__ for kernel, _, _ in launches] == ["forward", "backward"]


def test_operands_that_the_kernels_would_overrun_are_refused(launches):
    inputs, orders = operands()
    with pytest.raises(RuntimeError, match="out of bounds"):
        triton_backend.scan(inputs, orders + 1)
    huge = ScanInputs(torch.zeros(()).expand(1, 2**16, 2**15), *inputs[1:])
    with pytest.raises(ValueError, match="2\\^31"):
        triton_backend.scan(huge, orders)
    assert not launches
