"""`fgdg doctor`: what is installed, and which kernels work on this machine."""

import os
import platform
import shutil
import sysconfig
from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

import fgdg
from fgdg.ops import causal_conv
from fgdg.ops.scan import check_backend
from fgdg.ops.scan.backends import BACKENDS, try_backend
from fgdg.ops.trial import Trial

_PACKAGES = ("torch", "torchvision", "lightning", "timm", "numba", "triton", "mamba-ssm", "causal-conv1d")


def print_findings() -> None:
    """Print each part as soon as it is known."""
    print("Versions")
    _row("fgdg", fgdg.__version__)
    _row("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in _PACKAGES:
        _row(package, _version(package))

    print("\nDevices")
    devices = _devices()
    for device, description in devices.items():
        _row(device, description)
    if not torch.cuda.is_available():
        built = torch.version.cuda or torch.version.hip
        reason = f"torch, built for version {built}, finds no GPU or no driver" if built else "torch is a CPU build"
        _row("cuda", f"none: {reason}")

    print("\nCompilers")
    _row("C", _compiler("CC", "gcc", "clang") or "none: Triton needs one, or VMamba takes a slow scan on a GPU")
    headers = Path(sysconfig.get_path("include"), "Python.h")
    _row("Python.h", str(headers) if headers.is_file() else "none: Triton needs it too (python3-dev on Debian)")
    _row("C++", _compiler("CXX", "g++", "clang++", "cl") or "none: --model.compile needs one on a CPU")

    print("\nScan back ends, in order of preference", flush=True)
    for name, backend in BACKENDS.items():
        _try(name, backend.device_type, devices, partial(_try_scan, name))
    print("\nVim's convolution")
    _try("causal-conv1d", causal_conv.KERNEL_DEVICE, devices, causal_conv.try_kernel)

    forced = os.environ.get("FGDG_SCAN")
    # Training takes the accelerator if there is one, and stops just like this if it cannot have the scan asked for.
    device = next((device for device in devices if device.type != "cpu"), torch.device("cpu"))
    chosen = check_backend(device)
    print(f"\nTraining on {device.type} will use the {chosen} scan{', as FGDG_SCAN asks' if forced else ''}.")


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _compiler(variable: str, *usual: str) -> str | None:
    """The program that the environment variable names, or else the first of the usual ones."""
    return next(filter(None, map(shutil.which, [os.environ[variable]] if variable in os.environ else usual)), None)


def _devices() -> dict[torch.device, str]:
    devices = {torch.device("cpu"): f"{os.cpu_count()} cores, of which torch uses {torch.get_num_threads()}"}
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        devices[torch.device("cuda", index)] = (
            f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, sm_{gpu.major}{gpu.minor}"
        )
    if torch.backends.mps.is_available():
        devices[torch.device("mps")] = "Apple GPU"
    return devices


def _try_scan(name: str, device: torch.device) -> Trial:
    """The worse of the two state sizes that the backbones have."""
    trials = [try_backend(name, device, states=states) for states in (1, 16)]
    return max(trials, key=lambda trial: (bool(trial.problem), trial.error))


def _try(name: str, needs: str | None, devices: dict[torch.device, str], job: Callable[[torch.device], Trial]) -> None:
    fitting = [device for device in devices if needs in (None, device.type)]
    if not fitting:
        _row(name, f"not tried: it needs a {needs} device")
    for device in fitting:
        trial = job(device)
        verdict = f"works on {device}, with a relative error of {trial.error:.0e}"
        _row(name, f"does not work on {device}: {trial.problem}" if trial.problem else verdict)


def _row(name: object, text: str) -> None:
    print(f"  {name!s:<15}{text}", flush=True)
