"""The scan on the fused numba kernels: CPU, float32."""

from functools import lru_cache
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fgdg.ops.scan import numba_kernels as kernels
from fgdg.ops.scan.gradients import differentiate
from fgdg.ops.scan.inputs import ScanInputs
from fgdg.ops.scan.simd import LANES
from fgdg.ops.scan.threads import run_tasks


def scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """See `selective_scan`."""
    channels = inputs.u.shape[-1]
    if spare := -channels % LANES:
        u, dt_bias, D = (pad(tensor, (0, spare)) for tensor in (inputs.u, inputs.dt_bias, inputs.D))
        dt_weight, A = (pad(tensor, (0, 0, 0, spare)) for tensor in (inputs.dt_weight, inputs.A))
        return _scan(orders, [u, inputs.dt, dt_weight, dt_bias, A, inputs.B, inputs.C, D])[0][..., :channels]
    return _scan(orders, list(inputs))[0]


@torch.library.custom_op("fgdg::numba_scan", mutates_args=(), device_types="cpu")
def _scan(orders: Tensor, operands: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The result, and one state per chunk. Δ and the other states are computed again going back."""
    visits = orders.numpy()
    if visits.size and not 0 <= visits.min() <= visits.max() < visits.shape[1]:
        raise ValueError(f"the scan's orders must hold positions from 0 to {visits.shape[1] - 1}")
    y, starts = _outputs(orders, operands)
    arrays = _arrays(orders, *_by_vector(ScanInputs(*operands)), starts, y)
    run_tasks(kernels.scan_forward, _tasks(len(y), y.shape[2]), *arrays)
    return y, starts


def _outputs(orders: Tensor, operands: list[Tensor]) -> tuple[Tensor, Tensor]:
    x = ScanInputs(*operands)
    (batch, length, _), (k, channels, n) = x.u.shape, x.A.shape
    chunks = (length + kernels.CHUNK - 1) // kernels.CHUNK
    return x.u.new_zeros(x.u.shape), x.u.new_empty(batch, k, chunks, channels // LANES, n, LANES)


@torch.library.custom_op("fgdg::numba_scan_backward", mutates_args=(), device_types="cpu")
def _gradients(grad_y: Tensor, starts: Tensor, orders: Tensor, operands: list[Tensor]) -> list[Tensor]:
    x = _by_vector(ScanInputs(*operands))
    batch, _, channels = x.u.shape
    blocks = ceil(channels / LANES / kernels.BLOCK)
    # No two tasks write to one place, so each sample has its own weight gradients, and each block those of positions.
    shares = dict.fromkeys(x._fields, batch) | dict.fromkeys(["dt", "B", "C"], blocks) | {"u": 1}
    parts = ScanInputs(**{name: x.u.new_zeros(shares[name], *own.shape) for name, own in x._asdict().items()})
    arrays = _arrays(orders, *x, starts, grad_y, parts.u[0], *parts[1:])
    run_tasks(kernels.scan_backward, _tasks(batch, channels), *arrays)
    grads = ScanInputs(*(part[0] if len(part) == 1 else part.sum(0) for part in parts))
    grads = grads._replace(dt_weight=grads.dt_weight.mT.flatten(1, 2), A=grads.A.mT.flatten(1, 2))
    return [grad.contiguous() for grad in grads]


_scan.register_fake(_outputs)
differentiate(_scan, _gradients)


def _by_vector(x: ScanInputs) -> ScanInputs:
    """With `dt_weight` and `A` turned from (K, E, any) into (K, E / LANES, any, LANES)."""
    return x._replace(dt_weight=x.dt_weight.unflatten(1, (-1, LANES)).mT, A=x.A.unflatten(1, (-1, LANES)).mT)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    """Views of the tensors that are contiguous, which outputs must be, and copies of the rest."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


@lru_cache(maxsize=64)
def _tasks(batch: int, channels: int) -> np.ndarray:
    """Rows of sample, block, first vector and vectors, with blocks as equal as can be."""
    blocks = np.array_split(np.arange(channels // LANES), ceil(channels / LANES / kernels.BLOCK))
    rows = [(b, index, block[0], len(block)) for b in range(batch) for index, block in enumerate(blocks)]
    return np.array(rows, np.int64).reshape(-1, 4)
