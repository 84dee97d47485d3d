"""Tables that people fill in: labels for images, the classes of a site, and the groups of classes."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import torch
from torch import Tensor

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.spreadsheets import read_lines, read_table
from fgdg.images.task import Task

log = logging.getLogger(__name__)

TO_LABEL, AUDIT = "to_label.csv", "audit.csv"
RANDOM, TYPICAL = "at random", "as typical"
"""What the column `chosen` of those tables says."""
NO_CLASS = "unknown"
"""The label of an image that shows none of the classes."""

_NO_ANSWER = re.compile(r"[\s?.\u2013\u2014-]*|n/?a|nan|null|skip|unsure|not sure|don'?t know", re.IGNORECASE)
"""What people and programs write in place of an empty cell. It must not become a new class."""

Tables: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Sequence[str | os.PathLike[str]]


class ClassNames:
    """Finds the class that a typed name stands for, whatever its case, its spaces or a spreadsheet did to it."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes, keys = set(classes), Counter(map(_loosely, classes))
        self.loose = {_loosely(name): name for name in classes if keys[_loosely(name)] == 1}

    def find(self, typed: str) -> str | None:
        """The class, if there is one."""
        return typed if typed in self.classes else self.loose.get(_loosely(typed))

    def misspelt(self, typed: str, uses: int = 1) -> str | None:
        """The class that lies a slip away from a name that is none. A slip of two letters is not made twice."""
        key = _loosely(typed)
        for near in get_close_matches(key, self.loose, 3, 0.6):
            shared = sum(block.size for block in SequenceMatcher(None, key, near).get_matching_blocks())
            slips, numbered = max(len(key), len(near)) - shared, re.sub(r"\d", "", key) == re.sub(r"\d", "", near)
            if not numbered and slips <= min(1 + (uses == 1), len(near) // 3):
                return self.loose[near]
        return None


def read_labels(tables: Tables, classes: Sequence[str], new_classes: Sequence[str] = ()) -> pd.DataFrame:
    """The filled rows, with the columns `file`, `real`, `label` and `chosen`. No image is listed twice.

    `real` is the file's resolved path. A label is one of `classes`, a new class, or None for `NO_CLASS`.

    Args:
        tables: Files with the columns path and label, a DataFrame, or the folder that `assess` wrote.
        classes: The model's.
        new_classes: Names that are meant, though they look like a misspelt class.
    """
    names = ClassNames([*classes, *new_classes])
    rows = pd.concat(_filled_rows(tables, names), ignore_index=True)
    uses, found = rows["label"].map(_loosely).value_counts(), {}
    for typed, where in rows.drop_duplicates("label")[["label", "where"]].itertuples(index=False):
        if (name := names.find(typed)) is None and _loosely(typed) != NO_CLASS:
            if near := names.misspelt(typed, uses[_loosely(typed)]):
                raise FgdgError(
                    f"{where} has the label {typed}, which is not a class",
                    f"if you mean {near}, correct it; if it is a new class, set {setting('new_classes', [typed])}",
                )
            log.warning("%s has the label %s, which the model does not know, so it is a new class", where, typed)
            name = unicodedata.normalize("NFC", typed)
            names.loose[_loosely(name)] = name
        found[typed] = name
    rows["label"] = pd.Series([found[typed] for typed in rows["label"]], dtype=object)
    rows = rows.assign(real=[os.path.realpath(file) for file in rows["file"]]).drop_duplicates(["real", "label"])
    if (twice := rows["real"].duplicated(keep=False)).any():
        same = rows[rows["real"] == rows["real"][twice].iloc[0]]
        raise FgdgError(f"{' and '.join(same['where'])} give one image different labels", "keep one of them")
    return rows.reset_index(drop=True)


def excluded_classes(task: Task, listed: str | os.PathLike[str] | Sequence[str] | None) -> Tensor | None:
    """(classes): those that are not `listed`, in a list, a text file of a name a line, or a table's column `label`."""
    if listed is None:
        return None
    if not isinstance(listed, str | os.PathLike):
        typed = {f"entry {place} of {setting('classes')}": str(name) for place, name in enumerate(listed, 1)}
    elif (file := Path(listed).expanduser()).suffix.lower() == ".txt" and file.is_file():
        lines = enumerate(read_lines(file), 1)
        typed = {f"line {number} of {file}": line.strip() for number, line in lines if line.strip()}
    else:
        typed = {f"row {row} of {file}": name for row, name in read_table(file, ["label"], [])["label"].items()}
    kept = set(_classes_of(typed, task).values())
    if len(kept) < 2:
        raise FgdgError(f"{setting('classes')} names {len(kept)} of the model's classes", "list two or more")
    return torch.tensor([name not in kept for name in task.classes])


def with_groups(task: Task, groups: str | os.PathLike[str] | Mapping[str, str] | None) -> Task:
    """The task with the groups of a dict, or of a table's columns `label` and `group`. Other classes stand alone."""
    if groups is None:
        return task
    if isinstance(groups, Mapping):
        pairs = {f"entry {place} of {setting('groups')}": pair for place, pair in enumerate(groups.items(), 1)}
    else:
        table = read_table(file := Path(groups).expanduser(), ["label"], ["coarse", "group"])
        if len(table.columns) < 2:
            raise FgdgError(f"{file} has no column called group", "give it the columns label and group")
        pairs = {f"row {row} of {file}": (name, group) for row, name, group, *_ in table.itertuples() if group}
    group_of: dict[str, str] = {}
    for where, name in _classes_of({where: str(name) for where, (name, _) in pairs.items()}, task).items():
        if group_of.setdefault(name, group := str(pairs[where][1])) != group:
            raise FgdgError(f"{where} puts {name} in a second group, {group}", "keep one group for each class")
    return replace(task, levels={"group": [group_of.get(name, name) for name in task.classes]}, coarse_level="group")


def _classes_of(typed: Mapping[str, str], task: Task) -> dict[str, str]:
    """The model's class for each place that names one. A checklist may well name others too."""
    names = ClassNames(task.classes)
    found = {where: name for where, text in typed.items() if (name := names.find(text)) is not None}
    others, unnamed = {where: text for where, text in typed.items() if where not in found}, set(task.classes)
    unnamed -= set(found.values())
    for where, text in others.items():
        if (near := names.misspelt(text)) in unnamed:
            raise FgdgError(f"{where} has {text}, which is not a class", f"if you mean {near}, correct it")
    if others:
        log.warning("the model does not know %s (first in %s)", listing(others.values()), next(iter(others)))
    return found


def _filled_rows(tables: Any, names: ClassNames) -> list[pd.DataFrame]:
    if isinstance(tables, pd.DataFrame):
        if not {"path", "label"} <= set(tables.columns):
            raise FgdgError(f"{setting('labels')} lacks a column", "it needs the columns path and label")
        read = {Path("the labels"): tables.filter(["path", "label", "chosen"]).astype(object).fillna("").astype(str)}
    else:
        given = [Path(each).expanduser() for each in ([tables] if isinstance(tables, str | os.PathLike) else tables)]
        files = [file for each in given for file in ([each / AUDIT, each / TO_LABEL] if each.is_dir() else [each])]
        read = {file: read_table(file, ["path", "label"], ["chosen"]) for file in files}
    parts = []
    for file, table in read.items():
        typed = table["label"].str.strip()
        empty = typed.isin([text for text in typed.unique() if _NO_ANSWER.fullmatch(text) and not names.find(text)])
        if len(words := typed[empty & (typed != "")]):
            log.warning("row %s of %s says %s, which is taken for no label", words.index[0], file, words.iloc[0])
        table = table[~empty].reindex(columns=["path", "label", "chosen"], fill_value="")
        places = [f"row {row} of {file}" for row in table.index]
        images = [_image(path, file.parent, where) for path, where in zip(table["path"], places, strict=True)]
        parts.append(table.assign(label=table["label"].str.strip(), where=places, file=images))
    if not any(map(len, parts)):
        raise FgdgError(f"no row of {listing(read)} has a label", "fill in the column label, and save the table")
    return [part for part in parts if len(part)]


def _image(path: str, folder: Path, where: str) -> str:
    spellings = [unicodedata.normalize(form, path.replace("\\", "/")) for form in ("NFC", "NFD")]
    starts = Path(), folder, folder.resolve().parent  # `assess` mostly writes into a folder below the current one.
    for file in (start / Path(each).expanduser() for start in starts for each in (path, *spellings)):
        if os.path.isfile(file):  # noqa: PTH113 - Path's own test raises on a name that is too long.
            return str(file)
    raise FgdgError(
        f"{where} names {path or 'no image'}, which is not a file",
        "a path starts from the current folder, from the table's own, or from the one above that",
    )


def _loosely(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).replace("\u2019", "'")  # A spreadsheet curls an apostrophe.
    words = re.sub(r"(?<=\S)[\s_-]+", " ", name.casefold().strip().removeprefix("'"))
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", words.strip())
