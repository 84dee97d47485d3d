"""How unlike every known class an image is."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgdg.evaluation.discriminant import class_means, covariance, shrunk_factor, whitened
from fgdg.evaluation.outputs import row_blocks
from fgdg.formats.reference import Reference

_FOLDS = 5


class Novelty:
    """1 − the largest cosine between an image and a class mean, after whitening by the spread inside the classes.

    Whitening plays down what varies within a class, such as pose and background (Lee et al., NeurIPS 2018). The cosine
    plays down a change of source that weakens all features alike.

    Args:
        features: (M, D), of source images.
        fine: (M), their classes.
        allowed: (classes), those that an image may resemble.
    """

    def __init__(self, features: Tensor, fine: Tensor, allowed: Tensor) -> None:
        means, counts = class_means(features, fine, len(allowed))
        self.factor = shrunk_factor(covariance(features - means[fine]), 1).float()
        self.centre, self.known = means[counts > 0].mean(0), allowed & (counts > 0)
        self.classes = normalize(self.whiten(means[self.known]))

    def __call__(self, features: Tensor) -> Tensor:
        """(N), from 0 to 2, for features (N, D)."""
        found = torch.ones(len(features))
        for rows in row_blocks(len(features) if len(self.classes) else 0, max(self.classes.shape)):
            found[rows] -= (normalize(self.whiten(features[rows])) @ self.classes.T).amax(1)
        return found.clamp_(min=0)

    def whiten(self, features: Tensor) -> Tensor:
        """The features (N, D) in the space where it is measured."""
        return whitened(features - self.centre, self.factor)


@lru_cache(maxsize=2)  # A program may well predict one image at a time.
def fit_novelty(reference: Reference, allowed: tuple[bool, ...]) -> tuple[Novelty, Tensor]:
    """The measure, and its values (H) on the held-out images.

    Each of those is measured without its own group, as a new image would be. It is NaN if that leaves its class empty.
    """
    features, fine, mask, count = reference.features, reference.fine, torch.tensor(allowed), len(reference.logits)
    held_out = torch.full((count,), torch.nan)
    folds = reference.groups.unique(return_inverse=True)[1] % _FOLDS
    for fold in range(_FOLDS):
        scored = (folds[:count] == fold).nonzero()[:, 0]
        others = ~torch.isin(reference.groups, reference.groups[scored])
        if len(scored) and others.any():
            novelty = Novelty(features[others], fine[others], mask)
            held_out[scored] = novelty(features[scored]).where(novelty.known[fine[scored]], torch.nan)
    return Novelty(features, fine, mask), held_out
