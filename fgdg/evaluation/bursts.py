"""Bursts: the observations that must not be split, and how they inform each other's answer."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch.nn.functional import normalize

from fgdg.errors import require
from fgdg.evaluation.alignment import likeness
from fgdg.evaluation.near_copies import LONGEST, near_copies
from fgdg.evaluation.outputs import Outputs, row_blocks
from fgdg.images.pictures import thumbnails

Bursts = Literal["auto", "off"] | bool | float
"""How bursts are found. A number is the longest pause in one, in seconds. YAML reads `off` as false."""

_MOMENT = 5
"""Seconds within which a camera's frames belong together, whatever they show."""
_VISIT = 60
"""Seconds within which they do if they show the same scene."""
_SAME_SCENE = 0.7
"""The correlation of two thumbnails from which they do."""
_CONVINCED = 0.9
"""The probability from which a frame is not talked out of its class by one that is as sure of another."""
_REACH = 32
"""How many rows before and after it inform a row of a long burst."""


def check_bursts(bursts: Any, name: str = "bursts") -> Literal["auto", "off"] | float:
    """The setting as `auto`, `off` or a number of seconds."""
    if isinstance(bursts, bool):
        return "auto" if bursts else "off"
    is_gap = isinstance(bursts, int | float) and 0 <= bursts < math.inf
    require(is_gap or bursts in ("auto", "off"), name, bursts, "auto, off, or the longest pause in a burst in seconds")
    return bursts


