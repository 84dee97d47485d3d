"""The table of back ends, and the trial that tells whether one works on a device."""

import sys
from importlib import import_module
from typing import NamedTuple

import torch
from torch import Tensor

from fgdg.ops.scan import torch_backend
from fgdg.ops.scan.inputs import ScanInputs
from fgdg.ops.trial import Trial, attempt, largest_error


class Backend(NamedTuple):
    """The module `<name>_backend` has its `scan(inputs, orders)`, and is imported on first use."""

    package: str
    device_type: str | None = None
    """None: any device."""
    half: bool = False
    """It takes half operands as they are. The others get float32 copies."""
    float64: bool = False
    tried: bool = False
    """It is compared with the torch version before its first use."""
    extra: bool = False
    """A plain install does not bring it, so its absence is worth no warning."""


# In order of preference.
BACKENDS = {
    "triton": Backend("triton", "cuda", half=True, tried=True),
    "mamba": Backend("mamba_ssm", "cuda", tried=True, extra=True),
    "numba": Backend("numba", "cpu"),
    "torch": Backend("torch", float64=True),
}


def run(name: str, inputs: ScanInputs, orders: Tensor) -> Tensor:
    """Run a back end that has been tried, on operands of a dtype that it takes."""
    if not BACKENDS[name].half:
        dtype = torch.promote_types(inputs.u.dtype, torch.float32)
        inputs = ScanInputs(*(tensor.to(dtype) for tensor in inputs))
    # Not an import, which `torch.compile` cannot trace.
    return sys.modules[f"fgdg.ops.scan.{name}_backend"].scan(inputs, orders)


def try_import(name: str) -> Trial:
    """Only load a back end."""

    def job() -> float:
        import_module(f"fgdg.ops.scan.{name}_backend")
        return 0.0

    return attempt(BACKENDS[name].package, job)


def try_backend(name: str, device: torch.device, dtype: torch.dtype = torch.float32, states: int = 1) -> Trial:
    """Compare a back end with the torch version, on sizes that end inside a chunk and inside a block of channels."""

    def job() -> float:
        import_module(f"fgdg.ops.scan.{name}_backend")
        generator = torch.Generator().manual_seed(0)

        def draw(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator)

        batch, length, channels, scans, rank = 2, 37, 40, 4, 3
        orders = draw(scans, length).argsort(1)
        inputs = ScanInputs(
            u=draw(batch, length, channels).to(dtype),
            dt=draw(batch, length, scans, rank).to(dtype),
            dt_weight=draw(scans, channels, rank) / rank,
            dt_bias=draw(scans, channels) - 2,
            A=-draw(scans, channels, states).exp(),
            B=draw(batch, length, scans, states).to(dtype),
            C=draw(batch, length, scans, states).to(dtype),
            D=draw(scans, channels),
        )
        return largest_error(
            lambda *x: run(name, ScanInputs(*x), orders.to(device)),
            lambda *x: torch_backend.scan(ScanInputs(*x), orders),
            inputs._asdict(),
            device,
        )

    return attempt(BACKENDS[name].package, job)
