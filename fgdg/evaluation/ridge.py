"""Ridge regression onto one-hot labels: a convex problem whose solution has a closed form."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from fgdg.evaluation.outputs import Head, row_blocks


class Ridge:
    """Reads the features once, and then gives the head of any strength λ. That head minimises

        Σ_i w_i |W z_i + b − y_i|²  +  λ s |W − α P|²

    where the weights w add up to 1, y is one-hot, and s is the mean variance of a feature, so that λ means the same for
    any backbone. P is a prior head, or 0, and how far to trust it, α ≥ 0, is found along with W and b.

    Args:
        features: (V, N, D), for V views of each of N images.
        fine: (N) class numbers.
        weights: (N), in any scale. A row of weight 0 is not read.
        classes: How many there are.
        prior: (classes, D)
    """

    def __init__(
        self, features: Tensor, fine: Tensor, weights: Tensor, classes: int, prior: Tensor | None = None
    ) -> None:
        views, _, width = features.shape
        weights = weights.float() / (views * weights.sum().item())
        self.shares = views * torch.zeros(classes, dtype=torch.double).index_add_(0, fine, weights.double())
        self.mean = (weights @ features).sum(0)
        used = weights.nonzero()[:, 0]
        with_labels = torch.zeros(classes, width, dtype=torch.double)

        def centred() -> Iterator[Tensor]:
            """Blocks of rows, each row times the root of its weight."""
            for block in row_blocks(len(used), width):
                rows = used[block]
                for view in features:
                    roots = weights[rows, None].sqrt()
                    part = (view[rows] - self.mean) * roots
                    with_labels.index_add_(0, fine[rows], (part * roots).double())
                    yield part

        if 2 * views * len(used) < width:  # A few rows span a few axes, which are found much sooner.
            self.axes, lengths, _ = torch.linalg.svd(torch.cat([*centred()]).double().T, full_matrices=False)
            self.variances = lengths.square()
        else:
            variances, self.axes = torch.linalg.eigh(sum((part.T @ part).double() for part in centred()))
            self.variances = variances.clamp(min=0)
        self.with_labels, self.along_axes = with_labels, with_labels @ self.axes
        # What a prior adds to every class alike decides nothing.
        self.prior = None if prior is None else (prior - prior.mean(0)).double()

    def classifier(self, strength: float) -> Head:
        """The head of that strength, scaled so that its outputs are logits.

        A stronger penalty shrinks the outputs. The scale undoes that: on the training rows, what the features add to
        the true class's logit is log(classes) + 3 on average, which is a probability of about 0.95.
        """
        weight = self._weight(strength)
        added = (weight * self.with_labels).sum().item()
        scale = (math.log(len(self.shares)) + 3) / max(added, 1e-3)
        bias = self.shares - weight @ self.mean.double()
        return Head((scale * weight).float(), (scale * bias).float())

    def _weight(self, strength: float) -> Tensor:
        """W. Along the principal axes, the problem falls apart into one for each axis."""
        penalty = strength * max(self.variances.sum().item() / len(self.axes), 1e-20)
        inverse = 1 / (self.variances + penalty)
        if self.prior is None:
            return self.along_axes * inverse @ self.axes.T
        explained = self.prior @ self.axes * self.variances
        pulled = self.prior @ self.axes * inverse
        trust = ((pulled * self.along_axes).sum() / (pulled * explained).sum().clamp(min=1e-30)).clamp(min=0)
        return (self.along_axes - trust * explained) * inverse @ self.axes.T + trust * self.prior
