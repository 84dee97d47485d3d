"""Implicit semantic data augmentation (Wang et al., NeurIPS 2019). Equation numbers are FACT-DML's."""

from typing import Literal

import torch
from torch import Tensor, nn

Covariance = Literal["auto", "full", "diagonal"]
FULL_LIMIT = 2**27
"""The most bytes that `auto` spends on full covariances."""


class ClassStatistics(nn.Module):
    """The count, mean and population covariance of all the features seen of each class, in float32.

    Args:
        classes: How many there are.
        features: Their width d.
        covariance: `full` keeps (classes, d, d) and `diagonal` (classes, d). `auto` is full up to 128 MiB.
    """

    count: Tensor
    mean: Tensor
    covariance: Tensor

    def __init__(self, classes: int, features: int, covariance: Covariance = "auto") -> None:
        super().__init__()
        self.full = covariance == "full" or (covariance == "auto" and 4 * classes * features**2 <= FULL_LIMIT)
        self.register_buffer("count", torch.zeros(classes, dtype=torch.long))
        self.register_buffer("mean", torch.zeros(classes, features))
        self.register_buffer("covariance", torch.zeros(classes, *[features] * (2 if self.full else 1)))

    @torch.no_grad()
    def update(self, features: Tensor, labels: Tensor) -> None:
        """Add features (N, d) of the classes `labels` (N). Rows that are not finite are left out."""
        finite = features.isfinite().all(1)
        features, (present, place) = features.float().where(finite[:, None], 0), self._classes_among(labels)
        members = (present[:, None] == labels) & finite
        added = members.sum(1)
        with torch.autocast(features.device.type, enabled=False):
            averaging = members / added[:, None].clamp_min(1)
            batch_mean = averaging @ features
            centred, shift = features - batch_mean[place], batch_mean - self.mean[present]
            new = (added / (self.count[present] + added).clamp_min(1))[:, None]
            covariance = self.covariance[present]
            if self.full:
                # The batch's scatter and the move of the mean, as one product for each class.
                scattered = (new * averaging).sqrt()[..., None] * centred
                rows = torch.cat([scattered, ((new * (1 - new)).sqrt() * shift)[:, None]], 1)
                covariance.mul_(1 - new[..., None]).baddbmm_(rows.mT, rows)
            else:
                covariance = covariance.lerp(averaging @ centred.square(), new) + new * (1 - new) * shift.square()
        self.covariance[present] = covariance
        self.mean[present] += new * shift
        self.count[present] += added

    def offsets(self, weight: Tensor, labels: Tensor) -> Tensor:
        """Eq. 16's ½ (w_j − w_y)ᵀ Σ_y (w_j − w_y), as (N, classes), for a head's `weight` (classes, d).

        It depends on the label alone, so it is computed once for each class among `labels` (N).
        """
        present, place = self._classes_among(labels)
        with torch.autocast(weight.device.type, enabled=False):
            covariance, own = self.covariance[present], weight[present]
            if self.full:
                directions = weight - own[:, None]
                spread = (directions @ covariance * directions).sum(2)
            else:
                # Multiplied out, so that no (present, classes, d) tensor is built.
                spread = covariance @ weight.square().T - 2 * (covariance * own) @ weight.T
                spread = spread + (covariance * own.square()).sum(1, keepdim=True)
        return spread[place] / 2

    def _classes_among(self, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Distinct classes, those of `labels` (N) first, and each label's place (N) among them.

        Absent classes fill them up to N, because counting the present ones would make the host wait for the device.
        """
        absent = (labels != torch.arange(len(self.count), device=labels.device)[:, None]).all(1)
        return absent.byte().argsort(stable=True)[: len(labels)], (~absent).cumsum(0)[labels] - 1

    def sample(self, labels: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Semantic directions (N, d): a draw from N(0, Σ_y) for each of `labels` (N). The generator is a CPU one."""
        noise = torch.randn(len(labels), self.mean.shape[1], generator=generator).to(self.mean.device)
        labels = labels.to(noise.device)
        if not self.full:
            return noise * self.covariance[labels].sqrt()
        for label in labels.unique():
            # A class with fewer images than features has a singular covariance, which Cholesky would refuse.
            variances, axes = torch.linalg.eigh(self.covariance[label].cpu().double())
            noise[labels == label] @= (axes * variances.clamp_min(0).sqrt()).T.float().to(noise.device)
        return noise
