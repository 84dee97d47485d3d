"""The scan's one entry point, and the choice of its back end."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module

import torch
from torch import Tensor

from fgdg.errors import FgdgError, listing
from fgdg.ops.scan.backends import BACKENDS, run, try_backend, try_import
from fgdg.ops.scan.inputs import ScanInputs

log = logging.getLogger(__name__)

# For all threads, because on a GPU a checkpointed stage runs again in autograd's own.
_forced: list[str] = []
_said: set[tuple[str, ...]] = set()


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
        inputs; they are float64 if `inputs.u` is. On Triton, dt_weight · dt is rounded to the dtype of `inputs.u`.
    """
    inputs.check_shapes(orders)
    if torch.onnx.is_in_onnx_export():
        return import_module("fgdg.ops.scan.onnx_form").scan(inputs, orders)
    name = _chosen(_requested(), inputs.u.device, inputs.u.dtype, inputs.A.shape[-1])
    with _full_precision(inputs.u.device.type):
        return run(name, inputs, orders)


def check_backend(device: torch.device | str) -> str:
    """Name the back end for float32 on `device`. Raise FgdgError if the one asked for is unknown or cannot run."""
    return _choose(_requested(), torch.device(device), torch.float32, 1)


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Force a back end inside a `with` block, whatever the environment variable FGDG_SCAN says."""
    _forced.append(name)
    try:
        yield
    finally:
        _forced.pop()


def _requested() -> str | None:
    return _forced[-1] if _forced else os.environ.get("FGDG_SCAN") or None


def _full_precision(device_type: str) -> AbstractContextManager[object]:
    return nullcontext() if device_type == "meta" else torch.autocast(device_type, enabled=False)


@torch.compiler.assume_constant_result
def _chosen(requested: str | None, device: torch.device, dtype: torch.dtype, states: int) -> str:
    """`torch.compile` calls this while it traces, and leaves the trials out of its graph."""
    return _choose(requested, device, dtype, states)


@cache
def _choose(requested: str | None, device: torch.device, dtype: torch.dtype, states: int) -> str:
    """Cached, so that each kernel is tried once. GPU kernels are compiled for each dtype and number of states."""
    float64 = dtype == torch.float64
    fitting = [
        name
        for name, backend in BACKENDS.items()
        if backend.device_type in (None, device.type) and (backend.float64 or not float64)
    ]
    place = f"{device.type} in float64" if float64 else device.type
    if requested and requested not in fitting:
        known = requested in BACKENDS
        raise FgdgError(
            f"the {requested} scan does not run on {place}" if known else f"unknown scan back end {requested!r}",
            f"unset FGDG_SCAN, or set it to one of: {listing(fitting)}",
        )
    for name in [requested] if requested else fitting:
        backend = BACKENDS[name]
        trial = try_backend(name, device, dtype, states) if backend.tried else try_import(name)
        if not trial.problem:
            break
        problem = f"the {name} scan does not work on {place} ({trial.problem})"
        if requested:
            raise FgdgError(problem, f"unset FGDG_SCAN, or install a working {backend.package.replace('_', '-')}")
        if not (trial.absent and backend.extra):
            _say_once(logging.WARNING, f"{problem}; using a slower one. See `fgdg doctor`", name, place)
    _say_once(logging.INFO, f"selective scan on {place}: {name}", "chose", name, place)
    return name


def _say_once(level: int, message: str, *topic: str) -> None:
    if topic not in _said:
        _said.add(topic)
        log.log(level, message)
