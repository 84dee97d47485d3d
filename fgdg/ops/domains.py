"""Statistics by domain, for batches in which a domain may have few images or none."""

from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import mse_loss, one_hot


def domain_means(values: Tensor, domain: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean (count) of `values` (B) in each domain, which is 0 for an absent one, and which are present (count)."""
    members = one_hot(domain, count)
    sizes = members.sum(0)
    return (members * values.float()[:, None]).sum(0) / sizes.clamp_min(1), sizes > 0


def moment_distance(features: Tensor, domain: Tensor) -> Tensor:
    """CORAL's penalty: over pairs of domains with two or more rows (B, d), the squared gap in mean and covariance."""
    with torch.autocast(features.device.type, enabled=False):
        parts = [features[domain == index].float() for index in domain.unique()]
        moments = [(part.mean(0), part.T.cov()) for part in parts if len(part) > 1]
        gaps = [mse_loss(a[0], b[0]) + mse_loss(a[1], b[1]) for a, b in combinations(moments, 2)]
    return torch.stack(gaps).mean() if gaps else features.float().sum() * 0
