"""Trying a compiled kernel on a small input, against plain torch, before trusting it."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor


class Trial(NamedTuple):
    """How a kernel did."""

    problem: str | None = None
    """Why it cannot be used, in one line. None if it can."""
    absent: bool = False
    """Its package is not installed, as opposed to broken."""
    error: float = 0.0
    """The largest relative difference in its output or a gradient."""


def attempt(package: str, job: Callable[[], float]) -> Trial:
    """Run `job`, which imports `package` and gives an error, and turn whatever it raises into a problem."""
    # A first use may come under autocast, inference mode or a checkpoint's hooks. A new thread has none of them.
    with ThreadPoolExecutor(1) as pool:
        try:
            return Trial(error=pool.submit(job).result())
        except Exception as error:  # A broken binary package or compiler can raise anything.
            if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] == package:
                return Trial(f"{package.replace('_', '-')} is not installed", absent=True)
            return Trial(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


def largest_error(
    kernel: Callable[..., Tensor],
    reference: Callable[..., Tensor],
    operands: Mapping[str, Tensor],
    device: torch.device,
) -> float:
    """Compare outputs and gradients: `kernel` on `device`, and `reference` in float64 on the CPU.

    Raises:
        ArithmeticError: They differ by more than rounding can explain.
    """
    # Wide enough for matrix products in TF32, and for half precision. A wrong kernel is off by about 1.
    tolerance = 5e-3 if all(tensor.dtype == torch.float32 for tensor in operands.values()) else 5e-2
    found = _results(kernel, {name: tensor.to(device) for name, tensor in operands.items()})
    expected = _results(reference, {name: tensor.double() for name, tensor in operands.items()})
    errors = {name: float((found[name].cpu() - due).abs().max() / due.abs().max()) for name, due in expected.items()}
    for name, error in errors.items():
        if not error <= tolerance:
            raise ArithmeticError(f"its {name} differs from torch's by {error:.2g} of the largest value")
    return max(errors.values())


def _results(function: Callable[..., Tensor], operands: Mapping[str, Tensor]) -> dict[str, Tensor]:
    leaves = [tensor.detach().requires_grad_() for tensor in operands.values()]
    output = function(*leaves)
    weights = torch.arange(output.numel()).view(output.shape).sin().to(output)
    grads = torch.autograd.grad(output, leaves, weights)
    return {"output": output.detach()} | {f"gradient of {name}": g for name, g in zip(operands, grads, strict=True)}
