"""The style of a feature map, and how HSSH changes it (Eq. 1-3).

An image's style is a cloud of points in the (μ, σ) plane, one point a channel. All of it is detached and float32.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_EPS = 1e-6
_SIGMA_FLOOR = 0.1
_OUTLYING = 0.01
"""The share of the channels at each end that a range of slopes leaves out. Those with a steady μ can have any slope."""


class Style(NamedTuple):
    """Per-channel mean and deviation, each (B, C)."""

    mu: Tensor
    sigma: Tensor


def style_of(maps: Tensor) -> Style:
    """Eq. 1 for maps (B, C, H, W)."""
    maps = maps.detach().float()
    mu = maps.mean((2, 3), keepdim=True)
    # Two passes, because `var_mean` is several times slower on the CPU.
    variance = (maps - mu).square_().mean((2, 3))
    return Style(mu.flatten(1), (variance + _EPS).sqrt())


def slope(style: Style, pooled: bool = False) -> Tensor:
    """Least-squares slope of σ over μ (Eq. 2): one an image (B), or `pooled` over the batch as printed ()."""
    mu, sigma = _centred(Style(style.mu.flatten(), style.sigma.flatten()) if pooled else style)
    return (mu * sigma).mean(-1) / mu.square().mean(-1).clamp_min(_EPS**2)


def widen(slopes: Tensor) -> tuple[Tensor, Tensor]:
    """The range of `slopes`, extended by its own width at both ends."""
    low, high = slopes.min(), slopes.max()
    return 2 * low - high, 2 * high - low


def rotate(style: Style, slopes: Tensor) -> Style:
    """Turn each image's cloud about its centroid, from its own slope to `slopes` (B)."""
    return _turned(style, _centred(style), (slopes.atan() - slope(style).atan())[:, None])


def channel_angles(batch: Style) -> Tensor:
    """Eq. 2 for each channel by itself, over the images of `batch` (N, C), as the angles (C) of those slopes."""
    return slope(Style(batch.mu.T, batch.sigma.T)).atan()


def widen_angles(angles: Tensor) -> tuple[Tensor, Tensor]:
    """The range of `angles` (C) without its outliers, widened as far as the vertical."""
    low, high = widen(torch.stack([angles.quantile(_OUTLYING), angles.quantile(1 - _OUTLYING)]))
    return low.clamp_min(-math.pi / 2), high.clamp_max(math.pi / 2)


def turn_channels(style: Style, batch: Style, turns: Tensor) -> Style:
    """Turn each point (B, C) by its angle in `turns`, about the mean of its channel in `batch` (N, C)."""
    return _turned(style, Style(style.mu - batch.mu.mean(0), style.sigma - batch.sigma.mean(0)), turns)


def onto_line(style: Style, slopes: Tensor) -> Style:
    """Keep each μ, and put σ on the line of slope `slopes` (B) through the cloud's centroid."""
    sigma = style.sigma.mean(-1, keepdim=True) + slopes[:, None] * _centred(style).mu
    return Style(style.mu, _floored(sigma, style))


def scatter(style: Style, batch: Style, draws: Tensor, reach: float) -> Style:
    """Move each style by a random sum of the ways in which the images of `batch` (N, C) differ from their mean.

    The moves have `reach`² times the covariance of the batch's styles.

    Args:
        style: (B, C)
        batch: (N, C)
        draws: (B, N), uniform in [0, 1).
        reach: The root mean square of the moves, over that of the batch's distances from its mean.
    """
    weights = (draws - 0.5) * (reach * math.sqrt(12 / draws.shape[1]))
    with torch.autocast(draws.device.type, enabled=False):
        mu, sigma = (weights @ (values - values.mean(0)) for values in batch)
    return Style(style.mu + mu, _floored(style.sigma + sigma, style))


def reach_of(old: Style, new: Style, batch: Style) -> Tensor:
    """How far styles were moved, in units of the spread between the images of `batch`. Both are root mean squares."""
    moves, styles = torch.cat(new, 1) - torch.cat(old, 1), torch.cat(batch, 1)
    return (moves.square().mean() / (styles - styles.mean(0)).square().mean().clamp_min(_EPS**2)).sqrt()


def restyle(maps: Tensor, old: Style, new: Style) -> Tensor:
    """Eq. 3: give maps (B, C, H, W) whose style is `old` the style `new`."""
    scale = new.sigma / old.sigma
    shift = new.mu - scale * old.mu
    return torch.addcmul(shift[..., None, None], maps, scale[..., None, None]).to(maps.dtype)


def _turned(style: Style, offsets: Style, angle: Tensor) -> Style:
    """`offsets` are the points' places as seen from the centre of the turn."""
    mu, sigma = offsets
    cos, sin = angle.cos() - 1, angle.sin()
    return Style(style.mu + cos * mu - sin * sigma, _floored(style.sigma + sin * mu + cos * sigma, style))


def _centred(style: Style) -> Style:
    return Style(*(values - values.mean(-1, keepdim=True) for values in style))


def _floored(sigma: Tensor, old: Style) -> Tensor:
    """A σ at or below 0 would erase a channel or turn it upside down."""
    return torch.maximum(sigma, _SIGMA_FLOOR * old.sigma)
