"""Vim's layer. Sequences are (B, L, C), and attributes are named as in the official weight files."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, silu

from fgdg.ops.causal_conv import causal_conv_silu
from fgdg.ops.scan import ScanInputs, selective_scan

NORM_EPS = 1e-5
_STATES = 16
_CONV_WIDTH = 4


class Mixer(nn.Module):
    """Two Mamba branches under one gate. The second has its own weights, and reads the sequence backwards."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        inner, rank = 2 * width, math.ceil(width / 16)
        self.sizes = (rank, _STATES, _STATES)
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.conv1d, self.conv1d_b = (nn.Conv1d(inner, inner, _CONV_WIDTH, groups=inner) for _ in range(2))
        self.x_proj, self.x_proj_b = (nn.Linear(inner, sum(self.sizes), bias=False) for _ in range(2))
        self.dt_proj, self.dt_proj_b = (_step_projection(rank, inner) for _ in range(2))
        rates = torch.arange(1.0, _STATES + 1).log()
        self.A_log, self.A_b_log = (nn.Parameter(rates.repeat(inner, 1)) for _ in range(2))
        self.D, self.D_b = (nn.Parameter(torch.ones(inner)) for _ in range(2))
        self.out_proj = nn.Linear(inner, width, bias=False)
        # So that the residual stream starts at the same scale whatever the depth.
        self.out_proj.weight.data /= depth**0.5

    def forward(self, x: Tensor) -> Tensor:
        """(B, L, C) → (B, L, C)."""
        x, gate = self.in_proj(x).chunk(2, dim=-1)
        forwards = self._branch(x, self.conv1d, self.x_proj, self.dt_proj, self.A_log, self.D)
        backwards = self._branch(x.flip(1), self.conv1d_b, self.x_proj_b, self.dt_proj_b, self.A_b_log, self.D_b)
        return self.out_proj(((forwards + backwards.flip(1)) / 2).to(gate.dtype) * silu(gate))

    def _branch(
        self, x: Tensor, conv: nn.Conv1d, x_proj: nn.Linear, dt_proj: nn.Linear, A_log: Tensor, D: Tensor
    ) -> Tensor:
        assert conv.bias is not None
        u = causal_conv_silu(x, conv.weight[:, 0], conv.bias)
        dt, B, C = x_proj(u)[:, :, None].split(self.sizes, dim=-1)
        A = -A_log.to(torch.promote_types(u.dtype, torch.float32)).exp()
        inputs = ScanInputs(u, dt, dt_proj.weight[None], dt_proj.bias[None], A[None], B, C, D[None])
        return selective_scan(inputs, torch.arange(u.shape[1], device=u.device)[None])


def _step_projection(rank: int, inner: int) -> nn.Linear:
    """Its bias is the inverse of softplus, so that step sizes start log-uniform in [0.001, 0.1]."""
    layer = nn.Linear(rank, inner)
    layer.bias.data = torch.empty(inner).uniform_(math.log(0.001), math.log(0.1)).exp().expm1().log()
    return layer


class Layer(nn.Module):
    """A residual mixer, one of `depth`. Training drops it for a share `drop_path` of the samples."""

    def __init__(self, width: int, depth: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.norm = nn.RMSNorm(width, NORM_EPS)
        self.mixer = Mixer(width, depth)

    def forward(self, x: Tensor) -> Tensor:
        """(B, L, C) → (B, L, C)."""
        branch = self.mixer(self.norm(x))
        if self.training and self.drop_path:
            branch = branch * dropout(branch.new_ones(len(x), 1, 1), self.drop_path)
        return x + branch
