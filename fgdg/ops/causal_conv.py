"""Mamba's causal convolution and its SiLU: on causal-conv1d's CUDA kernel if that works, and in plain torch if not."""

import logging
from functools import cache
from importlib import import_module

import torch
from torch import Tensor
from torch.nn.functional import conv2d, silu

from fgdg.ops.trial import Trial, attempt, largest_error

log = logging.getLogger(__name__)

KERNEL_DEVICE = "cuda"


def causal_conv_silu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Convolve each channel of x (batch, L, E) with its row of weight (E, width), looking back only, and apply SiLU."""
    channels, width = weight.shape
    # The kernel's own limits, for tensors with channels last.
    fits = x.dtype != torch.float64 and 2 <= width <= 4 and not any(n % 8 for n in (channels, *x.stride()[:2]))
    # A compiled graph fuses the plain form by itself, and would break at the kernel.
    fused = x.device.type == KERNEL_DEVICE and not torch.compiler.is_compiling() and fits and _kernel_works(x.device)
    return (_fused if fused else _plain)(x, weight, bias)


def try_kernel(device: torch.device) -> Trial:
    """Compare causal-conv1d with the torch version."""

    def job() -> float:
        generator = torch.Generator().manual_seed(0)
        shapes = {"x": (2, 37, 40), "weight": (40, 4), "bias": (40,)}
        operands = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
        return largest_error(_fused, _plain, operands, device)

    return attempt("causal_conv1d", job)


@cache
def _kernel_works(device: torch.device) -> bool:
    trial = try_kernel(device)
    if trial.problem and not trial.absent:
        log.warning("causal-conv1d does not work (%s); using torch's convolution", trial.problem)
    return not trial.problem


def _fused(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return import_module("causal_conv1d").causal_conv1d_fn(x.mT, weight, bias, activation="silu").mT


def _plain(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    channels, width = weight.shape
    # As an image of one row, the sequence keeps its channels last; conv1d would transpose it and back.
    image = x.contiguous()[:, None].permute(0, 3, 1, 2)
    y = conv2d(image, weight[:, None, None], bias, padding=(0, width - 1), groups=channels)
    return silu(y[:, :, 0, : x.shape[1]].mT)
