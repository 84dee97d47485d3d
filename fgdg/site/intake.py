"""Bringing the labels of tables, and of other folders, into a site's store."""

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.assessment import FILE as ASSESSMENT
from fgdg.formats.assessment import read_assessment
from fgdg.site.audit import is_own_draw, is_spread, places_of
from fgdg.site.folder import is_site_folder, is_site_table, tables_in
from fgdg.site.labels import Tables, corrections, known_names, read_labels
from fgdg.site.matching import Images, read_paths, row_name
from fgdg.site.store import PICKED, RANDOM, Cell, Key, Label, Sample, Store

log = logging.getLogger(__name__)

_CELL = ["path", "part", "key", "label", "chosen", "where"]


class Table(NamedTuple):
    """A table whose images are known.

    Args:
        name: What messages call it.
        source: What the store remembers it under. None for one in memory.
        rows: Those of `read_labels`, with each one's `key`.
        sample: The keys that it states to be a random sample of this pile.
    """

    name: str
    source: str | None
    rows: pd.DataFrame
    sample: Sequence[Key] = ()

    @property
    def labelled(self) -> list[Key]:
        """The images that it gives a label."""
        return self.rows["key"][self.rows["label"].notna()].tolist()


class Intake:
    """The labels that a command was given. They are read, and any mistake is refused, before the images are embedded.

    Args:
        store: The one to fill. The tables of its folder are always read.
        images: The pile.
        classes: The model's, and new ones that are meant.
    """

    def __init__(self, store: Store, images: Images, classes: Sequence[str]) -> None:
        self.store = store
        self.images = images
        self.names = known_names(dict.fromkeys([*classes, *store.names()]))
        self.named: set[Key] = set()
        """The images that have a label in a table that was given by its own name."""
        self.elsewhere: list[str] = []
        """The files with such a label that are not in the pile."""
        self._tables: list[Table] = []

    def read(self, labels: Tables | None) -> None:
        """Take in the sites' folders, and read the other tables."""
        given = _listed(labels)
        files = [each for each in given if isinstance(each, Path)]
        own = None if self.store.folder is None else self.store.folder.resolve()
        folders = [file.parent if is_site_table(file) else file for file in files]
        folders = list({folder.resolve(): folder for folder in folders if folder.is_dir()}.values())
        if self.store.folder is not None:
            self._take_folder(self.store, self.store.folder, files)
        for folder in folders:
            if folder.resolve() != own:
                self._take_other_folder(folder, files)
            elif not self.store.labels():
                raise _no_label(folder)
        for each in given:
            if isinstance(each, pd.DataFrame) or not (each.is_dir() or is_site_table(each)):
                self._tables.append(self._table(each))
        if self._tables and not (folders or any(table.labelled for table in self._tables)):
            raise _no_label(listing(table.name for table in self._tables))

    def check_pile(self) -> None:
        """Refuse a table that labels no image of the pile, and say so if it labels some others."""
        for table in self._tables:
            absent = [key for key in table.labelled if key.content not in self.images.rows]
            if absent and len(absent) == len(table.labelled):
                raise FgdgError(
                    f"{table.name} labels none of these images, but {listing(table.rows['path'], 2)}",
                    "labels say nothing of other images, so give the ones that they are of",
                )
            if absent:
                log.warning("%d labels of %s are of other images, and are passed over", len(absent), table.name)

    def finish(self, guesses: pd.DataFrame | None, classes: Sequence[str]) -> None:
        """Save what `read` found. `guesses` is the model's own table of the pile, if `needs_guesses`."""
        tables = [self._corrected(table, guesses, classes) for table in self._tables]
        self._save(self.store, tables)
        self.named.update(key for table in tables for key in table.labelled)
        labels = self.store.labels()
        unmatched = [key for key in labels if key.content in self.images.rows and not self.images.rows_of(key)]
        if unmatched:
            log.warning(
                "%d labels do not say which box they mean, as for %s; the columns box and frame do that",
                len(unmatched),
                self.images.observations["path"][self.images.rows[unmatched[0].content][0]],
            )

    @property
    def needs_guesses(self) -> bool:
        """Whether `predict` wrote one of the tables."""
        return any("probability" in table.rows for table in self._tables)

    def _take_other_folder(self, folder: Path, named: Sequence[Path]) -> None:
        if not (is_site_folder(folder) or tables_in(folder)):
            raise FgdgError(f"{folder} holds no labels", "give a table, or the folder that `fgdg assess` wrote")
        with closing(Store.copy_of(folder)) as other:
            for name in other.names():
                if self.names.find(name) is None:
                    self.names.add(name)
            self._take_folder(other, folder, named)
            labels = other.labels()
            if not labels:
                raise _no_label(folder)
            with self.store.writing():
                for sample in other.samples():
                    self.store.add_sample(sample)
                _record(
                    self.store, _source(folder), {" ".join(key): Cell(key, *label) for key, label in labels.items()}
                )

    def _take_folder(self, store: Store, folder: Path, named: Sequence[Path]) -> None:
        with store.writing():  # Another writer may be putting a table away.
            tables = {file: self._folder_table(store, file) for file in tables_in(folder)}
            self._save(store, tables.values())
            labels = store.labels()
            if labels and not any(key.content in self.images.rows for key in labels):
                remedy = f"give these images a folder of their own, with {setting('output')}"
                if store is not self.store:
                    remedy = "labels say nothing of other images; `fgdg assess` draws an audit of these"
                raise FgdgError(f"{folder} holds the labels of other images, and of none of these", remedy)
        for file, table in tables.items():
            if any(each.is_file() and each.samefile(file) for each in named):
                self.named.update(table.labelled)

    def _folder_table(self, store: Store, file: Path) -> Table:
        """The store knows what each row stood for, wherever the file is now, and why it was listed."""
        rows = read_labels(file, self.names)
        cells = store.cells(file.name) or store.cells(file.with_suffix(".csv").name)
        if not cells:
            return self._first_seen(file, rows)
        known = [cells.get(row_name(path, part)) for path, part in zip(rows["path"], rows["part"], strict=True)]
        listed = pd.Series([cell is not None for cell in known], rows.index, bool)
        own = rows[listed].assign(
            key=[cell.key for cell in known if cell], chosen=[cell.chosen for cell in known if cell]
        )
        added = self._located(rows[~listed], file).assign(chosen=PICKED)
        return Table(str(file), file.name, pd.concat([own, added]).sort_index())

    def _first_seen(self, file: Path, rows: pd.DataFrame) -> Table:
        """A table of release 0.2, which had no store. Its assessment says how large the pile then was."""
        if rows["label"].isna().all():
            return Table(str(file), None, rows.iloc[:0].assign(key=None))
        has_grown = False
        if file.with_name(ASSESSMENT).is_file():
            then = read_assessment(file.with_name(ASSESSMENT))
            has_grown = self.images.observations["path"].nunique() > then["images"] + then.get("unreadable", 0)
        return self._with_sample(Table(str(file), file.name, self._located(rows, file)), has_grown)

    def _table(self, table: Path | pd.DataFrame) -> Table:
        file = table if isinstance(table, Path) else None
        rows = self._located(read_labels(table, self.names), file)
        found = Table("the labels", None, rows) if file is None else Table(str(file), _source(file), rows)
        if "probability" in rows:
            return found
        found = self._with_sample(found)
        # Its rows may be sorted, and then their first part is no fair sample.
        return found._replace(sample=sorted(found.sample, key=lambda key: places_of([key.content])[0]))

    def _located(self, rows: pd.DataFrame, file: Path | None) -> pd.DataFrame:
        reading = read_paths(rows, file, self.images)
        rows = rows[rows["path"].isin(reading.contents)]
        keys = [Key(reading.contents[path], part) for path, part in zip(rows["path"], rows["part"], strict=True)]
        if "probability" not in rows and not (file and is_site_table(file)):
            labelled = dict.fromkeys(rows["path"][rows["label"].notna()])
            self.elsewhere += [
                reading.files[path] for path in labelled if reading.contents[path] not in self.images.rows
            ]
        return rows.assign(key=pd.Series(keys, rows.index, object))

    def _with_sample(self, table: Table, has_grown: bool = False) -> Table:
        """Settle what a table's claim to have been drawn at random is worth."""
        rows = table.rows.copy()
        unmarked = rows["chosen"] == PICKED
        if is_own_draw([key.content for key in rows["key"][unmarked]]):  # An audit that has lost its column `chosen`.
            rows.loc[unmarked, "chosen"] = RANDOM
        drawn = rows["key"][rows["chosen"] == RANDOM].tolist()
        if not drawn or is_own_draw([key.content for key in drawn]):
            return table._replace(rows=rows)
        inside = [key.content in self.images.rows for key in drawn]
        contents = {key.content for key in drawn}
        marks = np.array([content in contents for content in self.images.with_animals()], bool)
        if all(inside) and is_spread(marks) and not has_grown:
            return table._replace(rows=rows, sample=drawn)
        if any(inside):
            log.warning("%s was not drawn from just these images, so it teaches, and does not measure", table.name)
        return table._replace(rows=rows.assign(chosen=rows["chosen"].replace(RANDOM, PICKED)))

    def _corrected(self, table: Table, guesses: pd.DataFrame | None, classes: Sequence[str]) -> Table:
        if guesses is None or "probability" not in table.rows:
            return table
        observations = [next(iter(self.images.rows_of(key)), -1) for key in table.rows["key"]]
        labels = corrections(table.rows, guesses.reindex(observations).set_axis(table.rows.index), classes)
        if labels.isna().all():
            raise FgdgError(
                f"{table.name} holds the model's own guesses, and nobody has corrected one",
                "fill in the audit.csv of `fgdg assess`; or, if a person has checked every row, delete the column"
                " probability",
            )
        log.info("%s was written by predict, so its labels are the %d that a person gave", table.name, labels.count())
        return table._replace(rows=table.rows.assign(label=labels, chosen=PICKED))

    def _save(self, store: Store, tables: Iterable[Table]) -> None:
        with store.writing():
            said: dict[Key, tuple[str, str]] = {}
            for table in tables:
                rows = table.rows
                cells = {}
                before = {} if table.source is None else {c.key: c.label for c in store.cells(table.source).values()}
                for path, part, key, label, chosen, where in rows[_CELL].itertuples(index=False):
                    if pd.notna(label) and before.get(key) != label:
                        other, there = said.setdefault(key, (label, where))
                        if other != label:
                            raise FgdgError(f"{there} and {where} give one image different labels", "keep one of them")
                    if pd.notna(label) or row_name(path, part) not in cells:
                        cells[row_name(path, part)] = Cell(key, label if pd.notna(label) else None, chosen)
                _record(store, table.source, cells)
                if table.sample:
                    store.add_sample(Sample(list(table.sample), list(self.images.rows)))


