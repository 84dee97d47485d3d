"""The scan on mamba-ssm's CUDA kernel, which wants a copy of the map for each order, channels first."""

from collections.abc import Sequence

import torch
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
from torch import Tensor

from fgdg.ops.scan.inputs import ScanInputs


def scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """See `selective_scan`. The kernel's result has the dtype of its operands, which is why they are float32."""
    x = inputs
    u = _along([x.u.mT.contiguous()] * len(orders), orders)
    dt, B, C = (_along(tensor.permute(0, 2, 3, 1).unbind(1), orders) for tensor in (x.dt, x.B, x.C))
    # Each order is one of the kernel's groups: E channels in a row that share B and C.
    y = selective_scan_fn(
        u.flatten(1, 2),
        (x.dt_weight @ dt).flatten(1, 2),
        x.A.flatten(0, 1).contiguous(),
        B,
        C,
        D=x.D.flatten(),
        delta_bias=x.dt_bias.flatten().contiguous(),
        delta_softplus=True,
    )
    return _along(y.unflatten(1, x.D.shape).unbind(1), orders.argsort(1)).sum(1).mT.contiguous()


def _along(sequences: Sequence[Tensor], orders: Tensor) -> Tensor:
    """Put each of K tensors (batch, any, L) in its order: (batch, K, any, L)."""
    return torch.stack([each.index_select(2, order) for each, order in zip(sequences, orders, strict=True)], 1)
