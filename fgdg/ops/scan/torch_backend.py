"""The scan in plain torch: any device, float32 or float64."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, pad, softplus
from torch.utils.checkpoint import checkpoint

from fgdg.ops.scan.inputs import ScanInputs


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
    states = _recurrence(decay, (delta * u)[:, :, None] * B[..., None])
    return (states * C[..., None]).sum(2)


@torch.library.custom_op("fgdg::recurrence", mutates_args=())
def _recurrence(decay: Tensor, drive: Tensor) -> Tensor:
    """h_s = decay_s h_{s-1} + drive_s along axis 1. An op, so that `torch.compile` does not unroll it."""
    states = drive.clone()
    _accumulate(decay, states)
    return states


def _keep(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0], output)


def _backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor, Tensor]:
    """The same recurrence, run backwards."""
    decay, states = ctx.saved_tensors
    grad_drive = _recurrence(decay.flip(1).roll(1, 1), grad_states.flip(1)).flip(1)
    return pad(grad_drive[:, 1:] * states[:, :-1], (0, 0, 0, 0, 1, 0)), grad_drive


_recurrence.register_fake(lambda decay, drive: torch.empty_like(drive))
_recurrence.register_autograd(_backward, setup_context=_keep)


def _accumulate(decay: Tensor, h: Tensor) -> None:
    """Solve the recurrence in place in log L rounds: merge pairs of steps, solve those, then fill in between."""
    if h.shape[1] > 1:
        h[:, 1::2].addcmul_(decay[:, 1::2], h[:, :-1:2])
        _accumulate(decay[:, 1::2] * decay[:, :-1:2], h[:, 1::2])
        h[:, 2::2].addcmul_(decay[:, 2::2], h[:, 1:-1:2])
