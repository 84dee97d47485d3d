"""Unpacking zip and tar archives that come from strangers."""

import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from tqdm import tqdm

from fgdg.images.walking import is_hidden

_Entry = tuple[str, Callable[[], Any] | None]
"""A name, and for a file the function that opens it."""


class BadArchive(Exception):
    """What is wrong with an archive, as the end of a sentence that begins with its name."""


def check_kind(archive: Path) -> None:
    """Recognise what servers send in place of an archive, which says more than a wrong checksum would."""
    with archive.open("rb") as stream:
        head = stream.read(256).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        raise BadArchive("is empty")
    if head.startswith(b"<"):
        raise BadArchive("is a web page, not an archive")
    if head.startswith((b"rar!", b"7z\xbc")):
        raise BadArchive("is a RAR or 7z archive, which has to be unpacked with another tool")


def unpack(archive: Path, folder: Path, keep: Callable[[Path], bool]) -> None:
    """Write the plain files that `keep` accepts into `folder`. A link, or a path that leads out of it, is refused."""
    with archive.open("rb") as stream:
        entries = _zip_entries if stream.read(2) == b"PK" else _tar_entries
    try:
        bar = tqdm(desc="unpacking", unit=" files", delay=1, leave=False, disable=None)
        with closing(entries(archive)) as listed, bar:
            for name, opened in listed:
                # Windows' rules are the stricter ones: they also know backslashes and drives.
                path = PureWindowsPath(name)
                if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
                    raise BadArchive(f"has an entry that points outside the root: {name!r}")
                if opened and path.parts and not any(map(is_hidden, path.parts)) and keep(Path(*path.parts)):
                    _write(opened(), folder.joinpath(*path.parts))
                bar.update()
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise BadArchive("is cut short, damaged, or neither a zip nor a tar archive") from error
    except RuntimeError as error:
        raise BadArchive("is encrypted, or compressed in a way that needs another tool") from error


def _write(source: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with source, path.open("wb") as target:
        shutil.copyfileobj(source, target)


def _zip_entries(archive: Path) -> Generator[_Entry, None, None]:
    with zipfile.ZipFile(archive) as content:
        for entry in content.infolist():
            if stat.S_ISLNK(entry.external_attr >> 16):
                raise _not_plain(entry.filename)
            yield entry.filename, None if entry.filename.endswith(("/", "\\")) else partial(content.open, entry)


def _tar_entries(archive: Path) -> Generator[_Entry, None, None]:
    with tarfile.open(archive) as content:
        for entry in content:
            if not (entry.isfile() or entry.isdir()):
                raise _not_plain(entry.name)
            yield entry.name, partial(content.extractfile, entry) if entry.isfile() else None
        # tarfile takes a cut between two entries for the end, and stops before the checksum of the compression.
        stream: Any = content.fileobj
        if stream.read(512) != bytes(512):
            raise EOFError
        while stream.read(1 << 20):
            pass


def _not_plain(name: str) -> BadArchive:
    return BadArchive(f"has a link or a device, which could point outside the root: {name!r}")
