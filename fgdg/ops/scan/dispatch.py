"""The scan's one entry point, and the choice of its back end."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import NamedTuple

import torch
from torch import Tensor

from fgdg.errors import FgdgError, listing
from fgdg.ops.scan.inputs import ScanInputs

__all__ = ["check_backend", "selective_scan", "use_backend"]

log = logging.getLogger(__name__)


class _Backend(NamedTuple):
    module: str
    """Has `scan(inputs, orders)`, and is imported on first use."""
    device_type: str | None = None
    """None: any device."""
    float64: bool = False


# In order of preference.
_BACKENDS = {
    "numba": _Backend("fgdg.ops.scan.numba_backend", device_type="cpu"),
    "torch": _Backend("fgdg.ops.scan.torch_backend", float64=True),
}
_forced: ContextVar[str | None] = ContextVar("scan_backend", default=None)


def selective_scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """Scan the positions once in each order and sum the results.

    With the state starting at zero, step s of an order computes

        h_s = exp(Δ_s A) h_{s-1} + Δ_s B_s u_s
        y_s = C_s · h_s + D u_s

    Args:
        inputs: The operands.
        orders: (K, L), int64. Row k is a permutation: the positions in the order that scan k visits them.

    Returns:
        (batch, L, E), in the natural order. The state and the result are float32, also under autocast or for half
        inputs; they are float64 if `inputs.u` is.
    """
    inputs.check_shapes(orders)
    if torch.onnx.is_in_onnx_export():
        return import_module("fgdg.ops.scan.onnx_form").scan(inputs, orders)
    device_type = inputs.u.device.type
    dtype = torch.promote_types(inputs.u.dtype, torch.float32)
    scan = _load(_choose(_requested(), device_type, dtype == torch.float64))
    with _full_precision(device_type):
        return scan(ScanInputs(*(tensor.to(dtype) for tensor in inputs)), orders)


def check_backend(device: torch.device | str) -> str:
    """Name the back end for float32 on `device`. Raise FgdgError if the one asked for is unknown or cannot run."""
    return _choose(_requested(), torch.device(device).type, False)


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Force a back end inside a `with` block, whatever the environment variable FGDG_SCAN says."""
    token = _forced.set(name)
    try:
        yield
    finally:
        _forced.reset(token)


def _requested() -> str | None:
    return _forced.get() or os.environ.get("FGDG_SCAN") or None


def _full_precision(device_type: str) -> AbstractContextManager[object]:
    return torch.autocast(device_type, enabled=False) if torch.amp.is_autocast_available(device_type) else nullcontext()


@cache
def _load(name: str) -> Callable[[ScanInputs, Tensor], Tensor]:
    return import_module(_BACKENDS[name].module).scan


@cache
def _choose(requested: str | None, device_type: str, float64: bool) -> str:
    """Cached, so that each choice is probed and logged once."""
    fitting = [
        name
        for name, backend in _BACKENDS.items()
        if backend.device_type in (None, device_type) and (backend.float64 or not float64)
    ]
    place = f"{device_type} in float64" if float64 else device_type
    if requested and requested not in fitting:
        known = requested in _BACKENDS
        raise FgdgError(
            f"the {requested} scan does not run on {place}" if known else f"unknown scan back end {requested!r}",
            f"unset FGDG_SCAN, or set it to one of: {listing(fitting)}",
        )
    for name in [requested] if requested else fitting:
        try:
            _load(name)
        except Exception as error:  # A broken binary package can raise anything.
            problem = f"the {name} scan cannot be loaded ({type(error).__name__}: {error})"
            if requested or name == fitting[-1]:
                raise FgdgError(problem, f"reinstall {name}, or unset FGDG_SCAN") from error
            log.warning("%s; using a slower one", problem)
        else:
            break
    log.info("selective scan on %s: %s", place, name)
    return name
