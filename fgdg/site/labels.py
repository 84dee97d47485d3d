"""Tables of labels for images, which people fill in."""

import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.spreadsheets import read_table
from fgdg.site.class_names import ClassNames, loosely

log = logging.getLogger(__name__)

TO_LABEL, AUDIT = "to_label.csv", "audit.csv"
RANDOM, TYPICAL = "at random", "as typical"
"""What the column `chosen` of those tables says."""
NO_CLASS = "unknown"
"""The label of an image that shows none of the classes."""

_NO_ANSWER = re.compile(r"[\s?.\u2013\u2014-]*|n/?a|nan|null|skip|unsure|not sure|don'?t know", re.IGNORECASE)
"""What people and programs write in place of an empty cell. It must not become a new class."""

Tables: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Sequence[str | os.PathLike[str]]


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
    uses, found = rows["label"].map(loosely).value_counts(), {}
    for typed, where in rows.drop_duplicates("label")[["label", "where"]].itertuples(index=False):
        if (name := names.find(typed)) is None and loosely(typed) != NO_CLASS:
            if near := names.misspelt(typed, uses[loosely(typed)]):
                raise FgdgError(
                    f"{where} has the label {typed}, which is not a class",
                    f"if you mean {near}, correct it; if it is a new class, set {setting('new_classes', [typed])}",
                )
            log.warning("%s has the label %s, which the model does not know, so it is a new class", where, typed)
            name = unicodedata.normalize("NFC", typed)
            names.add(name)
        found[typed] = name
    rows["label"] = pd.Series([found[typed] for typed in rows["label"]], dtype=object)
    rows = rows.assign(real=[os.path.realpath(file) for file in rows["file"]]).drop_duplicates(["real", "label"])
    if (twice := rows["real"].duplicated(keep=False)).any():
        same = rows[rows["real"] == rows["real"][twice].iloc[0]]
        raise FgdgError(f"{' and '.join(same['where'])} give one image different labels", "keep one of them")
    return rows.reset_index(drop=True)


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
