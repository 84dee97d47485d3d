"""The global batch under data-parallel training. In a single process every function here changes nothing."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def world_size() -> int:
    """The number of processes that train together."""
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    """This process's place among them."""
    return dist.get_rank() if world_size() > 1 else 0


def gather(rows: Tensor) -> Tensor:
    """Join every rank's equally shaped rows (B, ...) into (ranks·B, ...), with gradients flowing back."""
    return _Gather.apply(rows) if world_size() > 1 else rows


def gather_all(*tables: Tensor) -> tuple[Tensor, ...]:
    """`gather` for several tables (B, any) of one dtype, in one exchange: each makes the ranks wait for the slowest."""
    return gather(torch.cat(tables, 1)).split([table.shape[1] for table in tables], 1) if world_size() > 1 else tables


def own_rows(rows: Tensor) -> Tensor:
    """This rank's share (B, ...) of the global rows (ranks·B, ...)."""
    return rows.chunk(world_size())[rank()]


def mean_over_ranks(values: Tensor) -> Tensor:
    """The mean of every rank's values, detached."""
    return sum_over_ranks(values.detach()) / world_size()


def sum_over_ranks(values: Tensor) -> Tensor:
    """The sum of every rank's values, with gradients flowing back."""
    return _Sum.apply(values) if world_size() > 1 else values


# torch's differentiable collectives are deprecated, and their successors are private.
class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return sum_over_ranks(gradient)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(world_size())]
        dist.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Summed, because DDP then divides by the number of ranks.
        return own_rows(sum_over_ranks(gradient))