def _record(store: Store, source: str | None, cells: dict[str, Cell]) -> None:
    """Only a cell that has changed since its table was last read is news, so an old table undoes no correction."""
    before = {} if source is None else store.cells(source)
    if cells == before:
        return
    old = {cell.key: cell for cell in before.values() if cell.label is not None}
    new = {cell.key: cell for cell in cells.values() if cell.label is not None}
    labels = store.labels()
    emptied = [cell.key for cell in cells.values() if cell.key in old and cell.key not in new]
    taken_back = [
        (key, Label(None, PICKED)) for key in emptied if key in labels and labels[key].label == old[key].label
    ]
    # A cell of which only `chosen` has changed says nothing new of the label.
    kept = {
        key: labels[key].label for key in old.keys() & new.keys() & labels.keys() if old[key].label == new[key].label
    }
    changed = [
        (key, Label(kept.get(key, cell.label), cell.chosen)) for key, cell in new.items() if old.get(key) != cell
    ]
    store.record([*taken_back, *changed])
    if source is not None:
        store.set_cells(source, cells)


def _listed(labels: Tables | None) -> list[Path | pd.DataFrame]:
    if labels is None:
        return []
    given = [labels] if isinstance(labels, str | os.PathLike | pd.DataFrame) else labels
    return [each if isinstance(each, pd.DataFrame) else Path(each).expanduser() for each in given]


def _source(file: Path) -> str:
    return str(file.resolve()).encode(errors="backslashreplace").decode()


def _no_label(where: object) -> FgdgError:
    return FgdgError(f"no row of {where} has a label", "fill in the column label, and save the table")
