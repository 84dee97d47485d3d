"""From the rows of a table, and from the store's keys, to the observations of a pile."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fgdg.errors import FgdgError
from fgdg.formats.names import from_printable
from fgdg.images.listed_paths import files_of, is_full
from fgdg.images.pictures import contents
from fgdg.site.store import Key


def part_of(box: Any, frame: Any) -> str:
    """The `part` of a key."""
    box = "" if pd.isna(box) else box
    return box if pd.isna(frame) or frame == "" else f"{box}@{frame}"


def row_name(path: str, part: str) -> str:
    """What a row's image goes by in a table, whatever a spreadsheet or another system did to its path."""
    path = path.encode(errors="backslashreplace").decode().replace("\\", "/").strip()
    return f"{unicodedata.normalize('NFC', path).removeprefix('./')}\n{part}"


class Images:
    """The observations that `observe` gives, by their keys."""

    def __init__(self, observations: pd.DataFrame) -> None:
        self.observations = observations
        self.contents = observations["content"].tolist()
        self.parts = list(map(part_of, observations["box"].tolist(), observations["frame"].tolist()))
        self.rows: dict[str, list[int]] = defaultdict(list)
        for row, content in enumerate(self.contents):
            self.rows[content].append(row)

    def key_of(self, row: int) -> Key:
        """What an observation's label is stored under."""
        return Key(self.contents[row], self.parts[row])

    def with_animals(self) -> list[str]:
        """The contents of the files that have something for a model to look at, in their order."""
        return self.observations["content"][self.observations["input"].notna()].unique().tolist()

    def rows_of(self, key: Key) -> list[int]:
        """The observations that a label is of: its copies, or what has taken its place with or without detections.

        A whole frame's label is that of its only box. It does not say which of several boxes it means.
        """
        rows = self.rows.get(key.content, [])
        same = [row for row in rows if self.parts[row] == key.part]
        if same or not rows:
            return same
        box, _, frame = key.part.partition("@")
        parts = {row: self.parts[row].partition("@")[::2] for row in rows}
        parts = {row: part for row, part in parts.items() if frame in ("", part[1])}
        if box:
            return [row for row, (own_box, _) in parts.items() if not own_box]
        frames = {own_frame for _, own_frame in parts.values()}
        return list(parts) if len(set(parts.values())) == len(frames) else []


class Reading(NamedTuple):
    """What a table's paths stand for if they start from `base`. Paths that lead to no file are left out."""

    base: Path
    files: dict[str, str]
    contents: dict[str, str]


def read_paths(rows: pd.DataFrame, table: Path | None, images: Images) -> Reading:
    """The images of a table's rows. All its paths start from one folder: the current one, its own, or the one above.

    Args:
        rows: With the columns `path`, `label` and `where`, by their numbers. Only those with a label need a file.
        table: Its file, if it has one.
        images: The pile. It decides between folders that have files of the same names.
    """
    named = images.observations["path"].str.startswith("<image ")
    in_memory = dict(zip(images.observations["path"][named], images.observations["content"][named], strict=True))
    paths = rows["path"][~rows["path"].isin(in_memory) & (rows["path"] != "")].drop_duplicates()
    bases = [Path()]
    if table is not None and not all(map(is_full, paths)):
        bases += [table.parent, table.resolve().parent.parent]  # `assess` mostly writes below the current folder.
    distinct = {base.resolve(): base for base in reversed(bases)}
    readings = [_reading(paths, base, table) for base in reversed(distinct.values())]

    def fit(reading: Reading) -> tuple[int, int]:
        return sum(content in images.rows for content in reading.contents.values()), len(reading.contents)

    best = max(readings, key=fit)
    for other in readings:
        if fit(other) == fit(best) and other.contents != best.contents and len(best.contents) == len(paths):
            path = next(path for path in paths if other.contents[path] != best.contents[path])
            raise FgdgError(
                f"{path} in {table} could be {best.files[path]} or {other.files[path]}",
                "write full paths, or run the command in the folder that they start from",
            )
    best.contents.update(in_memory)
    lost = rows[~rows["path"].isin(best.contents) & rows["label"].notna()]
    if len(lost):
        raise FgdgError(
            f"{lost['where'].iloc[0]} names {lost['path'].iloc[0] or 'no image'}, which is not a file",
            f"the other paths start from {best.base.resolve()}, and all must start from one folder"
            if best.files
            else "paths start from the current folder, from the table's own, or from the one above that",
        )
    return best


def _reading(paths: pd.Series, base: Path, table: Path | None) -> Reading:
    try:
        spelled = files_of(paths.map(from_printable).astype(object), base, table or "the labels") if len(paths) else []
    except FgdgError:  # They are no paths from here. If they are from nowhere, the caller names the first.
        spelled = list(paths)
    files = {path: str(base / spelling) for path, spelling in zip(paths, spelled, strict=True)}
    files = {path: file for path, file in files.items() if os.path.isfile(file)}  # noqa: PTH113 - It never raises.
    return Reading(base, files, dict(zip(files, contents(list(files.values())), strict=True)))
