"""Tables of labels as people and programs write them: their rows, and the class that each typed name stands for."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from fgdg.errors import FgdgError, setting
from fgdg.formats.names import printable
from fgdg.formats.spreadsheets import read_table
from fgdg.site.class_names import ClassNames, loosely
from fgdg.site.label_studio_export import read_export
from fgdg.site.matching import part_of
from fgdg.site.store import ASKED, PICKED, RANDOM

log = logging.getLogger(__name__)

NO_CLASS = "unknown"
"""The label of an image that shows none of the classes."""
LABELLED = "labelled"
"""The status of an image that has a person's label."""

Tables: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Sequence[str | os.PathLike[str]]

_NO_ANSWER = re.compile(r"[\s?.\u2013\u2014-]*|n/?a|nan|null|skip|unsure|not sure|don'?t know", re.IGNORECASE)
"""What people and programs write in place of an empty cell. It must not become a new class."""
_CHOSEN = {"at random": RANDOM, "random": RANDOM, "randomly": RANDOM, "as typical": ASKED, ASKED: ASKED}
_RUNNERS_UP = [f"label_{place}" for place in range(2, 11)]
_OPTIONAL = ["chosen", "box", "frame", "probability", "answer", "status", "coarse", *_RUNNERS_UP]
_SAME_PROBABILITY = 1e-3
_LONGEST_NAME = 200


def known_names(classes: Iterable[str]) -> ClassNames:
    """The names that a label may have without becoming a new class."""
    names = ClassNames(list(classes))
    if names.find(NO_CLASS) is None:
        names.add(NO_CLASS)
    return names


def class_named(typed: str, classes: Iterable[str]) -> str:
    """The class that a person means by a name: one of these, or else a new one."""
    found = known_names(classes).find(typed)
    if found:
        return found
    name = unicodedata.normalize("NFC", " ".join(typed.split()))
    if _NO_ANSWER.fullmatch(name) or not name.isprintable() or len(name) > _LONGEST_NAME:
        remedy = f"give it a name of at most {_LONGEST_NAME} characters, or skip the image if you cannot tell"
        raise FgdgError(f'a class cannot be called "{printable(name[:40])}"', remedy)
    return name


def read_labels(table: Path | pd.DataFrame, names: ClassNames) -> pd.DataFrame:
    """The rows by their numbers, with `path`, `part`, `label`, `chosen`, and `where`, which a message calls the row.

    A label is one of `names`, which gains the new classes, or None. A table of `predict` keeps the columns that
    `corrections` needs.

    Args:
        table: A CSV, TSV or XLSX file with the columns path and label, such a DataFrame, or Label Studio's JSON.
        names: What `known_names` gives.
    """
    rows, row_word = _text_of(table)
    source = "the labels" if isinstance(table, pd.DataFrame) else table
    of_predict = "probability" in rows
    rows = rows.reindex(columns=["path", "label", *_OPTIONAL], fill_value="").astype(object)
    rows["where"] = [f"{row_word} {row} of {source}" for row in rows.index]
    rows["part"] = [
        part_of(_whole_numbers(box, 4, "box", where), _whole_numbers(frame, 1, "frame", where))
        for box, frame, where in zip(rows["box"], rows["frame"], rows["where"], strict=True)
    ]
    rows["chosen"] = rows["chosen"].map({text: _CHOSEN.get(loosely(text), PICKED) for text in set(rows["chosen"])})
    rows["label"] = _spelled(rows["label"], rows["where"], names)
    if not of_predict:
        return rows[["path", "part", "label", "chosen", "where"]]
    is_group = (rows["status"] == "group") & (
        (rows["answer"] == rows["coarse"]) | rows["answer"].map(names.find).isna()
    )
    rows["answer"] = _spelled(rows["answer"].mask(is_group, ""), rows["where"], names)
    return rows


