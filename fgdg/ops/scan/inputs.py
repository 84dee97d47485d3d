"""What every back end is given: the operands, and the orders in which to visit them."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor


class ScanInputs(NamedTuple):
    """The operands of K scans over L positions of E channels, each with N states.

    Positions are stored once, in their natural order. The step size Δ = softplus(dt_weight · dt + dt_bias) comes as
    its rank-R factors, so that no back end has to keep a tensor K times the size of `u` for the backward pass.
    """

    u: Tensor
    """(batch, L, E)"""
    dt: Tensor
    """(batch, L, K, R)"""
    dt_weight: Tensor
    """(K, E, R)"""
    dt_bias: Tensor
    """(K, E)"""
    A: Tensor
    """(K, E, N): the negative rates themselves, not their logarithms."""
    B: Tensor
    """(batch, L, K, N)"""
    C: Tensor
    """(batch, L, K, N)"""
    D: Tensor
    """(K, E)"""

    def check_shapes(self, orders: Tensor) -> None:
        """Raise ValueError unless the shapes agree: a compiled kernel would read out of bounds instead."""
        (batch, length, _), (k, e, n), r = self.u.shape, self.A.shape, self.dt.shape[-1]
        per_order = (batch, length, k)
        shapes = (batch, length, e), (*per_order, r), (k, e, r), (k, e), (k, e, n), *[(*per_order, n)] * 2, (k, e)
        for name, tensor, shape in zip((*self._fields, "orders"), (*self, orders), (*shapes, (k, length)), strict=True):
            if tensor.shape != shape:
                raise ValueError(f"the scan's {name} has shape {tuple(tensor.shape)}, expected {shape}")


def cross_orders(height: int, width: int, device: torch.device) -> Tensor:
    """VMamba's four orders (4, H·W) of flat pixel indices: by rows, by columns, and each backwards."""
    return (_cross_orders if torch.compiler.is_compiling() else _cached_orders)(height, width, device)


def _cross_orders(height: int, width: int, device: torch.device) -> Tensor:
    rows = torch.arange(height * width, device=device)
    forwards = torch.stack([rows, rows.view(height, width).T.flatten()])
    return torch.cat([forwards, forwards.flip(1)])


@lru_cache(maxsize=64)
def _cached_orders(height: int, width: int, device: torch.device) -> Tensor:
    # A table first made during validation is used again in training, where autograd refuses inference tensors.
    with torch.inference_mode(False):
        return _cross_orders(height, width, device)
