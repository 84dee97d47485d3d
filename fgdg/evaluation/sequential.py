"""Bounds on how many of a pile's items are of some kind, which hold whenever the drawing stops.

Items are drawn at random without replacement. A supposed count is ruled out once the draws are 1/δ times likelier under
a prior than under that count. For the true count that ratio is a martingale, so the chance that it is ever ruled out is
at most δ (Waudby-Smith and Ramdas, NeurIPS 2020). A poor prior makes the bounds wider, but never wrong.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, gammaln

_HALVINGS = 26


class Tally(NamedTuple):
    """What is known of a pile, as whole numbers in arrays of one shape.

    Args:
        total: Its items.
        drawn: Those that were drawn at random.
        skipped: The drawn ones that were not looked at. Each bound takes the worst case for them.
        found: The drawn ones that are of the kind.
        least: All that are known to be of the kind, drawn or not.
        most: All but those that are known not to be.
    """

    total: np.ndarray
    drawn: np.ndarray
    skipped: np.ndarray
    found: np.ndarray
    least: np.ndarray
    most: np.ndarray

    def others(self) -> "Tally":
        """The tally of the items that are not of the kind."""
        found = self.drawn - self.skipped - self.found
        return self._replace(found=found, least=self.total - self.most, most=self.total - self.least)


Prior = tuple[ArrayLike, ArrayLike]
"""The parameters of a beta distribution for the share of the kind. It must not depend on the draws."""


def evidence_against(
    count: ArrayLike, total: ArrayLike, drawn: ArrayLike, found: ArrayLike, prior: Prior
) -> np.ndarray:
    """The log of how much likelier the draws are under the prior than if `count` items are of the kind."""
    others = np.subtract(drawn, found)
    under_prior = betaln(np.add(prior[0], found), np.add(prior[1], others)) - betaln(*prior)
    under_count = _log_ways(count, found) + _log_ways(np.subtract(total, count), others) - _log_ways(total, drawn)
    return under_prior - under_count


def is_at_most(count: np.ndarray, tally: Tally, prior: Prior, risk: float) -> np.ndarray:
    """Whether the draws rule out every count above `count`. They wrongly do so with a chance of `risk` at most."""
    found = tally.found + tally.skipped
    above = np.clip(count + 1, found, tally.total - tally.drawn + found)
    too_few_found = above * tally.drawn > found * tally.total
    ruled_out = evidence_against(above, tally.total, tally.drawn, found, prior) >= -math.log(risk)
    return (count >= tally.most) | (too_few_found & ruled_out & (above <= count + 1) & (count >= tally.least))


def bounds(tally: Tally, prior: Prior, risk: float = 0.05) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most items of the kind, in a pile whose strata lie along the last axis of the arrays."""
    low = tally.total.sum(-1) - _upper_bound(tally.others(), (prior[1], prior[0]), risk)
    high = _upper_bound(tally, prior, risk)
    return low, high


def _upper_bound(tally: Tally, prior: Prior, risk: float) -> np.ndarray:
    """The evidence of the strata adds up, and each further item costs more of it than the last.

    So the highest sum takes, in every stratum, all the items up to one price. That price is found by bisection.
    """
    found = tally.found + tally.skipped
    least = np.maximum(tally.least, found)

    def counts_at(log_price: np.ndarray) -> np.ndarray:
        counts = _count_at_price(np.exp(log_price)[..., None], tally.total, tally.drawn, found)
        return np.clip(counts, least, tally.most)

    cheap = np.full(tally.total.shape[:-1], -20.0)
    dear = np.full(tally.total.shape[:-1], 4.0)
    for _ in range(_HALVINGS):
        middle = (cheap + dear) / 2
        evidence = evidence_against(counts_at(middle), tally.total, tally.drawn, found, prior).sum(-1)
        possible = evidence < -math.log(risk)
        cheap = np.where(possible, middle, cheap)
        dear = np.where(possible, dear, middle)
    return np.maximum(counts_at(cheap).sum(-1), counts_at(dear).sum(-1) - 1).astype(int)


def _count_at_price(price: np.ndarray, total: np.ndarray, drawn: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The last count x whose step from x − 1 adds at most `price` to the evidence.

    With k found, m others and N = total + 1, that step adds log((x − k)(N − x) / (x (N − m − x))): a quadratic in x.
    """
    square = np.expm1(price)
    linear = drawn - square * (total + 1 - drawn + found)
    root = (np.sqrt(linear**2 + 4 * square * found * (total + 1)) - linear) / (2 * square)
    return np.floor(root)


def _log_ways(items: ArrayLike, taken: ArrayLike) -> np.ndarray:
    """The log of the number of ways to take that many of the items in order."""
    return gammaln(np.add(items, 1)) - gammaln(np.subtract(items, taken) + 1)
