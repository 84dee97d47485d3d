"""The scan in plain torch: any device, float32 or float64."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import linear, softplus
from torch.utils.checkpoint import checkpoint

from fgdg.ops.scan.inputs import ScanInputs

__all__ = ["scan"]


def scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """See `selective_scan`."""
    y = inputs.u * inputs.D.sum(0)
    for k, order in enumerate(orders):
        # The states are N times the size of the map, so the backward pass recomputes them, one order at a time.
        visited = checkpoint(_one_order, k, order, *inputs, use_reentrant=False, preserve_rng_state=False)
        y = y.index_add(1, order, visited)
    return y


def _one_order(k: int, order: Tensor, *operands: Tensor) -> Tensor:
    """C · h (batch, L, E) of scan k, in the order of its steps."""
    x = ScanInputs(*operands)
    u, dt, B, C = (tensor.index_select(1, order) for tensor in (x.u, x.dt[:, :, k], x.B[:, :, k], x.C[:, :, k]))
    delta = softplus(linear(dt, x.dt_weight[k], x.dt_bias[k]))
    decay = torch.exp(delta[:, :, None] * x.A[k].T.contiguous())
    states = _Recurrence.apply(decay, (delta * u)[:, :, None] * B[..., None])
    return (states * C[..., None]).sum(2)


class _Recurrence(torch.autograd.Function):
    """h_s = decay_s h_{s-1} + drive_s along axis 1. Its gradient is the same recurrence run backwards."""

    @staticmethod
    def forward(ctx: Any, decay: Tensor, drive: Tensor) -> Tensor:
        states = drive.clone()
        _accumulate(decay, states)
        ctx.save_for_backward(decay, states)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor, Tensor]:
        decay, states = ctx.saved_tensors
        backwards = grad_states.flip(1)
        _accumulate(decay.flip(1).roll(1, 1), backwards)
        grad_drive = backwards.flip(1)
        grad_decay = torch.zeros_like(decay)
        torch.mul(grad_drive[:, 1:], states[:, :-1], out=grad_decay[:, 1:])
        return grad_decay, grad_drive


def _accumulate(decay: Tensor, h: Tensor) -> None:
    """Solve the recurrence in place in log L rounds: merge pairs of steps, solve those, then fill in between."""
    if h.shape[1] > 1:
        h[:, 1::2].addcmul_(decay[:, 1::2], h[:, :-1:2])
        _accumulate(decay[:, 1::2] * decay[:, :-1:2], h[:, 1::2])
        h[:, 2::2].addcmul_(decay[:, 2::2], h[:, 1:-1:2])
