"""Unpacking zip and tar archives that come from strangers."""

import gzip
import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from tqdm import tqdm

from fgdg.formats.names import for_windows
from fgdg.images.walking import is_hidden


class BadArchive(Exception):
    """What is wrong with an archive, as the end of a sentence that begins with its name."""


def check_kind(archive: Path) -> None:
    """Recognise the page that servers send in place of an archive, which says more than a wrong checksum would."""
    with archive.open(encoding="utf-8-sig", errors="replace") as stream:
        if stream.read(256).lstrip().startswith("<"):
            raise BadArchive("is a web page, not an archive")


def unpack(archive: Path, folder: Path, keep: Callable[[Path], bool]) -> None:
    """Write the plain files that `keep` accepts into `folder`. A path that leads out of it is refused."""

    def is_wanted(name: str) -> bool:
        path = PureWindowsPath(name)  # Windows' rules are the stricter ones: they also know backslashes and drives.
        if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
            raise BadArchive(f"has an entry that points outside the root: {name!r}")
        return not any(map(is_hidden, path.parts)) and keep(Path(*path.parts))

    try:
        (_untar if tarfile.is_tarfile(archive) else _unzip)(archive, folder, is_wanted)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise BadArchive("is cut short, damaged, or neither a zip nor a tar archive") from error
    except RuntimeError as error:
        raise BadArchive("is encrypted, or compressed in a way that needs another tool") from error


def _allowed(name: str) -> str:
    """PlantDoc has `?` in the names of files, which Windows forbids."""
    return "/".join(map(for_windows, PureWindowsPath(name).parts)) if sys.platform == "win32" else name


def _unzip(archive: Path, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    with zipfile.ZipFile(archive) as content:
        for entry in tqdm(content.infolist(), "unpacking", delay=1, leave=False, disable=None):
            entry.filename = entry.filename.replace("\\", "/")
            if is_wanted(entry.filename) and not entry.is_dir():
                entry.filename = _allowed(entry.filename)
                content.extract(entry, folder)  # It writes a link as a plain file.


def _untar(archive: Path, folder: Path, is_wanted: Callable[[str], bool]) -> None:
    with tarfile.open(archive) as content:
        content.extraction_filter = getattr(tarfile, "data_filter", None)  # Python has it from 3.11.4.
        for entry in tqdm(content, "unpacking", delay=1, leave=False, disable=None):
            if not (entry.isfile() or entry.isdir()):
                raise BadArchive(f"has a link or a device, which could point outside the root: {entry.name!r}")
            if is_wanted(entry.name) and entry.isfile():
                entry.name = _allowed(entry.name)
                content.extract(entry, folder, set_attrs=False)
        # tarfile takes a cut between two entries for the end, and stops before the checksum of the compression.
        stream: Any = content.fileobj
        if stream.read(512) != bytes(512):
            raise EOFError
        while stream.read(1 << 20):
            pass
