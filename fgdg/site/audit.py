"""Which bursts a site's audit draws, and how far people have got with them.

Each burst has a place from 0 to 1 that comes from the digest of its image, and the audit takes them in that order. So
it needs no seed and no record, any first part of it is a fair sample, and labels from another pile are no part of it.
Images that are added later fall between the others, where they are gaps until someone labels them.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from fgdg.model.pile import Pile
from fgdg.site.matching import Images
from fgdg.site.store import Sample

_LEAST_ANSWERED = 0.8
"""The share of an audit that has labels. It ends where the gaps become more."""
_CHANCE = 1e-3


def places_of(contents: Iterable[str]) -> np.ndarray:
    """The place of each file. Other digits choose the frame of a burst, or long bursts would lead."""
    return np.array([int(content[16:28], 16) / 16**12 for content in contents])


def audit_order(pile: Pile, images: Images, samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """The bursts (B) in the audit's order, and the output (B) that is shown of each burst.

    A sample that was drawn elsewhere comes first among the bursts of its own pile, as if its digests had put it there.
    It does so among the bursts of each length, since a draw of frames hits long bursts more often than short ones.
    """
    contents = pile.outputs.rows["content"]
    shown = pile.shown.copy()
    places = places_of(contents.iloc[shown])
    output_of = dict(zip(pile.rows.tolist(), range(len(pile.rows)), strict=True)) if samples else {}
    for sample in samples:
        drawn = [output_of[row] for key in sample.drawn for row in images.rows_of(key) if row in output_of]
        first_of_burst = np.sort(np.unique(pile.burst[drawn], return_index=True)[1])
        outputs = np.array(drawn, int)[first_of_burst]
        shown[pile.burst[outputs]] = outputs
        turn = len(outputs) + places
        turn[pile.burst[outputs]] = np.arange(len(outputs))
        were_there = pile.outputs.rows[contents.isin(sample.pile)]
        lengths = were_there.groupby("burst")["content"].agg(["size", "nunique"])
        for _, alike in lengths.groupby(["size", "nunique"]):
            bursts = alike.index.to_numpy()
            places[bursts[np.argsort(turn[bursts])]] = np.sort(places[bursts])
    return np.argsort(places, kind="stable"), shown


def audit_length(labelled: np.ndarray, at_random: np.ndarray) -> int:
    """How many of the first bursts make the audit. Both masks are in the audit's order.

    Args:
        labelled: Those that have a label, however it was given.
        at_random: Those that were labelled for the audit.
    """
    if labelled.all():
        return len(labelled)
    answered = labelled.cumsum() >= _LEAST_ANSWERED * np.arange(1, len(labelled) + 1)
    ends = np.flatnonzero(at_random & answered)
    length = int(ends[-1]) + 1 if len(ends) else 0
    # If most of its labels lie among wide gaps, they are of another pile, and the first few are in a row by luck.
    return length if at_random[:length].sum() >= at_random[length:].sum() else 0


def is_spread(drawn: np.ndarray) -> bool:
    """Whether a sample could be a random one of the whole pile. `drawn` marks it among the files, in their order.

    One of another camera, or of the first weeks, leaves out too long a run of files for chance.
    """
    runs = np.diff([-1, *np.flatnonzero(drawn), len(drawn)]) - 1
    return bool(len(runs) * (1 - runs.max() / max(1, len(drawn))) ** drawn.sum() >= _CHANCE)


def is_own_draw(contents: Sequence[str]) -> bool:
    """Whether a table's images are a copy of some audit.csv: their places lie too early, or too orderly, for chance."""
    places = places_of(dict.fromkeys(contents))
    if not len(places):
        return False
    in_order = (np.diff(places) > 0).all() and (1 / np.arange(1, len(places) + 1)).prod() < _CHANCE
    return bool(in_order or places.max() ** len(places) < _CHANCE)
