"""The scan on the Triton kernels: CUDA, with float32 or half operands."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from fgdg.ops.scan import triton_kernels as kernels
from fgdg.ops.scan.gradients import differentiate
from fgdg.ops.scan.inputs import ScanInputs

CHUNK: int = kernels.CHUNK.value
LANES: int = kernels.LANES.value
# The kernels issue their own loads early, so Triton's pipelining is off.
LAUNCH = {"num_warps": 1, "num_stages": 1}
# Matrix products use tensor cores fully only if each row is a multiple of 16 bytes.
_RANK_STEP = 8


def scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """See `selective_scan`. `u` stays as it is; only the narrow operands are put in the order of the steps."""
    x, dtype = inputs, inputs.u.dtype
    (batch, length, channels), rank = x.u.shape, x.dt.shape[-1]
    if max(length, CHUNK, x.A.shape[-1]) * channels >= 2**31:
        raise ValueError(f"the Triton scan takes under 2^31 values a sample, not {length} x {channels}")
    orders = pad(orders, (0, -length % CHUNK))
    narrow = torch.cat([x.dt, x.B, x.C], -1).transpose(1, 2)
    # This also refuses a position outside the map, which the kernels would follow.
    narrow = narrow.gather(2, orders[..., None].expand(batch, -1, -1, narrow.shape[-1]))
    dt, dt_weight = (pad(factor.to(dtype), (0, -rank % _RANK_STEP)) for factor in (narrow[..., :rank], x.dt_weight))
    exact = (tensor.float().contiguous() for tensor in (x.dt_bias, x.A.mT, narrow[..., rank:], x.D))
    return _scan(orders.int().contiguous(), [x.u.contiguous(), dt, dt_weight, *exact])[0]


@torch.library.custom_op("fgdg::triton_scan", mutates_args=())
def _scan(orders: Tensor, operands: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The result, and one state per chunk. Δ and the other states are computed again going back."""
    u, dt, dt_weight, bias, A, BC, D = (tensor.contiguous() for tensor in operands)
    (batch, length, channels), (scans, states, _) = u.shape, A.shape
    starts, copies = _starts(orders, u, A), _copies(scans)
    y = A.new_zeros(copies * batch, length, channels)
    arrays = orders.contiguous(), u, _expand(dt, dt_weight), bias, A, BC, D, starts, y
    with torch.cuda.device_of(u):
        kernels.forward[_grid(u, scans)](*arrays, batch, length, channels, scans, copies, states, **LAUNCH)
    return _total(y, copies), starts


@_scan.register_fake
def _(orders: Tensor, operands: list[Tensor]) -> tuple[Tensor, Tensor]:
    u, A = operands[0], operands[4]
    return A.new_empty(u.shape), _starts(orders, u, A)


@torch.library.custom_op("fgdg::triton_scan_backward", mutates_args=())
def _gradients(grad_y: Tensor, starts: Tensor, orders: Tensor, operands: list[Tensor]) -> list[Tensor]:
    grad_y, orders, u, dt, dt_weight, bias, A, BC, D = (tensor.contiguous() for tensor in (grad_y, orders, *operands))
    (batch, length, channels), (scans, states, _) = u.shape, A.shape
    copies, BC_copies = _copies(scans), _copies(_blocks(u))
    grad_u = A.new_zeros(copies * batch, length, channels)
    grad_BC = A.new_zeros(BC_copies * batch, *BC.mT.shape[1:])
    grad_weights = A.new_zeros(batch, scans, states + 2, channels)
    raw, ends = _expand(dt, dt_weight), A.new_empty(batch, *A.shape)
    arrays = orders, u, raw, bias, A, BC, D, starts, grad_y, grad_u, grad_BC, grad_weights, ends
    sizes = batch, length, channels, scans, copies, BC_copies, states
    with torch.cuda.device_of(u):
        kernels.backward[_grid(u, scans)](*arrays, *sizes, **LAUNCH)
    with torch.autocast(u.device.type, enabled=False):
        # A product for each sample keeps the GPU busy; one over the whole batch would have too few outputs.
        grad_dt, grad_dt_weight = raw @ dt_weight, (raw.mT @ dt).sum(0, dtype=torch.float32)
    grad_A, grad_bias, grad_D = (grad_weights[:, :, rows].sum(0) for rows in (slice(-2), -2, -1))
    grads = _total(grad_u, copies), grad_dt, grad_dt_weight, grad_bias, grad_A, _total(grad_BC, BC_copies).mT, grad_D
    return [grad.to(operand.dtype).contiguous() for grad, operand in zip(grads, operands, strict=True)]


differentiate(_scan, _gradients)


def _starts(orders: Tensor, u: Tensor, A: Tensor) -> Tensor:
    return A.new_empty(u.shape[0], A.shape[0], orders.shape[1] // CHUNK + 1, *A.shape[1:])


def _expand(dt: Tensor, dt_weight: Tensor) -> Tensor:
    """Δ before its bias and softplus, (batch, K, S, E), in the dtype of `u`."""
    with torch.autocast(dt.device.type, enabled=False):
        return (dt @ dt_weight.mT).contiguous()


def _blocks(u: Tensor) -> int:
    return -(-u.shape[-1] // LANES)


def _grid(u: Tensor, scans: int) -> tuple[int]:
    return (len(u) * scans * _blocks(u),)


def _copies(writers: int) -> int:
    """Writers share one array, and add to it in whatever order they come, unless results must repeat exactly."""
    return writers if torch.are_deterministic_algorithms_enabled() else 1


def _total(array: Tensor, copies: int) -> Tensor:
    return array if copies == 1 else array.unflatten(0, (copies, len(array) // copies)).sum(0)
