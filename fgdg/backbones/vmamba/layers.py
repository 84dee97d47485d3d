"""VMamba's parts. Maps are (B, H, W, C), and attributes are named as in the official v2 weight files."""

import math
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, dropout, linear, pad, silu

from fgdg.backbones.vmamba.variants import Architecture
from fgdg.ops.scan import ScanInputs, cross_orders, selective_scan

_ORDERS = 4


def channels_first(x: Tensor) -> Tensor:
    """View (B, H, W, C) as (B, C, H, W)."""
    return x.permute(0, 3, 1, 2)


def channels_last(x: Tensor) -> Tensor:
    """Turn (B, C, H, W) into a contiguous (B, H, W, C): free if `x` is in torch's channels-last format."""
    return x.permute(0, 2, 3, 1).contiguous()


def dense(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    """A linear layer with VMamba's initialisation."""
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=0.02)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def _project(layer: Any, x: Tensor) -> Tensor:
    """A linear `layer` on a map (B, H, W, C).

    In float32 on a CPU, a convolution goes to oneDNN and a matrix product to MKL, which is a fifth slower on AMD's
    processors. But a convolution reorders its weights in every call, which pays only for wide layers and many pixels.
    A layer with an adapter is more than its weight, and must be called.
    """
    plain_training = layer.training and x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if plain_training and type(layer) is nn.Linear and 96 <= min(layer.weight.shape) <= x.numel() // x.shape[3]:
        return channels_last(conv2d(channels_first(x), layer.weight[:, :, None, None], layer.bias))
    return layer(x)


class Conv(nn.Conv2d):
    """A convolution of (B, H, W, C) maps."""

    def forward(self, x: Tensor) -> Tensor:
        """(B, H, W, C) → (B, H', W', C')."""
        return channels_last(super().forward(channels_first(x)))


def _numbered(layers: dict[int, nn.Module]) -> nn.Sequential:
    """A sequence with the gaps in its numbering that the official model's transposes leave."""
    return nn.Sequential(OrderedDict((str(number), layer) for number, layer in layers.items()))


def stem(architecture: Architecture) -> nn.Module:
    """(B, H, W, 3) → (B, H/4, W/4, C)."""
    width, half = architecture.width, architecture.width // 2
    if architecture.vanilla:
        return _numbered({0: Conv(3, width, 4, stride=4), 2: nn.LayerNorm(width)})
    return _numbered(
        {
            0: Conv(3, half, 3, stride=2, padding=1),
            2: nn.LayerNorm(half),
            4: nn.GELU(),
            5: Conv(half, width, 3, stride=2, padding=1),
            7: nn.LayerNorm(width),
        }
    )


def downsampling(width: int, architecture: Architecture) -> nn.Module:
    """(B, H, W, C) → (B, ceil(H/2), ceil(W/2), 2C)."""
    if architecture.vanilla:
        return PatchMerging(width)
    return _numbered({1: Conv(width, 2 * width, 3, stride=2, padding=1), 3: nn.LayerNorm(2 * width)})


class PatchMerging(nn.Module):
    """Stack each 2x2 patch along the channels, and project it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.reduction = dense(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """(B, H, W, C) → (B, ceil(H/2), ceil(W/2), 2C)."""
        x = pad(x, (0, 0, 0, x.shape[2] % 2, 0, x.shape[1] % 2))
        patches = x.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
        # The weights expect a patch's pixels column by column.
        return self.reduction(self.norm(patches.permute(0, 1, 3, 4, 2, 5).flatten(3)))


class Mixer(nn.Module):
    """The paper's SS2D: a depthwise convolution, then selective scans in four directions."""

    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__()
        inner, rank, states = int(architecture.ssm_ratio * width), math.ceil(width / 16), architecture.states
        self.gated = architecture.gated
        self.sizes = (rank, states, states)
        self.in_proj = dense(width, 2 * inner if self.gated else inner, bias=False)
        self.conv2d = Conv(inner, inner, 3, padding=1, groups=inner, bias=architecture.vanilla)
        self.x_proj_weight = nn.Parameter(torch.empty(_ORDERS, sum(self.sizes), inner).uniform_(-1, 1) / inner**0.5)
        self.dt_projs_weight = nn.Parameter(torch.empty(_ORDERS, inner, rank).uniform_(-1, 1) / rank**0.5)
        # The inverse of softplus, so that step sizes start log-uniform in [0.001, 0.1].
        steps = torch.empty(_ORDERS, inner).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.dt_projs_bias = nn.Parameter(steps.expm1().log())
        self.A_logs = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(_ORDERS * inner, 1))
        self.Ds = nn.Parameter(torch.ones(_ORDERS * inner))
        self.out_norm = nn.LayerNorm(inner)
        self.out_proj = dense(inner, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """(B, H, W, C) → (B, H, W, C)."""
        x = _project(self.in_proj, x)
        if self.gated:
            x, gate = x.chunk(2, dim=-1)
        y = self.out_norm(self._scan(silu(self.conv2d(x))).to(self.out_norm.weight.dtype))
        return _project(self.out_proj, y * silu(gate) if self.gated else y)

    def _scan(self, x: Tensor) -> Tensor:
        u = x.flatten(1, 2)
        # The projections act on single pixels, so one product serves all directions and nothing is reordered.
        dt, B, C = linear(u, self.x_proj_weight.flatten(0, 1)).unflatten(-1, (_ORDERS, -1)).split(self.sizes, dim=-1)
        A = -self.A_logs.to(torch.promote_types(u.dtype, torch.float32)).exp().unflatten(0, (_ORDERS, -1))
        inputs = ScanInputs(u, dt, self.dt_projs_weight, self.dt_projs_bias, A, B, C, self.Ds.view(_ORDERS, -1))
        return selective_scan(inputs, cross_orders(x.shape[1], x.shape[2], x.device)).reshape(x.shape)


class Block(nn.Module):
    """A residual mixer and, in v2, a residual MLP. Training drops each for a share `drop_path` of the samples."""

    def __init__(self, width: int, architecture: Architecture, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.norm = nn.LayerNorm(width)
        self.op = Mixer(width, architecture)
        self.has_mlp = not architecture.vanilla
        if self.has_mlp:
            self.norm2 = nn.LayerNorm(width)
            self.mlp = nn.Sequential(
                OrderedDict(fc1=dense(width, 4 * width), act=nn.GELU(), fc2=dense(4 * width, width))
            )

    def forward(self, x: Tensor) -> Tensor:
        """(B, H, W, C) → (B, H, W, C)."""
        x = self._add(x, self.op(self.norm(x)))
        if not self.has_mlp:
            return x
        first, activation, second = self.mlp
        return self._add(x, _project(second, activation(_project(first, self.norm2(x)))))

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        if self.training and self.drop_path:
            branch = branch * dropout(branch.new_ones(len(x), 1, 1, 1), self.drop_path)
        return x + branch
