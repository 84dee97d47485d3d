"""The plan of a run that goes on: its stored split, over data that may have moved or lost a few images."""

import json
import logging
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from torch import Tensor

from fgdg.data.index import Index
from fgdg.data.plan import IDENTITY, Plan
from fgdg.data.relocation import relocated, shared_ending
from fgdg.data.splits import DIGESTED, split_record
from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.split import Split
from fgdg.images.rendering import Rendering

log = logging.getLogger(__name__)


def resumed_plan(plan: Plan, index: Index, state: Mapping[str, Any]) -> Plan:
    """`plan`, with the source rows, the split and the rendering that the run began with.

    An image that has been lost since keeps its row, so that the epochs keep their length and their order. The loader
    passes over it, as it would have in a run that was never stopped.
    """
    task = replace(plan.task, rendering=state.get("rendering", {}))
    plan = replace(plan, task=task, settings=replace(plan.settings, rendering=Rendering.stored(task.rendering)))
    stored = Split.from_dict(state["split"])
    if stored.digest == plan.split.digest:
        return plan
    if not state.get("has_frames"):  # A run of format 1 passed over its videos.
        is_frame = plan.rows["box"].str.contains("frame") & plan.rows.index.isin(plan.source_rows.index)
        plan = replace(plan, rows=plan.rows[~is_frame].reset_index(drop=True))
    now = plan.source_rows
    before = stored_rows(state["rows"], now) if "rows" in state else _rebuilt(stored, plan, index)
    if before is None or len(now.merge(before, on=IDENTITY)) < len(now):
        raise _changed()
    rows = before.merge(now.drop(columns="split"), how="left", on=IDENTITY, indicator=True)
    if len(lost := rows["path"][rows["_merge"] == "left_only"]):
        if plan.settings.unreadable != "skip":
            raise _changed(
                f"{len(lost)} are gone: {listing(lost, 3)}",
                f"restore them, or go on without them with {setting('data.unreadable', 'skip')}",
            )
        log.warning("going on without %d images that are gone or unreadable: %s", len(lost), listing(lost, 3))
    rows = pd.concat([rows[now.columns].fillna(""), plan.rows.drop(now.index)])
    counted = index.table["domain"][index.table["path"].isin(lost)].value_counts().to_dict()
    unreadable = {name: count - counted.get(name, 0) for name, count in plan.skipped.get("unreadable", {}).items()}
    skipped = plan.skipped | {"unreadable": {name: count for name, count in unreadable.items() if count}}
    skipped = {reason: counts for reason, counts in skipped.items() if counts}  # The loader counts the lost ones.
    return replace(plan, rows=rows.sort_values(["domain", "path", "box"], ignore_index=True), skipped=skipped)


def stored_rows(packed: Tensor, now: pd.DataFrame) -> pd.DataFrame:
    """The source rows in a checkpoint, with their paths as the rows `now` have them."""
    rows = pd.DataFrame(json.loads(zlib.decompress(packed.cpu().numpy().tobytes())), dtype=str)
    return rows.assign(path=relocated(rows["path"].tolist(), now["path"].tolist()))


def _rebuilt(stored: Split, plan: Plan, index: Index) -> pd.DataFrame | None:
    """The rows of a checkpoint that holds only its validation paths, if the data can be made to give its digest."""
    usable = plan.source_rows
    listed = index.table[index.table["domain"].isin(usable["domain"].unique()) & (index.table["label"] != "")]
    for rows in (usable, listed):
        val = relocated(stored.val, rows["path"].tolist())
        split = rows["split"].where(rows["split"] == "test", "train").mask(rows["path"].isin(val), "val")
        rows = rows.assign(split=split)[[*IDENTITY, "split"]]
        as_then = rows.assign(path=_moved_back(rows["path"], val, stored.val))
        if split_record(as_then[list(DIGESTED)], stored.seed).digest == stored.digest:
            return rows
    return None


def _moved_back(paths: pd.Series, now: list[str], then: list[str]) -> pd.Series:
    """Undo, on all paths, each change of beginning that turned one of `then` into its counterpart in `now`."""
    moves = set()
    for new, old in zip(now, then, strict=True):
        if new != old:
            shared = shared_ending(new, old)
            moves.add((new[: len(new) - shared], old[: len(old) - shared]))
    back = paths.copy()
    for after, before in sorted(moves):
        inside = paths.str.startswith(after)
        back[inside] = before + paths[inside].str[len(after) :]
    return back


def _changed(*details: str) -> FgdgError:
    return FgdgError(
        "the source images, their labels or their split have changed since the checkpoint was saved",
        *details,
        f"resume on the same data, or start a new run from its weights with {setting('init_from')}",
    )
