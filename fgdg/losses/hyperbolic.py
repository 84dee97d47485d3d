"""HSSH's hyperbolic manifold consistency."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fgdg.ops.poincare import ball_distance, pairwise_tangent_distance, tangent_distance
from fgdg.ops.ranks import gather, gather_all


@dataclass(frozen=True)
class HyperbolicConsistency:
    """Eq. 8, as a mean over stages.

    Args:
        curvature: The c of the Poincaré ball.
        literal: Take Eq. 6-7 as printed: unscaled features, and points built on the ball.
    """

    curvature: float
    literal: bool = False

    def __call__(self, clean: Sequence[Tensor], restyled: Sequence[Tensor], groups: Tensor) -> Tensor:
        """The loss for each stage's maps (B, C, H, W) in both streams, and the coarse labels `groups` (B)."""
        groups = gather(groups)
        pairs = (groups[:, None] == groups).triu(1)
        own_vectors, losses = list(map(self.embed, clean)), []
        for u, v, everyone in zip(own_vectors, map(self.embed, restyled), gather_all(*own_vectors), strict=True):
            if self.literal:
                own = ball_distance(u, v, self.curvature)
                between = ball_distance(everyone[:, None], everyone, self.curvature)
            else:
                own = tangent_distance(u, v, self.curvature)
                between = pairwise_tangent_distance(everyone, self.curvature)
            losses.append(own.mean() + (between * pairs).sum() / pairs.sum().clamp_min(1))
        return torch.stack(losses).mean()

    def embed(self, maps: Tensor) -> Tensor:
        """Tangent vectors (B, C) for maps (B, C, H, W). The scale keeps wide features off the ball's edge."""
        pooled = maps.mean((2, 3), dtype=torch.float32)
        return pooled if self.literal else pooled / math.sqrt(pooled.shape[1])
