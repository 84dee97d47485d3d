"""Laying one thumbnail over another, to see whether both show the same picture."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample, normalize

_AT_ONCE = 256
_INNER = 0.8
"""The share of each side that is matched. Cropping and turning spoil the rest."""
_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
_TURNS = torch.tensor(
    [[[x, 0.0], [0, y]] for x in (1, -1) for y in (1, -1)] + [[[0.0, x], [y, 0]] for x in (1, -1) for y in (1, -1)]
)
"""(8, 2, 2): the mirrorings and quarter turns."""
_SHIFTS = (0, -0.14, 0.14)
_CROPS = torch.tensor([[[zoom, 0, x], [0, zoom, y]] for zoom in (1, 0.85, 1.18) for x in _SHIFTS for y in _SHIFTS])
"""(27, 2, 3): the affine maps that the search starts from."""


class Overlay(NamedTuple):
    """How well each of P pairs fits, once it is aligned."""

    detail: np.ndarray
    """(P): the correlation of the fine detail, which different pictures do not share even if their layout is alike."""
    worst: np.ndarray
    """(P): the difference where it is largest, as a share of the pictures' contrast."""
    typical: np.ndarray
    """(P): its median."""
    moved: np.ndarray
    """(P): the furthest that the alignment moves a corner, as a share of the side."""


def channels(pixels: np.ndarray) -> Tensor:
    """Turn thumbnails (N, S, S, 3) into brightness and two colour differences (N, 3, S, S)."""
    return (torch.from_numpy(pixels).float() @ _YCBCR.T).permute(0, 3, 1, 2).contiguous()


def centred(maps: Tensor) -> Tensor:
    """Each map (..., H, W) as a vector of mean 0 and length 1, so that products are correlations. A flat one is 0."""
    values = maps.flatten(-2)
    return normalize(values - values.mean(-1, keepdim=True), dim=-1, eps=1e-2)


def overlay(pixels: np.ndarray, pairs: np.ndarray) -> Overlay:
    """Mirror, turn, shift and scale the second thumbnail of each pair (P, 2) onto the first, and compare them."""
    found = torch.empty(4, len(pairs))
    for start in range(0, len(pairs), _AT_ONCE):
        first, second = (channels(pixels[side]) for side in pairs[start : start + _AT_ONCE].T)
        own = first[:, :1]
        other = second[:, :1]
        small = _blurred(avg_pool2d(own, 2)), _blurred(avg_pool2d(other, 2))
        warp = _refined(*small, _best_start(*small), side=10, steps=5)
        warp = _refined(_blurred(own), _blurred(other), warp, side=20, steps=4)
        found[:, start : start + _AT_ONCE] = _compared(first, second, warp)
    return Overlay(*found.numpy())