def find_bursts(table: pd.DataFrame, bursts: Bursts = "auto", groups: ArrayLike | None = None) -> np.ndarray:
    """The burst of each observation (N), numbered from 0 in the order of their first rows.

    Args:
        table: What `observe` or `identify` gives.
        bursts: With `off`, only what comes from one file, or from its exact copies, stays together.
        groups: (N) names of what is known to belong together. An empty one says nothing.
    """
    bursts = check_bursts(bursts)
    links = [_alike(table["content"])]
    if groups is not None:
        names = pd.Series(np.asarray(groups, object))
        links.append(_alike(names.mask(names == "")))
    if bursts != "off" and len(table):
        first = np.flatnonzero(~table["picture"].duplicated())
        frames = table.iloc[first].reset_index(drop=True)
        pixels = thumbnails(frames["input"].tolist(), frames["content"].tolist())
        seconds = (frames["time"] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        camera = pd.factorize(frames["camera"])[0]
        seconds = np.where(_stopped_clock(camera, seconds), np.nan, seconds)
        timed = _close_in_time(camera, seconds, pixels, bursts)
        links.append(first[timed])
        pause = _VISIT if bursts == "auto" else bursts
        links.append(first[near_copies(pixels, seconds, pause, _components(timed, len(first)))])
    return _components(np.concatenate(links), len(table))


def describe_bursts(table: pd.DataFrame) -> str:
    """The line that says what was found, for a table of observations with the column `burst`."""
    in_video = table["frame"].notna()
    stills = table[~in_video]
    files = stills.drop_duplicates(["path", "content"] if "path" in table else "content")
    distinct = files.drop_duplicates("content")
    together = distinct[distinct.duplicated("burst")]
    timed = distinct.dropna(subset="time").duplicated(["burst", "camera"]).sum()
    videos = table[in_video].drop_duplicates("path" if "path" in table else "content")
    found = _counts({"image": len(files), "video": len(videos)}, " and ")
    reasons = {
        "exact copies": len(files) - len(distinct),
        "close in time": timed,
        "near-copies or grouped": len(together) - timed,
    }
    why = ", ".join(f"{reason}: {count:,}" for reason, count in reasons.items() if count)
    line = f"{found} in {_counts({'burst': table['burst'].nunique()})}" + (f" ({why})" if why else "")
    kinds = table["kind"].value_counts() if "kind" in table else {}
    without = ", ".join(f"{kind}: {kinds[kind]:,}" for kind in ("empty", "person", "vehicle") if kind in kinds)
    return f"{line}; without an animal, {without}" if without else line


def informed(outputs: Outputs, temperature: float = 1) -> Outputs:
    """The outputs with each row's features, and so its logits, averaged over the frames of its burst.

    Frames of one moment err together, so their logits are averaged and not added. Of a frame with several boxes only
    the one counts that is most like the row's, and that has no better match in the row's own frame. Copies count once.
    Two frames that are each convinced of another class are taken to show two things.

    Args:
        outputs: Its rows have the columns `key`, `picture` and `burst`.
        temperature: What calibrates the logits.
    """
    key = pd.factorize(outputs.rows["key"])[0]
    distinct = np.unique(key, return_index=True)[1]
    pairs = _frames_of_one_thing(outputs, distinct)
    if pairs.empty:
        return outputs
    surest = torch.cat([(logits / temperature).softmax(1).amax(1) for _, logits in outputs.blocks()])
    claim = np.where(surest.numpy() >= _CONVINCED, outputs.predicted.numpy(), -1)
    own, other = pairs["own"].to_numpy(), pairs["other"].to_numpy()
    agree = (claim[own] == claim[other]) | (claim[own] < 0) | (claim[other] < 0)
    own = np.concatenate([own[agree], distinct])
    other = np.concatenate([other[agree], distinct])
    shares = (1 / np.bincount(own)[own]).astype(np.float32)
    means = coo_array((shares, (own, other)), shape=(len(outputs), len(outputs))).tocsr()[distinct[key]]
    return replace(outputs, features=torch.from_numpy(means @ outputs.features.numpy()))


def _frames_of_one_thing(outputs: Outputs, rows: np.ndarray) -> pd.DataFrame:
    """The pairs, `own` and `other`, of those rows that are each other's best match in two frames of a burst."""
    burst = outputs.rows["burst"].to_numpy()
    picture = pd.factorize(outputs.rows["picture"])[0]
    order = rows[np.lexsort((picture[rows], burst[rows]))]
    found = []
    for step in range(1, _REACH + 1):
        first, second = order[:-step], order[step:]
        chosen = (burst[first] == burst[second]) & (picture[first] != picture[second])
        found.append(np.stack([first[chosen], second[chosen]], 1))
    first, second = np.concatenate(found).T
    boxes = np.bincount(picture[rows])
    contested = np.flatnonzero(boxes[picture[first]] * boxes[picture[second]] > 1)
    similarity = np.ones(len(first))
    for block in row_blocks(len(contested), outputs.features.shape[1]):
        own, other = (normalize(outputs.features[side[contested[block]]]) for side in (first, second))
        similarity[contested[block]] = (own * other).sum(1).numpy()
    pairs = pd.DataFrame({"own": first, "other": second, "own_frame": picture[first], "other_frame": picture[second]})
    pairs = pairs.iloc[np.argsort(-similarity, kind="stable")]
    pairs = pairs[~pairs.duplicated(["own", "other_frame"]) & ~pairs.duplicated(["other", "own_frame"])]
    return pd.concat([pairs, pairs.rename(columns={"own": "other", "other": "own"})])


def _stopped_clock(camera: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """(N): the frames that share their very second with more than a burst holds."""
    frames = pd.DataFrame({"camera": camera, "seconds": seconds})
    return (frames.groupby(["camera", "seconds"])["camera"].transform("size") > LONGEST).to_numpy()


def _close_in_time(camera: np.ndarray, seconds: np.ndarray, pixels: np.ndarray, bursts: str | float) -> np.ndarray:
    """Pairs (P, 2) of a camera's consecutive frames."""
    timed = np.flatnonzero(~np.isnan(seconds))
    order = timed[np.lexsort((seconds[timed], camera[timed]))]
    pairs = np.stack([order[:-1], order[1:]], 1)
    pause = np.where(np.diff(camera[order]) == 0, np.diff(seconds[order]), np.inf)
    if not isinstance(bursts, str):
        return pairs[pause <= bursts]
    linked = pause <= _MOMENT
    doubtful = ~linked & (pause <= _VISIT)
    linked[doubtful] = likeness(pixels, pairs[doubtful]) >= _SAME_SCENE
    # A long run is one visit if the camera has many others. If not, it is a time lapse, or a person at work.
    longest = np.maximum(LONGEST, np.bincount(camera[order])[camera[order]] // 10)[1:]
    for shorter in (_MOMENT, 1, -1):
        run = np.cumsum(~linked)
        frames = np.bincount(run, linked)[run] + 1
        linked &= (frames <= longest) | (pause <= shorter)
    return pairs[linked]


def _alike(names: pd.Series) -> np.ndarray:
    """Pairs (P, 2) that tie each row to the first of its name."""
    number = pd.factorize(names)[0]
    named = np.flatnonzero(number >= 0)
    first = named[np.unique(number[named], return_index=True)[1]]
    return np.stack([named, first[number[named]]], 1)


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return pd.factorize(connected_components(graph, directed=False)[1])[0]


def _counts(counts: dict[str, int], between: str = "") -> str:
    return between.join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items() if count)
