"""Letting the source images choose whether the head reads the whole image, or only its centre."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgdg.evaluation.probe import FEW, fit_probe

LOOKS = (1.0, 0.5, 0.25, 0.125)
"""The central shares of each side that are tried. One pass gives the features of all."""
MOST_IMAGES = 2000
"""How many images choose."""
_MOST_CLASSES = 200
_STANDARD_ERRORS = 2
"""How clearly the centre must win. The whole image is the safer where subjects lie elsewhere than in the sources."""


class ChosenLook(NamedTuple):
    """The look to take, and what cross-validation found."""

    look: float
    top1: dict[float, float]
    """The held-out accuracy of each look that was compared."""


def choose_look(features: Tensor, looks: Sequence[float], fine: ArrayLike, classes: int, **probe: Any) -> ChosenLook:
    """The look with the least held-out cross-entropy, if it clearly beats the first, and otherwise the first.

    Args:
        features: (N, L, D), for the L looks.
        looks: The first is the one to beat.
        fine: (N) class numbers.
        classes: How many there are.
        probe: Other arguments of `fit_probe`. Every look gets the same folds.
    """
    losses: dict[float, Tensor] = {}
    top1: dict[float, float] = {}
    for look, own in zip(looks, features.unbind(1), strict=True):
        if losses and torch.equal(own, features[:, 0]):  # A map of one or two positions has no centre.
            continue
        fitted = fit_probe(own, fine, classes, **probe)
        if len(fitted.held_out) < FEW:
            return ChosenLook(looks[0], {})
        labels = torch.tensor(np.asarray(fine)).long()[fitted.held_out]
        losses[look] = cross_entropy(fitted.logits / (fitted.temperature or 1), labels, reduction="none")
        top1[look] = (fitted.logits.argmax(1) == labels).double().mean().item()
    best = min(losses, key=lambda look: losses[look].mean().item())
    gains = losses[looks[0]] - losses[best]
    clear = gains.mean() > _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5
    return ChosenLook(best if clear else looks[0], top1)


def choosing_rows(labels: pd.Series) -> np.ndarray:
    """(N): the mask of a fixed random sample in which the classes take turns. It holds several images of each."""
    shuffled = labels.reset_index(drop=True).sample(frac=1, random_state=0)
    shuffled = shuffled[shuffled.isin(shuffled.unique()[:_MOST_CLASSES])]
    turns = shuffled.groupby(shuffled, observed=True).cumcount().sort_values(kind="stable")
    return np.isin(np.arange(len(labels)), turns.index[:MOST_IMAGES])
