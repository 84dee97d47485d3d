"""Cross-validation folds that keep domains, or else groups, whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fgdg.seeds import derive

MOST_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """Iterating gives two masks (N) for each fold: the rows to train on, and the rows to score."""

    fold: np.ndarray
    """(N). A row of fold -1 is never held out."""
    group: np.ndarray
    """(N), numbered from 0."""
    fine: np.ndarray
    """(N)"""
    by: Literal["domain", "group", "image", "split"]
    """What is held out whole. `split` stands for one validation set that was given."""

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for number in np.unique(self.fold[self.fold >= 0]):
            held = self.fold == number
            training = ~np.isin(self.group, self.group[held])  # A group may reach into other domains.
            known = np.unique(self.fine[training])
            # No head can name a class that it has not seen, and one that has seen a single class cannot miss.
            scored = held & np.isin(self.fine, known)
            if len(known) > 1 and scored.any():
                yield training, scored

    @property
    def scored(self) -> np.ndarray:
        """The numbers of the rows that some fold scores, in order."""
        return np.flatnonzero(sum((scored for _, scored in self), np.zeros(len(self.fold), int)))


def make_folds(
    fine: ArrayLike, groups: ArrayLike | None = None, domains: ArrayLike | None = None, seed: int = 0
) -> Folds:
    """Hold out whole domains if that scores most rows. Otherwise deal the groups of each class out in turn.

    Args:
        fine: (N) class numbers.
        groups: (N) names or numbers. A row with an empty name or a negative number is a group of its own.
        domains: (N) names or numbers.
        seed: Decides which groups share a fold.
    """
    fine = np.asarray(fine)
    group = numbered_groups(groups, len(fine))
    domain = np.zeros_like(fine) if domains is None else pd.factorize(np.asarray(domains), sort=True)[0]
    generator = np.random.default_rng(derive(seed, "folds"))
    by_domain = Folds(generator.permutation(domain.max() + 1)[domain] % MOST_FOLDS, group, fine, "domain")
    if 2 * len(by_domain.scored) > len(fine):
        return by_domain
    first = np.unique(group, return_index=True)[1]
    order = np.lexsort((generator.random(len(first)), domain[first], fine[first]))
    return Folds(order.argsort()[group] % MOST_FOLDS, group, fine, "group" if len(first) < len(fine) else "image")


def given_fold(fine: ArrayLike, validation: np.ndarray) -> Folds:
    """The one fold that holds out the rows of the mask `validation` (N)."""
    return Folds(np.where(validation, 0, -1), np.arange(len(validation)), np.asarray(fine), "split")


def numbered_groups(groups: ArrayLike | None, count: int) -> np.ndarray:
    """(N) numbers from 0. A row with an empty name or a negative number is a group of its own."""
    if groups is None:
        return np.arange(count)
    names = pd.Series(np.asarray(groups))
    alone = names < 0 if names.dtype.kind == "i" else names == ""
    numbers = pd.factorize(names.mask(alone))[0]
    return pd.factorize(np.where(numbers < 0, count + np.arange(count), numbers))[0]
