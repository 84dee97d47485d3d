"""From the paths that a table lists, as they were typed on any system, to the files on this disk."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pandas as pd

from fgdg.errors import FgdgError, listing, setting
from fgdg.images.walking import SUFFIXES, VIDEO_SUFFIXES

log = logging.getLogger(__name__)

_URL = re.compile(r"(?!file:)[a-zA-Z][\w+.-]+://|www\.[^/]+\.\w+/")
_PROBES = 20
"""The rows that show whether a folder has moved."""


def files_of(paths: pd.Series, root: Path, source: object) -> list[str]:
    """Each path with forward slashes, absolute or from `root`. One that leads to no file stays as it is.

    Args:
        paths: The text of the cells, indexed by their row numbers.
        root: The folder that relative paths start from.
        source: What messages call the table.
    """
    for row, path in paths.items():
        if _URL.match(path) and not _spelling(root, path):
            raise FgdgError(
                f"row {row} of {source} has a URL, {path[:100]}, and fgdg reads only files on disk",
                "download the images, and put the path of each file in the column path",
            )
    images_in = cache(_images_by_name)

    def on_disk(path: str) -> str:
        spelling = _spelling(root, path)
        if spelling:
            return spelling
        folder, slash, name = path.rpartition("/")
        names = images_in(root / (folder + slash)).get(_key(name), [name])
        names = [other for other in names if other.rpartition(".")[0] == name] or names
        if len(names) > 1:
            raise FgdgError(f"{path} in {source} could be {listing(names)}", "add the suffix of the one that is meant")
        return folder + slash + names[0]

    found = [on_disk(path) for path in _after_a_move([_tidy(path) for path in paths], root, source)]
    if not any(path.lower().endswith(SUFFIXES + VIDEO_SUFFIXES) or _spelling(root, path) for path in found):
        raise FgdgError(
            f"the paths in {source} have no image's suffix, and there is no file such as {root / found[0]}.jpg",
            f"if they are ids, set {setting('data.root')} to the folder of the images that are named after them",
            "or give each file's path, with its suffix",
        )
    return found


def is_full(path: str) -> bool:
    """Whether a path with forward slashes is absolute on any system."""
    return path.startswith("/") or path[1:3] == ":/"


def _tidy(path: str) -> str:
    path = path.strip('"')  # As Windows copies a path.
    if path.startswith("file:"):
        path = re.sub(r"^file:(//(localhost)?(?=/))?(/(?=[a-zA-Z]:))?", "", unquote(path))
    path = path.replace("\\", "/")
    if path.startswith("~/"):
        return Path(path).expanduser().as_posix()
    return PurePosixPath(path).as_posix() if "./" in path or "//" in path else path


def _spelling(root: Path, path: str) -> str | None:
    """The path as the disk has it, if it is a file. macOS writes an accent as a character of its own."""
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    # Path's own test raises on a name that is too long.
    return next((spelling for spelling in spellings if os.path.isfile(root / spelling)), None)  # noqa: PTH113


def _after_a_move(paths: list[str], root: Path, source: object) -> list[str]:
    """Absolute paths that all lead nowhere are cut to the longest ending that is found under `root`."""
    absolute = list(filter(is_full, paths))
    probes = absolute[:: len(absolute) // _PROBES + 1]
    if any(_spelling(root, path) for path in probes):
        return paths
    shared = os.path.commonprefix(absolute)  # noqa: RUF071 - It is cut at a slash below.
    for end in (slash.end() for slash in re.finditer("/+", shared)):
        if sum(bool(_spelling(root, path[end:])) for path in probes) > len(probes) / 2:
            log.info("%s lists images in %s, which are now read from %s", source, shared[:end], root)
            return [path[end:] if is_full(path) else path for path in paths]
    return paths


def _images_by_name(folder: Path) -> dict[str, list[str]]:
    """The images that a name, or an id without its suffix, stands for."""
    names = defaultdict(list)
    with suppress(OSError, ValueError):
        for file in sorted(folder.iterdir()):
            if file.suffix.lower() in SUFFIXES:
                names[_key(file.stem)].append(file.name)
                names[_key(file.name)].append(file.name)
    return names


def _key(name: str) -> str:
    """Without case, which Windows ignores, and without the zeros that a spreadsheet drops or adds."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", unicodedata.normalize("NFC", name).casefold())
