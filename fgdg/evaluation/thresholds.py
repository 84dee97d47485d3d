"""The probability above which answers are proven, with 90% confidence, to keep to an error rate."""

import math

import numpy as np

from fgdg.evaluation.audit import Labels
from fgdg.evaluation.sequential import Tally, is_at_most

_RISK = 0.1
_STEPS = 20
"""How many thresholds are tried. Each lets in an equal share of the answers."""
_ENDLESS = 10**7


def least_probability(
    probability: np.ndarray, wrong: np.ndarray, labels: Labels, max_error: float, endless: bool = False
) -> float:
    """The lowest threshold at which at most `max_error` of the unlabelled answers are wrong, or infinity.

    Each threshold's bound holds whenever the audit stops. So does the choice among them at any set size of the audit,
    since only a stretch of too few errors from the top down can pass, wherever it ends.

    Args:
        probability: (B), of each burst's answer.
        wrong: (B), whether its label contradicts it.
        labels: Of the same bursts.
        max_error: From 0 to 1.
        endless: The bursts are a sample of an endless supply, and the promise is about the rest of that.
    """
    if not labels.drawn.any():
        return math.inf
    thresholds = np.unique(np.quantile(probability, np.arange(_STEPS) / _STEPS, method="lower"))
    steps = labels.tally(wrong, np.searchsorted(thresholds, probability, "right") - 1, len(thresholds))
    above = Tally(*(values[::-1].cumsum()[::-1] for values in steps))
    if endless:
        above = above._replace(total=above.total + _ENDLESS, most=above.most + _ENDLESS)
    proven = _keeps_to(max_error, above)
    return float(thresholds[proven][0]) if proven.any() else math.inf


def labels_needed(wrong: np.ndarray, labels: Labels, max_error: float) -> int | None:
    """How many more of these answers must be audited to prove them all, if errors come at the rate seen so far.

    It is None if that rate is too high. With too few answers to prove anything, it is all that are left.
    """
    now = labels.tally(wrong, np.zeros(len(wrong), int), 1)
    seen = now.drawn - now.skipped
    # The first few labels say little, so the rate starts from a quarter of the allowed one.
    rate = (now.found[0] + 1 / 4) / (seen[0] + 1 / max_error)
    if rate > max_error:
        return None
    more = np.arange(1, now.most[0] - now.least[0] + 1)
    found = np.round(rate * more).astype(int)
    skipped = np.maximum(now.skipped - more, 0)  # Those are asked for first.
    drawn = seen + more + skipped
    later = Tally(now.total, drawn, skipped, now.found + found, now.least + found, now.most - more + found)
    proven = _keeps_to(max_error, later)
    return int(more[proven][0]) if proven.any() else len(more)


def _keeps_to(max_error: float, errors: Tally) -> np.ndarray:
    """Labelled bursts get no answer, so the errors that were not found must be few among the others."""
    unlabelled = errors.most - errors.least
    allowed = errors.least + np.floor(max_error * unlabelled + 1e-9).astype(int)
    return (unlabelled > 0) & is_at_most(allowed, errors, _prior(max_error), _RISK)


def _prior(max_error: float) -> tuple[float, float]:
    """Around a quarter of the allowed rate. Answers that are much worse take too many labels to prove anyway."""
    return 2.0, 8 / max_error
