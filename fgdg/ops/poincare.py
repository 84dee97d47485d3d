"""Distances on the Poincaré ball of curvature -c (HSSH Eq. 4-7).

Arguments are tangent vectors at the origin, and stand for the points exp0(u). Long vectors land so near the ball's
edge that no float can tell them apart, so the distance is computed without building the points. With a = 2√c‖u‖,
b = 2√c‖v‖ and θ the angle between u and v, the hyperbolic law of cosines gives

    sinh²(√c·d/2) = sinh²((a − b)/2) + sinh(a)·sinh(b)·sin²(θ/2).

geoopt builds the points where they are wanted: for the printed form of the loss, and to draw them.
"""

import math
from typing import Any

import torch
from torch import Tensor

_TINY = 1e-18  # Keeps logarithms and their gradients finite at 0; its square is still a normal float32.


def tangent_distance(u: Tensor, v: Tensor, c: float) -> Tensor:
    """Distance between exp0(u) and exp0(v) over the last axis (Eq. 6-7), right at any norm.

    The other axes broadcast. The result is float32, or float64 for float64 inputs.
    """
    (norm_u, unit_u), (norm_v, unit_v) = _polar(u), _polar(v)
    sin2 = (unit_u - unit_v).square().sum(-1) / 4
    # An angle within rounding of 0 is 0: sinh(a)·sinh(b) would blow the rounding up into a distance.
    parallel = sin2 < (4 * torch.finfo(sin2.dtype).eps) ** 2
    return _law_of_cosines(norm_u, norm_v, sin2, parallel, c).to(_at_least_single(torch.result_type(u, v)))


def pairwise_tangent_distance(u: Tensor, c: float) -> Tensor:
    """Distances (B, B) between the rows of u (B, D), in memory that does not grow with D."""
    with torch.autocast(u.device.type, enabled=False):
        norm, unit = _polar(u)
        gram = unit @ unit.T
    length = gram.diagonal()
    sin2 = (length[:, None] + length - 2 * gram) / 4
    parallel = sin2 < 4 * torch.finfo(sin2.dtype).eps
    return _law_of_cosines(norm[:, None], norm, sin2, parallel, c).to(_at_least_single(u.dtype))


def exp0(u: Tensor, c: float) -> Tensor:
    """The point of the ball for the tangent vector u (Eq. 6), kept just inside the edge."""
    u = u.to(_at_least_single(u.dtype))
    return _ball(c, u).expmap0(u)


def ball_distance(u: Tensor, v: Tensor, c: float) -> Tensor:
    """Eq. 7 as printed, between points built on the ball. It saturates once √c‖u‖ passes about 3."""
    with torch.autocast(u.device.type, enabled=False):
        points = exp0(u, c)
        return _ball(c, points).dist(points, exp0(v, c))


def edge_share(u: Tensor, c: float) -> Tensor:
    """Share of the vectors (..., D) whose points lie beyond 99% of the ball's radius."""
    return (torch.tanh(math.sqrt(c) * u.float().norm(dim=-1)) > 0.99).float().mean()


def _ball(c: float, like: Tensor) -> Any:
    import geoopt  # It takes over a second, and the default form of the loss does without it.

    return geoopt.PoincareBall(like.new_tensor(c))


def _at_least_single(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _polar(u: Tensor) -> tuple[Tensor, Tensor]:
    u = u.float() if u.is_mps else u.double()  # Apple's GPUs have no float64.
    norm = torch.linalg.vector_norm(u, dim=-1).clamp_min(_TINY)
    return norm, u / norm[..., None]


def _log_sinh(x: Tensor) -> Tensor:
    return x + torch.log(-torch.expm1(-2 * x) / 2)


def _law_of_cosines(norm_u: Tensor, norm_v: Tensor, sin2: Tensor, parallel: Tensor, c: float) -> Tensor:
    if c <= 0:
        raise ValueError(f"the curvature c must be positive, not {c}")
    a, b = 2 * math.sqrt(c) * norm_u, 2 * math.sqrt(c) * norm_v
    radial = 2 * _log_sinh(((a - b).abs() / 2).clamp_min(_TINY))
    angular = _log_sinh(a) + _log_sinh(b) + sin2.masked_fill(parallel, 1).log()
    total = torch.where(parallel, radial, torch.logaddexp(radial, angular))
    # asinh(y) = log(y + √(1 + y²)), with y² = exp(total).
    asinh = torch.logaddexp(total / 2, torch.logaddexp(total, torch.zeros_like(total)) / 2)
    return (2 / math.sqrt(c) * asinh).masked_fill(parallel & (a == b), 0)
