"""How many bursts of each class a site has: the model's counts, corrected by the audit."""

import numpy as np
import pandas as pd

from fgdg.evaluation.audit import RIGHT_PRIOR, Labels
from fgdg.evaluation.sequential import Prior, Tally, bounds


def counts(predicted: np.ndarray, labels: Labels, classes: int, by: np.ndarray | None = None) -> pd.DataFrame:
    """A row for each `subset` and class (`fine`), with the `predicted` count, and its `estimate`, `low` and `high`.

    Each 95% interval holds whenever the audit stops. Other labels only rule out the counts that they contradict,
    so it does not matter how their images were picked. Bursts that the model has learnt from are counted apart, by
    their labels alone: it is right on those, and they would vouch for the others.

    Args:
        predicted: (B), the model's class for each burst, or `UNKNOWN`.
        labels: Of the same bursts.
        classes: How many there are, with those that only the labels have.
        by: (B), such as each burst's camera or week. By default all are in the subset 0.
    """
    subset, names = pd.factorize(np.zeros(len(predicted), int) if by is None else by, sort=True, use_na_sentinel=False)
    parts, part = np.unique(2 * subset + labels.learned, return_inverse=True)
    labels = labels._replace(drawn=labels.drawn & ~labels.learned)
    tally = class_tally(predicted, labels, classes, part)
    low, high = bounds(tally, class_prior(classes))
    estimate = _estimates(predicted, labels, classes, part).clip(tally.least, tally.most).sum(-1)

    def summed(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.unique(parts // 2, return_index=True)[1]).ravel()

    columns = {
        "subset": np.repeat(names, classes),
        "fine": np.tile(np.arange(classes), len(names)),
        "predicted": summed(tally.total[..., 0]),
        "estimate": summed(estimate.clip(low, high)),
        "low": summed(low),
        "high": summed(high),
    }
    return pd.DataFrame(columns)


def class_tally(predicted: np.ndarray, labels: Labels, classes: int, subset: np.ndarray) -> Tally:
    """(subsets, classes, 2): a class's bursts among those that the model gave that class, and among the rest."""
    given = _cells(predicted, classes, subset)
    true = _cells(labels.fine, classes, subset)
    right = predicted == labels.fine
    everything = np.ones(len(predicted), bool)
    shape = subset.max(initial=-1) + 1, classes + 1

    def table(cells: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.bincount(cells[mask], minlength=shape[0] * shape[1]).reshape(shape)

    def in_strata(mask: np.ndarray) -> np.ndarray:
        own = table(given, mask)
        return np.stack([own, own.sum(1, keepdims=True) - own], -1)[:, :classes]

    def of_the_class(mask: np.ndarray) -> np.ndarray:
        return np.stack([table(true, mask & right), table(true, mask & ~right)], -1)[:, :classes]

    known = of_the_class(everything)
    return Tally(
        total=in_strata(everything),
        drawn=in_strata(labels.drawn),
        skipped=in_strata(labels.drawn & ~labels.labelled),
        found=of_the_class(labels.drawn),
        least=known,
        most=known + in_strata(~labels.labelled),
    )


def class_prior(classes: int) -> Prior:
    """For the two strata of `class_tally`. In the second, a class has its part of the model's mistakes."""
    return np.array([RIGHT_PRIOR[0], 0.5]), np.array([RIGHT_PRIOR[1], 2.0 * classes])


def _estimates(predicted: np.ndarray, labels: Labels, classes: int, subset: np.ndarray) -> np.ndarray:
    """(subsets, classes, 2). The bursts that were given a class are shared out as the audited ones among them are.

    One more burst is imagined among those, which behaves as the whole audit does. It decides where none was audited.
    """
    shape = subset.max(initial=-1) + 1, classes + 1
    given = _cells(predicted, classes, subset)
    true = _cells(labels.fine, classes, subset)
    audited = labels.drawn & labels.labelled
    right = audited & (predicted == labels.fine)
    wrong = audited & ~right

    def table(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)

    stands_for = table(given, ~audited) / (table(given, audited) + 1)
    weights = 1 + stands_for.ravel()[given]
    missed = table(true, wrong).sum(0) / (audited.sum() + 1)
    own = table(true, weights * right) + stands_for * (1 - missed.sum())
    rest = table(true, weights * wrong) + stands_for.sum(1, keepdims=True) * missed
    return np.stack([own, rest], -1)[:, :classes]


def _cells(fine: np.ndarray, classes: int, subset: np.ndarray) -> np.ndarray:
    """(B), places in a table (subsets, classes + 1), whose last column is for what has no class."""
    return subset * (classes + 1) + np.where(fine < 0, classes, fine)
