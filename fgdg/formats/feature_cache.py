"""Features on disk, so that an image goes through a backbone once. The digests of fgdg's outputs are kept there too.

The cache is one SQLite file. Its transactions are what let it survive a kill and serve several runs at once.
SQLite does not notice damage inside a value, so each begins with a checksum of its key and itself.
"""

import hashlib
import logging
import os
import sqlite3
import stat
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from fgdg.errors import FgdgError
from fgdg.formats.files import FORMATS
from fgdg.launchers import machine

log = logging.getLogger(__name__)

_TABLES = """
CREATE TABLE IF NOT EXISTS files (key BLOB PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS pictures (key BLOB PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, value BLOB);
"""
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_CHECKSUM_BYTES = 4
DIGEST_BYTES = 32


class FeatureCache:
    """Bytes under keys, in `$XDG_CACHE_HOME/fgdg/features`. A cache that cannot be used only makes a run slower."""

    def __init__(self) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        self.folder = home / "fgdg" / "features"
        # The ranks of one job often share their home folder, and SQLite's locks do not hold across machines.
        own = f".machine{machine()}" if machine() else ""
        self.file = self.folder / f"format{FORMATS['features']}{own}.sqlite"
        self._usable = True
        self._seen: dict[bytes, bytes] = {}
        """For each path that `digests` was asked about, the digest and the stamp that it had then."""

    def digests(self, files: Sequence[Path]) -> list[bytes | None]:
        """The SHA-256 of each file, or None if it cannot be read. A file is read again only when it has changed."""
        paths = [os.fsencode(file.absolute()) for file in files]
        known = self._select("files", paths)
        new = {}
        for file, path in zip(files, paths, strict=True):
            if path not in known or known[path][DIGEST_BYTES:] != _stamp(file):
                known[path] = new[path] = _digest_and_stamp(file)
        self._insert("files", {path: value for path, value in new.items() if value})
        self._seen.update(known)
        return [known[path][:DIGEST_BYTES] or None for path in paths]

    def still_has(self, file: Path, digest: bytes) -> bool:
        """Whether the file is untouched since `digests` gave that digest for it."""
        return self._seen.get(os.fsencode(file.absolute())) == digest + (_stamp(file) or b"")

    def get(self, keys: Sequence[bytes], table: str = "features") -> dict[bytes, bytes]:
        """The values of those keys that are stored, and undamaged."""
        return self._select(table, keys)

    def put(self, values: Mapping[bytes, bytes], table: str = "features") -> None:
        """Store all of the values, or none."""
        self._insert(table, values)

    def mark_output(self, file: Path, content: Path) -> None:
        """Remember that `file` is about to be written with the bytes of `content`."""
        self._insert("outputs", {os.fsencode(file.resolve()): _digest_and_stamp(content)[:DIGEST_BYTES]})

    def is_output(self, file: Path) -> bool:
        """Whether the file still has the bytes that it was last marked with."""
        path = os.fsencode(file.resolve())
        marked = self._select("outputs", [path]).get(path)
        return bool(marked) and marked == _digest_and_stamp(file)[:DIGEST_BYTES]

    def count(self) -> int:
        """How many features are stored."""
        if self.file.is_file():
            with self._errors(), closing(self._connect()) as database:
                return database.execute("SELECT count(*) FROM features").fetchone()[0]
        return 0

    def size(self) -> int:
        """The bytes on disk, with those of other formats."""
        return sum(file.stat().st_size for file in self.folder.glob("*.sqlite*"))

    def clear(self) -> None:
        """Delete every feature. A run that is going on embeds again what it needs."""
        try:
            for file in self.folder.glob("*.sqlite*"):
                file.unlink(missing_ok=True)
        except OSError as error:
            raise FgdgError(f"cannot delete {error.filename}: {error.strerror}", "delete it by hand") from error

    def _select(self, table: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        stored = {}
        if keys and self._usable:
            query = f"SELECT CAST(value AS BLOB) FROM {table} WHERE key = ? AND value IS NOT NULL"
            with self._errors(), closing(self._connect()) as database, database:
                database.execute("BEGIN")  # One lock for all the keys.
                stored = {key: value for key in keys for (value,) in database.execute(query, (key,))}
        values = {key: value[_CHECKSUM_BYTES:] for key, value in stored.items()}
        whole = {key: value for key, value in values.items() if stored[key].startswith(_checksum(key, value))}
        if len(whole) < len(values):
            log.warning("%d damaged entries of the cache in %s are made again", len(values) - len(whole), self.folder)
        return whole

    def _insert(self, table: str, values: Mapping[bytes, bytes]) -> None:
        if values and self._usable:
            rows = [(key, _checksum(key, value) + value) for key, value in values.items()]
            with self._errors(), closing(self._connect()) as database, database:
                database.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)

    def _connect(self) -> sqlite3.Connection:
        """A connection for one transaction, so that none outlives a fork or a `clear`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.file, timeout=60)
        database.executescript(_TABLES)
        return database

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorname", None) in _DAMAGED:
                log.warning("the feature cache in %s was damaged, and starts again empty", self.folder)
                with suppress(FgdgError):
                    self.clear()
                    return
            self._usable = False
            _warn_once(f"cannot use the feature cache in {self.folder} ({error}); XDG_CACHE_HOME moves it")


@cache
def _warn_once(message: str) -> None:
    log.warning(message)


def _checksum(key: bytes, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key)).to_bytes(_CHECKSUM_BYTES)


def _stamp(file: Path) -> bytes | None:
    """What changes when a file does. A folder has none, nor has a pipe, which reading would empty."""
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    # The change time gives away a replacement whose size and modification time were kept.
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return stamp.encode() if stat.S_ISREG(status.st_mode) else None


def _digest_and_stamp(file: Path) -> bytes:
    """Empty if the file cannot be read, or changes meanwhile."""
    stamp = _stamp(file)
    if stamp is not None:
        with suppress(OSError), file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").digest()
            if _stamp(file) == stamp:
                return digest + stamp
    return b""