def likeness(pixels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(P): the correlation in brightness of each pair (P, 2) of thumbnails, as they are."""
    found = torch.empty(len(pairs))
    for start in range(0, len(pairs), _AT_ONCE):
        first, second = (centred(channels(pixels[side])[:, 0]) for side in pairs[start : start + _AT_ONCE].T)
        found[start : start + _AT_ONCE] = (first * second).sum(1)
    return found.numpy()


def unchanged(pixels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(P): the share of each pair's pixels that hold some detail and are the same in both, but for the exposure."""
    found = torch.empty(len(pairs))
    for start in range(0, len(pairs), _AT_ONCE):
        first, second = (channels(pixels[side])[:, 0] for side in pairs[start : start + _AT_ONCE].T)
        detail = (first - _blurred(first)).abs().flatten(1)
        first, second = first.flatten(1), second.flatten(1)
        exposure = ((first + 1) / (second + 1)).median(1, keepdim=True).values
        same = (detail > 1) & ((first - exposure * second).abs() < (detail / 4).clamp(max=1))
        found[start : start + _AT_ONCE] = same.float().mean(1)
    return found.numpy()


def _best_start(first: Tensor, second: Tensor) -> Tensor:
    """(P, 2, 3): the affine map, among every turn of every crop, under which the two agree best."""

    def views(maps: Tensor, warps: Tensor) -> Tensor:
        grid = (_points(8, _INNER) @ warps.mT).expand(len(maps), -1, -1, -1)
        return centred(_sampled(maps, grid).view(len(maps), len(warps), 8, 8))

    turns = torch.cat([_TURNS, torch.zeros(len(_TURNS), 2, 1)], 2)
    best = (views(first, turns) @ views(second, _CROPS).mT).flatten(1).argmax(1)
    turn, crop = _TURNS[best // len(_CROPS)], _CROPS[best % len(_CROPS)]
    return torch.cat([crop[:, :, :2] @ turn.mT, crop[:, :, 2:]], 2)


def _refined(first: Tensor, second: Tensor, warp: Tensor, side: int, steps: int) -> Tensor:
    """Inverse compositional Lucas-Kanade (Baker and Matthews 2004), on maps of equal mean and contrast."""
    points = _points(side, _INNER)
    own = _warped(first, torch.eye(2, 3).expand_as(warp), side, _INNER)
    template = centred(own)[:, 0]
    down, right = torch.gradient(template.view(-1, side, side), spacing=2 * _INNER / side, dim=(1, 2))
    slopes = torch.cat([right.flatten(1)[..., None] * points, down.flatten(1)[..., None] * points], 2)
    step_of = torch.linalg.solve(slopes.mT @ slopes + 0.05 * torch.eye(6), slopes.mT)
    for _ in range(steps):
        error = centred(_warped(second, warp, side, _INNER))[:, 0] - template
        step = (step_of @ error[..., None]).view(-1, 2, 3).clamp(-0.15, 0.15)
        warp = warp - warp[:, :, :2] @ step
    return warp


def _compared(first: Tensor, second: Tensor, warp: Tensor) -> Tensor:
    """(4, P): the fields of `Overlay`."""
    side = first.shape[-1]
    margin = round(side * (1 - _INNER) / 2)
    inside = ((_points(side, 1) @ warp.mT).abs().amax(2) < 1 - 0.9 / side).view(-1, 1, side, side).float()
    second = grid_sample(second, (_points(side, 1) @ warp.mT).view(-1, side, side, 2), "bicubic", "border", False)
    bright = torch.cat([first[:, :1], second[:, :1]], 1)
    details = ((bright - _blurred(_blurred(bright))) * inside)[..., margin:-margin, margin:-margin]
    detail = centred(details).prod(1).sum(1) * (inside.mean((1, 2, 3)) > 0.4)

    share = inside / inside.sum((2, 3), keepdim=True).clamp(min=1)
    bright = bright - (bright * share).sum((2, 3), keepdim=True)
    contrast = (bright.square() * share).sum((2, 3), keepdim=True).sqrt() + 1e-2
    own, other = contrast.chunk(2, 1)
    both_in_colour = torch.minimum(*(maps[:, 1:].abs().amax((1, 2, 3), keepdim=True) for maps in (first, second))) > 3
    colour = (first[:, 1:] / own - second[:, 1:] / other) * both_in_colour
    difference = torch.cat([(bright / contrast).diff(dim=1), colour], 1)
    difference = _blurred(difference * inside).abs().amax(1).flatten(1)
    typical = difference.masked_fill(inside.flatten(1) == 0, torch.nan).nanmedian(1).values
    return torch.stack([detail, difference.amax(1), typical, (warp - torch.eye(2, 3)).abs().sum(2).amax(1) / 2])


def _points(side: int, reach: float) -> Tensor:
    """(side², 3): x, y and 1 of a square grid."""
    grid = affine_grid(reach * torch.eye(2, 3)[None], [1, 1, side, side], align_corners=False).view(-1, 2)
    return torch.cat([grid, torch.ones(len(grid), 1)], 1)


def _warped(maps: Tensor, warp: Tensor, side: int, reach: float) -> Tensor:
    return _sampled(maps, (_points(side, reach) @ warp.mT).view(-1, side, side, 2))


def _sampled(maps: Tensor, grid: Tensor) -> Tensor:
    return grid_sample(maps, grid, padding_mode="border", align_corners=False)


def _blurred(maps: Tensor) -> Tensor:
    """The mean of each pixel and its eight neighbours."""
    places = torch.arange(maps.shape[-1])
    box = normalize(((places[:, None] - places).abs() <= 1).float(), p=1, dim=1)
    return box @ maps @ box.T
