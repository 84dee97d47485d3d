"""`site.sqlite`: what people have said of a site's images, and what they were asked.

An image goes by its content, so a renamed or moved photograph keeps its label. SQLite's transactions are what let the
file survive a kill and serve several writers. No label is ever deleted: a later one stands in front of it.
"""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from fgdg.errors import FgdgError
from fgdg.formats.files import FORMATS, check_format

FILE = "site.sqlite"

RANDOM, ASKED, PICKED = "at random", "to teach", "by hand"
"""How an image came to be labelled: drawn for the audit, asked for in a round, or picked by the user."""
_PRECEDENCE = (PICKED, RANDOM, ASKED)
"""Of an image that was chosen in two ways, the later of these holds. So correcting an audit leaves it an audit."""
SKIPPED = ""
"""The label of an image that a person saw, and passed over."""

_TABLES = (
    """labels (
        id INTEGER PRIMARY KEY, step INTEGER, content TEXT, part TEXT, label TEXT, chosen TEXT,
        time TEXT DEFAULT CURRENT_TIMESTAMP, undone INTEGER DEFAULT 0
    )""",
    "cells (source TEXT, name TEXT, content TEXT, part TEXT, label TEXT, chosen TEXT, PRIMARY KEY (source, name))",
    "samples (id INTEGER PRIMARY KEY, drawn TEXT UNIQUE, pile TEXT)",
)
_PATIENCE = 60
"""The seconds that a writer waits for another."""


class Key(NamedTuple):
    """An observation: the digest of its file, and its box or frame there, which is empty for the whole file."""

    content: str
    part: str


class Label(NamedTuple):
    """A class's name, `unknown` or `SKIPPED`, and how the image was chosen. None takes a label back."""

    label: str | None
    chosen: str

    def after(self, earlier: "Label | None") -> "Label":
        """What holds of an image that gets this label after another. Skipping it takes no label away."""
        if earlier is None or not earlier.label:
            return self
        return Label(self.label, max(self.chosen, earlier.chosen, key=_PRECEDENCE.index)) if self.label else earlier


class Cell(NamedTuple):
    """A row of a table: the image that it stands for, its label or None, and how the image was chosen."""

    key: Key
    label: str | None
    chosen: str


class Sample(NamedTuple):
    """A random sample that fgdg's own order did not give: the images in their order, and the pile's contents then."""

    drawn: list[Key]
    pile: list[str]


class Store:
    """The labels of a site. Threads may share one.

    Args:
        folder: The site's. Without one, the store lives in memory.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._file = ":memory:" if folder is None else folder / FILE
        self._lock = threading.RLock()
        with self._errors():
            self._database = sqlite3.connect(self._file, _PATIENCE, isolation_level=None, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    @classmethod
    def copy_of(cls, folder: Path) -> Self:
        """A store in memory with all that a folder's holds. The folder is not changed."""
        store = cls()
        if (folder / FILE).is_file():
            store._file = folder / FILE
            with store._errors(), closing(sqlite3.connect(store._file, _PATIENCE)) as original:
                original.backup(store._database)
            store._prepare()
        return store

    def close(self) -> None:
        """Let go of the file."""
        self._database.close()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction: all of it is on the disk afterwards, or none. Other writers wait for it."""
        with self._lock, self._errors():
            if self._database.in_transaction:
                yield self._database
                return
            self._database.execute("BEGIN IMMEDIATE")
            with self._database:
                yield self._database

    @property
    def version(self) -> tuple[int, int]:
        """It changes whenever the store does, whoever writes."""
        return self._read("PRAGMA data_version")[0][0], self._database.total_changes

    def labels(self) -> dict[Key, Label]:
        """The latest label of each image, the oldest first."""
        found: dict[Key, Label] = {}
        query = "SELECT content, part, label, chosen FROM labels WHERE NOT undone ORDER BY id"
        for content, part, label, chosen in self._read(query):
            key = Key(content, part)
            earlier = found.pop(key, None)
            if label is not None:
                found[key] = Label(label, chosen).after(earlier)
        return found

    def names(self) -> list[str]:
        """Each label that has ever been given."""
        return [name for (name,) in self._read("SELECT DISTINCT label FROM labels") if name]

    def record(self, labels: Iterable[tuple[Key, Label]]) -> int:
        """Save some labels as one step, and give its number."""
        with self.writing() as database:
            last = database.execute("SELECT step FROM labels ORDER BY id DESC LIMIT 1").fetchone()
            step = last[0] + 1 if last else 1
            rows = [(step, *key, *label) for key, label in labels]
            database.executemany("INSERT INTO labels (step, content, part, label, chosen) VALUES (?, ?, ?, ?, ?)", rows)
        return step

    def undo(self, step: int) -> list[Key]:
        """Give the images of one step the labels that they would have without it."""
        with self.writing() as database:
            keys = database.execute("SELECT content, part FROM labels WHERE step = ? AND NOT undone", [step]).fetchall()
            database.execute("UPDATE labels SET undone = 1 WHERE step = ?", [step])
        return [Key(*key) for key in keys]

    def cells(self, source: str) -> dict[str, Cell]:
        """A table as it was last read or written, by the text that names each row's image."""
        rows = self._read(
            "SELECT name, content, part, label, chosen FROM cells WHERE source = ? ORDER BY rowid", source
        )
        return {name: Cell(Key(content, part), label, chosen) for name, content, part, label, chosen in rows}

    def set_cells(self, source: str, cells: dict[str, Cell]) -> None:
        """Remember what a table says now."""
        with self.writing() as database:
            database.execute("DELETE FROM cells WHERE source = ?", [source])
            rows = [(source, name, *key, label, chosen) for name, (key, label, chosen) in cells.items()]
            database.executemany("INSERT INTO cells VALUES (?, ?, ?, ?, ?, ?)", rows)

    def samples(self) -> list[Sample]:
        """The oldest first."""
        rows = self._read("SELECT drawn, pile FROM samples ORDER BY id")
        return [Sample([Key(*key) for key in json.loads(drawn)], json.loads(pile)) for drawn, pile in rows]

    def add_sample(self, sample: Sample) -> None:
        """A sample that is known already stays with the pile that it first came with."""
        with self.writing() as database:
            database.execute("INSERT OR IGNORE INTO samples (drawn, pile) VALUES (?, ?)", list(map(json.dumps, sample)))

    def _prepare(self) -> None:
        found = self._read("PRAGMA user_version")[0][0]
        check_format("site", found, self._file)
        if found == 0:
            with self.writing() as database:
                for table in _TABLES:
                    database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                database.execute(f"PRAGMA user_version = {FORMATS['site']}")

    def _read(self, query: str, *values: str) -> Sequence[tuple]:
        with self._lock, self._errors():
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = "make room on that disk, and see that you may write there; the earlier labels are unchanged"
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                remedy = "put a copy back, or move it away: the labels in the folder's tables are then read again"
            raise FgdgError(f"cannot use the labels in {self._file}: {error}", remedy) from error
