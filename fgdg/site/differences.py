"""How a site's images differ from the sources, and from each other over time, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from fgdg.evaluation.outputs import random_rows
from fgdg.images.appearance import MEASURES, MOST_IMAGES, appearance
from fgdg.site.site import Site


class _Words(NamedTuple):
    """For less and more of a measure, and the least change of its mean that a person would notice."""

    less: str
    more: str
    noticeable: float


_WORDS = {
    "brightness": _Words("darker", "brighter", 0.04),
    "saturation": _Words("greyer", "more colourful", 0.04),
    "sharpness": _Words("blurrier", "sharper", 0.03),
    "contrast": _Words("lower in contrast", "higher in contrast", 0.06),
    "warmth": _Words("bluer", "redder or yellower", 0.02),
    "greenness": _Words("pinker or more purple", "greener", 0.015),
}
_CASTS = ("warmth", "greenness")
_CHANCE = 1e-3
_LEAST_LEAD = 0.65
"""In how many of all pairs, of an image from each side, a difference must show."""
_FEWEST = 10
"""Images on each side."""


class Difference(NamedTuple):
    """Such as `darker`, and the share of the images that are darker than the median of the others."""

    words: str
    share: float


class Differences(NamedTuple):
    """What sets a site apart, the clearest first.

    Args:
        from_sources: None if the checkpoint does not say how its sources look, or the images are too few.
        over_time: Of the last third of the images from the first. None if too few have a time.
        periods: The first and last day of those two thirds.
    """

    from_sources: list[Difference] | None
    over_time: list[Difference] | None = None
    periods: tuple[str, ...] = ()


def find_differences(site: Site) -> Differences:
    """From a fixed sample of the bursts."""
    model = site.given.model
    shown = site.pile.shown
    sample = site.observations.iloc[site.pile.rows[shown[random_rows(len(shown), MOST_IMAGES).numpy()]]]
    measures = pd.DataFrame(appearance(sample["input"].tolist(), model.task).numpy(), sample.index, MEASURES).dropna()
    sources = None if model.reference is None else model.reference.appearance
    from_sources = None if sources is None else compare(measures, pd.DataFrame(sources.numpy(), None, MEASURES))

    times = sample["time"][measures.index].dropna().sort_values()
    third = len(times) // 3
    if third < _FEWEST or times.iloc[-1] - times.iloc[0] < pd.Timedelta(days=2):
        return Differences(from_sources)
    early = times.iloc[:third]
    late = times.iloc[-third:]
    periods = tuple(f"{part.iloc[0]:%Y-%m-%d} to {part.iloc[-1]:%Y-%m-%d}" for part in (early, late))
    return Differences(from_sources, compare(measures.loc[late.index], measures.loc[early.index]), periods)


def compare(own: pd.DataFrame, others: pd.DataFrame) -> list[Difference] | None:
    """The differences that are both beyond chance and noticeable. Each table has a column for each of `MEASURES`."""
    others = others.dropna()
    if min(len(own), len(others)) < _FEWEST:
        return None
    found = dict(_differing(own, others))
    if "saturation" in found and found["saturation"].words == _WORDS["saturation"].less:
        # Grey images have lost the others' colour, and have not gained its opposite.
        faded = [cast for cast in _CASTS if abs(own[cast].mean()) < abs(others[cast].mean())]
        found = {measure: difference for measure, difference in found.items() if measure not in faded}
    return sorted(found.values(), key=lambda difference: -difference.share)


def _differing(own: pd.DataFrame, others: pd.DataFrame) -> Iterator[tuple[str, Difference]]:
    from scipy.stats import mannwhitneyu

    for measure, words in _WORDS.items():
        test = mannwhitneyu(own[measure], others[measure])
        higher = test.statistic / (len(own) * len(others))
        sign = 1 if higher > 0.5 else -1
        change = sign * (own[measure].mean() - others[measure].mean())
        if test.pvalue < _CHANCE and max(higher, 1 - higher) >= _LEAST_LEAD and change >= words.noticeable:
            share = (sign * (own[measure] - others[measure].median()) > 0).mean()
            yield measure, Difference(words.more if sign > 0 else words.less, float(share))
