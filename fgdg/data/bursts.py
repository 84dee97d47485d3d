"""Observations and bursts in a data set: its videos' frames, its detections, and the images that would leak."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from fgdg.data.index import Index
from fgdg.data.splits import joined_groups
from fgdg.errors import FgdgError, setting
from fgdg.evaluation.bursts import Bursts, describe_bursts, find_bursts
from fgdg.formats.learnt import DIGEST_LENGTH
from fgdg.images.detections import Detections
from fgdg.images.inputs import Region, part_as_text
from fgdg.images.observations import divide, identify
from fgdg.images.pictures import contents, headers
from fgdg.images.walking import is_video

log = logging.getLogger(__name__)

APART = "apart"
"""The split of an image that would be scored, had the model not been trained on its burst."""


def divided(index: Index, detections: Detections | None) -> Index:
    """The index with a row for each sampled frame of a video and each animal's box. A row with a box keeps it."""
    table = index.table
    whole = table[(table["box"] == "") & (detections is not None or table["path"].map(is_video).astype(bool))]
    if whole.empty:
        return index
    files = index.inputs(whole)
    parts = divide(files, headers(files, contents(files)), detections)
    rows = whole.loc[whole.index.repeat([len(own) for own in parts])]
    found = [part for own in parts for part in own]
    rows = rows.assign(box=[part_as_text(part.input) if isinstance(part.input, Region) else "" for part in found])
    kinds = np.array([part.kind if part.input is None else "" for part in found])
    if (kinds != "").all() and len(whole) == len(table):
        raise FgdgError("the detector found no animal in any image", f"lower {setting('data.min_detection')}")
    without = {str(kind): rows["domain"][kinds == kind].value_counts().to_dict() for kind in set(kinds) - {""}}
    rows = rows[kinds == ""].drop_duplicates(["domain", "path", "box"])
    return replace(
        index, table=pd.concat([table.drop(whole.index), rows]), without_animal=dict(sorted(without.items()))
    )


def with_bursts(index: Index, rows: pd.DataFrame, bursts: Bursts, announce: bool = True) -> pd.DataFrame:
    """The rows with a `digest` of each file, and under `found` a name for each burst of several rows.

    A test image that shares a burst with one that trains or validates gets the split `APART`. The bursts of those
    others are found without the test images, which must not sway the split.
    """
    # Class folders say nothing of the camera, and a burst may be spread over train and val.
    table = identify(index.inputs(rows), (rows["domain"] + "/" + rows["label"]).tolist())
    tested = (rows["split"] == "test").to_numpy()
    burst = find_bursts(table, bursts)
    leaks = tested & np.isin(burst, burst[~tested]) & (bursts != "off")
    if announce:
        line = describe_bursts(table.assign(path=rows["path"].to_numpy(), burst=burst))
        log.info("%s; %s overrules this", line, setting("data.bursts"))
    if tested.any() and not tested.all():
        burst[~tested] = len(rows) + find_bursts(table[~tested], bursts)
    numbers = pd.Series(burst, rows.index)
    names = "burst of " + rows["path"].groupby(numbers).transform("first")
    return rows.assign(
        split=rows["split"].mask(leaks, APART),
        digest=[content[:DIGEST_LENGTH] for content in table["content"]],
        found=names.where(numbers.duplicated(keep=False), ""),
    )


def with_copies(index: Index, rows: pd.DataFrame, compared: pd.Series, digests: bool) -> pd.DataFrame:
    """As `with_bursts`, under a published protocol: no image is left out, and a burst is a file and its copies."""
    found = pd.Series(index.copies(rows["path"][compared].tolist()), rows.index[compared], dtype=str)
    digest = [content[:DIGEST_LENGTH] for content in contents(index.inputs(rows))] if digests else ""
    return rows.assign(digest=digest, found=found.reindex(rows.index, fill_value=""))


def joined(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with `burst` in place of `found`: a name for all that must stay together, with the data's own groups."""
    return rows.assign(burst=joined_groups(rows["group"], rows["found"])).drop(columns="found")


def learnt_rows(rows: pd.DataFrame, learnt: Collection[str]) -> pd.Series:
    """A mask of the rows whose `burst` holds a file with one of those digests."""
    known = rows["digest"].isin(learnt)
    return known | rows["burst"].isin(set(rows["burst"][known]) - {""})
