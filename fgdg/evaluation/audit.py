"""What people's labels say of a model's accuracy at a site. Every array has one row for each burst."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fgdg.evaluation.sequential import Tally, bounds

UNLABELLED = -1
UNKNOWN = -2
"""The label of an image that shows none of the classes."""

RIGHT_PRIOR = (2.0, 1.0)
"""For the share of a model's labels that are right. It leans to the high side, where intervals matter most."""


class Labels(NamedTuple):
    """What people have said of a site's bursts.

    Args:
        fine: (B), a class number, `UNKNOWN` or `UNLABELLED`. The model need not have the class.
        drawn: (B), whether the burst is in the audit: the first part of a random order, however its label was given.
            One without a label was skipped.
        learned: (B), whether the model was taught with it.
    """

    fine: np.ndarray
    drawn: np.ndarray
    learned: np.ndarray

    @classmethod
    def none(cls, bursts: int) -> Self:
        """Those of a site where nothing is labelled."""
        return cls(np.full(bursts, UNLABELLED), np.zeros(bursts, bool), np.zeros(bursts, bool))

    @property
    def labelled(self) -> np.ndarray:
        """(B)"""
        return self.fine != UNLABELLED

    @property
    def measuring(self) -> np.ndarray:
        """(B), the bursts whose labels are a fair test of the model."""
        return self.drawn & self.labelled & ~self.learned

    def take(self, rows: np.ndarray) -> "Labels":
        """Those of some bursts. The audit is a random sample of any part that was picked without regard to it."""
        return Labels(self.fine[rows], self.drawn[rows], self.learned[rows])

    def tally(self, kind: np.ndarray, parts: np.ndarray, count: int) -> Tally:
        """The bursts of a kind in each of `count` parts. `parts` (B) numbers them, and `kind` (B) is a mask."""

        def in_each(mask: np.ndarray) -> np.ndarray:
            return np.bincount(parts[mask], minlength=count)

        total = np.bincount(parts, minlength=count)
        labelled = self.labelled
        return Tally(
            total=total,
            drawn=in_each(self.drawn),
            skipped=in_each(self.drawn & ~labelled),
            found=in_each(self.drawn & labelled & kind),
            least=in_each(labelled & kind),
            most=total - in_each(labelled & ~kind),
        )


class Accuracy(NamedTuple):
    """From 0 to 1. `basis` is `no labels` or `audit`."""

    estimate: float
    low: float
    high: float
    basis: str


def audited_accuracy(predicted: np.ndarray, labels: Labels) -> Accuracy | None:
    """The accuracy on the bursts that the model was not taught with, or None if no label measures it.

    The 95% interval holds whenever the audit stops.
    """
    if not labels.measuring.any():
        return None
    right = (predicted == labels.fine)[~labels.learned]
    tally = labels.take(~labels.learned).tally(right, np.zeros(len(right), int), 1)
    low, high = (int(count) / len(right) for count in bounds(tally, RIGHT_PRIOR))
    estimate = float(tally.found[0] / (tally.drawn[0] - tally.skipped[0]))
    return Accuracy(min(max(estimate, low), high), low, high, "audit")


def class_accuracy(predicted: np.ndarray, labels: Labels) -> pd.DataFrame:
    """For each class in the audit: its `audited` bursts, and the `estimate`, `low` and `high` of their accuracy."""
    measuring = labels.measuring & (labels.fine != UNKNOWN)
    classes, parts, audited = np.unique(labels.fine[measuring], return_inverse=True, return_counts=True)
    right = np.bincount(parts[(predicted == labels.fine)[measuring]], minlength=len(classes))
    # A class's size is not known. The most that it can be gives the widest interval.
    unseen = int((~labels.measuring & ~labels.learned).sum())
    tally = Tally(audited + unseen, audited, np.zeros_like(right), right, right, right + unseen)
    low, high = bounds(Tally(*(values[:, None] for values in tally)), RIGHT_PRIOR)
    columns = {"audited": audited, "estimate": right / audited, "low": low / tally.total, "high": high / tally.total}
    return pd.DataFrame(columns, pd.Index(classes, name="fine"))


def mistakes(predicted: np.ndarray, labels: Labels) -> pd.DataFrame:
    """How many `bursts` of the audit show the class `fine` and were taken for `predicted`, the commonest first."""
    wrong = labels.measuring & (predicted != labels.fine)
    pairs = pd.DataFrame({"fine": labels.fine[wrong], "predicted": predicted[wrong]})
    table = pairs.groupby(["fine", "predicted"]).size().reset_index(name="bursts")
    return table.sort_values("bursts", ascending=False, kind="stable", ignore_index=True)
