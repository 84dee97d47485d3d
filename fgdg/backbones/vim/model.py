"""Vim under the stage contract."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from fgdg.backbones.base import Backbone, Features, Offers
from fgdg.backbones.resampling import resized
from fgdg.backbones.vim.layers import NORM_EPS, Layer
from fgdg.ops.scan import check_backend

PATCH = 16
_STAGES = 4


def grid_side(image_size: int, stride: int) -> int:
    """Patches along one side of an image."""
    return (image_size - PATCH) // stride + 1


class Vim(Backbone):
    """A headless Vim, its layers cut into four equal stages. Its parameters have the names of the official files.

    Args:
        width: Channels of a token.
        stride: Pixels from one 16x16 patch to the next.
        drop_path: Stochastic depth of the last layer. It rises linearly from 0 in the first.
        image_size: The side that the position table is made for. For other sizes it is resampled.
        depth: Layers.
    """

    def __init__(
        self, width: int, stride: int = PATCH, drop_path: float = 0.0, image_size: int = 224, depth: int = 24
    ) -> None:
        super().__init__([width] * _STAGES, 2 * width)
        self.grid = (grid_side(image_size, stride),) * 2
        self.cls_token = nn.Parameter(torch.randn(1, 1, width) * 0.02)
        self.pos_embed = nn.Parameter(torch.randn(1, math.prod(self.grid) + 1, width) * 0.02)
        patches = nn.Conv2d(3, width, PATCH, stride)
        nn.init.kaiming_normal_(patches.weight, nonlinearity="linear")
        self.patch_embed = nn.ModuleDict({"proj": patches})
        self.layers = nn.ModuleList(Layer(width, depth, drop_path * index / (depth - 1)) for index in range(depth))
        self.norm_f = nn.RMSNorm(width, NORM_EPS)
        self.offers = Offers(second_order=False)

    def check_device(self, device: torch.device) -> None:
        """The scan back end that was asked for must work there."""
        check_backend(device)

    def stem(self, normalised: Tensor) -> Features:
        """Patch and position embeddings."""
        patches = self.patch_embed["proj"](normalised)
        positions = _split(resampled(self.pos_embed, self.grid, patches.shape[2:]), patches.shape[2:])
        assert positions.tokens is not None
        return Features(patches + positions.map, (self.cls_token + positions.tokens).expand(patches.shape[0], -1, -1))

    def stage(self, index: int, features: Features) -> Features:
        """A quarter of the layers."""
        sequence, depth = _join(features), len(self.layers)
        for number in range(depth * index // _STAGES, depth * (index + 1) // _STAGES):
            sequence = self.layers[number](sequence)
        return _split(sequence, features.map.shape[2:])

    def pool(self, features: Features) -> Tensor:
        """The class token, which is all that the official head reads, beside the patch mean."""
        patches, token = _split(self.norm_f(_join(features)), features.map.shape[2:])
        assert token is not None
        return torch.cat([token[:, 0], patches.mean((2, 3))], 1)


def resampled(positions: Tensor, grid: Sequence[int], new_grid: Sequence[int]) -> Tensor:
    """A position table (1, H·W + 1, C) for another grid of patches. The class token keeps its row."""
    if tuple(grid) == tuple(new_grid):
        return positions
    table = _split(positions, grid)
    return _join(table._replace(map=resized(table.map, new_grid, partial(interpolate, mode="bicubic"))))


def _join(features: Features) -> Tensor:
    """The patches row by row, with the class token in their middle: (B, H·W + 1, C)."""
    assert features.tokens is not None
    patches = features.map.flatten(2).transpose(1, 2)
    middle = patches.shape[1] // 2
    return torch.cat([patches[:, :middle], features.tokens, patches[:, middle:]], 1)


def _split(sequence: Tensor, grid: Sequence[int]) -> Features:
    middle = (sequence.shape[1] - 1) // 2
    patches = torch.cat([sequence[:, :middle], sequence[:, middle + 1 :]], 1)
    return Features(patches.transpose(1, 2).unflatten(2, tuple(grid)), sequence[:, middle : middle + 1])
