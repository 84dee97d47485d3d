"""Names of classes as people type them: in labels, in a site's checklist, and in a table of groups."""

import logging
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.spreadsheets import read_lines, read_table
from fgdg.images.task import Task

log = logging.getLogger(__name__)

_ENDING = 14
"""Near names are looked up by this many last letters. A genus or a family makes many begin alike."""


class ClassNames:
    """Finds the class that a typed name stands for, whatever its case, its spaces or a spreadsheet did to it."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = set(classes)
        keys = Counter(map(loosely, self.classes))
        self.loose = {loosely(name): name for name in classes if keys[loosely(name)] == 1}

    def add(self, name: str) -> None:
        """Take a new class."""
        self.classes.add(name)
        self.loose[loosely(name)] = name
        if "_by_ending" in vars(self):
            for ending in _shortened(loosely(name)):
                self._by_ending[ending].append(loosely(name))

    def find(self, typed: str) -> str | None:
        """The class, if there is one."""
        return typed if typed in self.classes else self.loose.get(loosely(typed))

    def misspelt(self, typed: str, uses: int = 1) -> str | None:
        """The class that lies a slip away from a name that is none. A slip of two letters is not made twice."""
        key = loosely(typed)
        candidates = sorted({near for ending in _shortened(key) for near in self._by_ending.get(ending, ())})
        for slips in (1, 2) if uses == 1 else (1,):
            for near in candidates:
                if _within(key, near, slips) and _is_slip(key, near, slips):
                    return self.loose[near]
        return None

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for key in self.loose:
            for ending in _shortened(key):
                index[ending].append(key)
        return index


def loosely(name: str) -> str:
    """What is left of a name without its case, its kind of spaces, and what a spreadsheet adds or drops."""
    name = unicodedata.normalize("NFKC", name).replace("\u2019", "'")  # A spreadsheet curls an apostrophe.
    words = re.sub(r"(?<=\S)[\s_-]+", " ", name.casefold().strip().removeprefix("'"))
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", words.strip())


def excluded_classes(
    task: Task, listed: str | os.PathLike[str] | Sequence[str] | None, new_classes: Sequence[str] = ()
) -> Tensor | None:
    """(classes): those that are not `listed`, in a list, a text file of a name a line, or a table's column `label`."""
    if listed is None:
        return None
    if isinstance(listed, str | os.PathLike):
        typed = _read_checklist(Path(listed).expanduser())
    else:
        typed = {f"entry {place} of {setting('classes')}": str(name) for place, name in enumerate(listed, 1)}
    kept = set(_classes_of(typed, task, new_classes).values())
    if len(kept) < 2:
        raise FgdgError(f"{setting('classes')} names {len(kept)} of the model's classes", "list two or more")
    return torch.tensor([name not in kept for name in task.classes])


def with_groups(
    task: Task, groups: str | os.PathLike[str] | Mapping[str, str] | None, new_classes: Sequence[str] = ()
) -> Task:
    """The task with the groups of a dict, or of a table's columns `label` and `group`. Other classes stand alone."""
    if groups is None:
        return task
    if isinstance(groups, Mapping):
        pairs = {f"entry {place} of {setting('groups')}": pair for place, pair in enumerate(groups.items(), 1)}
    else:
        pairs = _read_groups(Path(groups).expanduser())
    typed = {where: str(name) for where, (name, _) in pairs.items()}
    group_of: dict[str, str] = {}
    for where, name in _classes_of(typed, task, new_classes).items():
        group = str(pairs[where][1])
        if group_of.setdefault(name, group) != group:
            raise FgdgError(f"{where} puts {name} in a second group, {group}", "keep one group for each class")
    return replace(task, levels={"group": [group_of.get(name, name) for name in task.classes]}, coarse_level="group")


def _read_checklist(file: Path) -> dict[str, str]:
    if file.suffix.lower() == ".txt":
        lines = enumerate(read_lines(file), 1)
        return {f"line {number} of {file}": line.strip() for number, line in lines if line.strip()}
    return {f"row {row} of {file}": name for row, name in read_table(file, ["label"], [])["label"].items()}


def _read_groups(file: Path) -> dict[str, tuple[str, str]]:
    table = read_table(file, ["label"], ["coarse", "group"])
    if len(table.columns) < 2:
        raise FgdgError(f"{file} has no column called group", "give it the columns label and group")
    return {f"row {row} of {file}": (name, group) for row, name, group, *_ in table.itertuples() if group}


def _classes_of(typed: Mapping[str, str], task: Task, new_classes: Sequence[str]) -> dict[str, str]:
    """The model's class for each place that names one. A checklist may well name others too."""
    names = ClassNames(task.classes)
    found = {where: name for where, text in typed.items() if (name := names.find(text)) is not None}
    meant = set(map(loosely, new_classes))
    others = {where: text for where, text in typed.items() if where not in found and loosely(text) not in meant}
    unnamed = ClassNames(sorted(set(task.classes) - set(found.values())))
    slips = {where: near for where, text in others.items() if (near := unnamed.misspelt(text))}
    if slips:
        where, near = next(iter(slips.items()))
        all_meant = setting("new_classes", [*new_classes, *dict.fromkeys(others[place] for place in slips)])
        raise FgdgError(
            f"{where} has {others[where]}, which is not a class",
            f"if you mean {near}, correct it; if the model lacks it, set {all_meant}",
        )
    if others:
        log.warning("the model does not know %s (first in %s)", listing(others.values()), next(iter(others)))
    return found


def _shortened(key: str) -> set[str]:
    """A name's ending without up to two of its letters. Names that are two slips apart share one of these."""
    endings = {key[-_ENDING:]}
    for _ in range(2):
        endings |= {ending[:place] + ending[place + 1 :] for ending in endings for place in range(len(ending))}
    return endings


def _within(typed: str, name: str, slips: int) -> bool:
    """Whether so many wrong, extra, missing or swapped letters explain the difference."""
    if slips == 0 or typed == name or abs(len(typed) - len(name)) > slips:
        return typed == name
    start = next((place for place, pair in enumerate(zip(typed, name, strict=False)) if pair[0] != pair[1]), None)
    if start is None:
        return True
    typed = typed[start:]
    name = name[start:]
    mended = [(typed[1:], name[1:]), (typed[1:], name), (typed, name[1:]), (typed[1::-1] + typed[2:], name)]
    return any(_within(*pair, slips - 1) for pair in mended)


def _is_slip(typed: str, name: str, slips: int) -> bool:
    """Strain 13 is no slip for strain 12. Nor is red deer for roe deer, since little of that word is left."""
    if re.sub(r"\d", "", typed) == re.sub(r"\d", "", name):
        return False
    changed = name if slips == 1 else " ".join(word for word in name.split() if word not in typed.split())
    return slips <= len(changed or name) // 3