def corrections(rows: pd.DataFrame, guesses: pd.DataFrame, classes: Sequence[str]) -> pd.Series:
    """The labels that a person put into a table of `predict`, and None where it still holds the model's own guess.

    Args:
        rows: As `read_labels` gives them.
        guesses: For each of those, the `label` and `probability` that the model gives now.
        classes: The model's.
    """
    written = pd.to_numeric(rows["probability"].str.replace(",", "."), errors="coerce")
    is_same = (written - guesses["probability"]).abs() <= _SAME_PROBABILITY
    compared = written.notna() & guesses["probability"].notna() & (rows["status"] != LABELLED)
    is_same &= is_same[compared].mean() > 0.5
    # Another model's guess is not known, but it cannot be one of its own runners-up.
    runners_up = rows[_RUNNERS_UP].map(loosely)
    typed = rows["label"].map(loosely, na_action="ignore")
    is_new = ~rows["label"].isin(classes) & ~typed.isin(set(runners_up.to_numpy().ravel()))
    is_changed = (rows["label"] != guesses["label"]).where(is_same, runners_up.eq(typed, axis=0).any(axis=1) | is_new)
    is_changed |= written.isna() | (rows["status"] == LABELLED)
    is_answered = (rows["answer"] != rows["label"]).where(is_same, False) | (rows["status"] != "sure")
    unclear = compared & ~is_same & ~is_changed
    if unclear.any():
        log.warning(
            "%s and %d more were not written by this model with these settings, so only some corrections can be seen",
            rows["where"][unclear].iloc[0],
            unclear.sum() - 1,
        )
    answers = rows["answer"].where(is_answered, None)
    return rows["label"].where(is_changed & rows["label"].notna(), answers)


def _text_of(table: Path | pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The cells, and what one of their rows is called."""
    if isinstance(table, pd.DataFrame):
        if not {"path", "label"} <= set(table.columns):
            raise FgdgError(f"{setting('labels')} lacks a column", "it needs the columns path and label")
        cells = table.filter(["path", "label", *_OPTIONAL]).astype(object).reset_index(drop=True)
        return cells.map(lambda cell: "" if pd.isna(cell) else str(cell).strip()), "row"
    if table.suffix.lower() == ".json":
        return read_export(table), "task"
    return read_table(table, ["path", "label"], _OPTIONAL), "row"


def _whole_numbers(text: str, count: int, column: str, where: str) -> str:
    """A box or a frame, as `observe` writes it."""
    if not text:
        return ""
    try:
        numbers = [round(float(word)) for word in text.strip("'[]() ").replace(",", " ").split()]
    except (ValueError, OverflowError):
        numbers = []
    if len(numbers) != count:
        raise FgdgError(f"{where} has the {column} {text}", "copy it from a table of fgdg, or leave the cell empty")
    return " ".join(map(str, numbers))


def _spelled(typed: pd.Series, places: pd.Series, names: ClassNames) -> pd.Series:
    """Each name as its class has it, or None."""
    uses = typed.map(loosely).value_counts()
    escaped = {printable(name): name for name in names.classes}
    found: dict[str, str | None] = {"": None}
    for text, where in zip(typed, places, strict=True):
        if text not in found:
            found[text] = names.find(text) or escaped.get(text) or _new_class(text, where, names, uses[loosely(text)])
    return pd.Series([found[text] for text in typed], typed.index, object)


def _new_class(text: str, where: str, names: ClassNames, uses: int) -> str | None:
    if _NO_ANSWER.fullmatch(text):
        log.warning("%s says %s, which is taken for no label", where, text)
        return None
    near = names.misspelt(text, uses)
    if near:
        raise FgdgError(
            f"{where} has the label {text}, which is not a class",
            f"if you mean {near}, correct it; if it is a new class, set {setting('new_classes', [text])}",
        )
    log.warning("%s has the label %s, which the model does not know, so it is a new class", where, text)
    name = unicodedata.normalize("NFC", text)
    names.add(name)
    return name
