"""A user's images, listed in a table."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fgdg.data.base import DomainData
from fgdg.data.index import ONLY_DOMAIN, Index
from fgdg.data.names import HELD_OUT, SKIP, given_splits, join_spellings, split_called, warn_of_missing
from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.spreadsheets import read_table
from fgdg.images.listed_paths import files_of
from fgdg.images.walking import SYSTEM_FILES

log = logging.getLogger(__name__)

_REQUIRED, _OPTIONAL = ("path", "label"), ("domain", "coarse", "split", "group", "subgroup", "box")


class Manifest(DomainData):
    """Images listed in a table: `path` and `label`, and optionally `domain`, `coarse`, `split` and `group`.

    Args:
        manifest: A CSV, TSV or XLSX file. Its paths start from its own folder, or from `root` if that is given.
    """

    path_arguments = (*DomainData.path_arguments, "manifest")

    def __init__(self, manifest: str | Path | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.manifest = Path(manifest).expanduser() if manifest else None

    def build_index(self) -> Index:
        """Read the table."""
        if self.manifest is None:
            raise FgdgError(
                "no manifest was given", f"set {setting('data.manifest')} to a table with the columns path and label"
            )
        file, root = self.manifest, self.existing_root() if self.root else self.manifest.parent
        if self.root and not file.exists():  # It may have moved with the images.
            endings = (root.joinpath(*file.parts[start:]) for start in range(len(file.parts)))
            if moved := next(filter(Path.is_file, endings), None):
                log.info("there is no %s, so %s is read", file, file := moved)
        if not file.exists():
            raise FgdgError(f"there is no manifest at {file}", f"set {setting('data.manifest')} to where it is now")
        return _checked(read_table(file, _REQUIRED, _OPTIONAL), root, file, self.split_names)


def index_table(
    table: pd.DataFrame, root: Path, name: object = "the table", split_names: Mapping[str, str] | None = None
) -> Index:
    """The index of a DataFrame with a manifest's columns, in any case and of any type. Rows are numbered from 0."""
    table = table.rename(columns=lambda column: str(column).strip().lower()).reset_index(drop=True)
    if absent := [column for column in _REQUIRED if column not in table]:
        raise FgdgError(f"{name} has no column {listing(absent)}", f"its columns are: {listing(table.columns, 20)}")
    table = table.loc[:, table.columns.isin([*_REQUIRED, *_OPTIONAL])]
    if len(twice := table.columns[table.columns.duplicated()]):
        raise FgdgError(f"{name} has more than one column called {listing(twice)}", "rename or remove the others")
    texts = {column: [_as_text(value) for value in values.tolist()] for column, values in table.items()}
    return _checked(pd.DataFrame(texts, dtype=str), root, name, split_names)


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):  # A box.
        return " ".join(map(_as_text, value))
    if pd.isna(value):
        return ""
    # One gap turns a column of integers into floats.
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def _checked(table: pd.DataFrame, root: Path, name: object, split_names: Mapping[str, str] | None) -> Index:
    """The index of trimmed text, whose own index holds the row numbers that messages give."""
    table = table[_are_users_own(table["path"].tolist())].copy()
    if "split" in table:
        table["split"] = _splits(table["split"], name, given_splits(split_names))
        table = table[table["split"] != SKIP].copy()
    if table.empty:
        raise FgdgError(f"{name} lists no images", "add a row for each image below the header")
    if "domain" not in table:
        table["domain"] = ONLY_DOMAIN
    for column in ("path", "domain"):
        if (empty := table[column] == "").any():
            raise FgdgError(f"row {empty.idxmax()} of {name} has no {column}", "fill it in, or remove the row")
    # Cells that a spreadsheet shows as merged are empty in all but their first row.
    for column, meaning in {"group": "each is a group of its own", "split": "a source's may be trained on"}.items():
        filled = table.get(column, table["path"]) != ""
        if count := (~filled & table["domain"].isin(table["domain"][filled].unique())).sum():
            log.warning("%d rows of %s have no %s, so %s", count, name, column, meaning)
    warn_of_missing(table, name)
    table["path"] = files_of(table["path"], root, name)
    if (twice := table.duplicated(["path", "box"] if "box" in table else "path")).any():
        path = table["path"][twice].iloc[0]
        rows = listing(table.index[table["path"] == path])
        raise FgdgError(f"{name} lists {path} more than once, in rows {rows}", "keep one row for each image")
    return Index(root, join_spellings(table, name))


def _are_users_own(paths: list[str]) -> np.ndarray:
    """A script that lists a folder picks up system files. A snapshot that every row is in is the user's choice."""
    parts = [path.replace("\\", "/").rpartition("/") for path in paths]
    folders = {folder for folder, _, _ in parts}
    system = {folder for folder in folders if any(map(SYSTEM_FILES.fullmatch, folder.split("/")))}
    left_out = set() if system == folders else system
    return np.array([not (folder in left_out or SYSTEM_FILES.fullmatch(name)) for folder, _, name in parts], bool)


def _splits(cells: pd.Series, name: object, given: Mapping[str, str]) -> pd.Series:
    splits = cells.map({cell: given.get(cell) or (cell and split_called(cell)) for cell in cells.unique()})
    if (unknown := splits.isna() | (splits == HELD_OUT)).any():
        cell = cells[unknown].iloc[0]
        raise FgdgError(
            f"row {unknown.idxmax()} of {name} has the split {cell}",
            "write train, val or test, or leave the cell empty",
            f"or say which it is, as in {setting('data.split_names', {cell: 'test'})}",
        )
    return splits
