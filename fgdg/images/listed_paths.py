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
from fgdg.images.walking import SUFFIXES

log = logging.getLogger(__name__)

_URL = re.compile(r"[a-zA-Z][\w+.-]+://|www\.[^/]+\.\w+/")
_ABSOLUTE = re.compile(r"/|[a-zA-Z]:/")
_PROBES = 20
"""The rows that show whether a folder has moved."""


def files_of(paths: pd.Series, root: Path, source: object) -> list[str]:
    """Each path with forward slashes, absolute or from `root`. One that leads to no file stays as it is.

    Args:
        paths: The text of the cells, indexed by their row numbers.
        root: The folder that relative paths start from.
        source: What messages call the table.
    """
    found = [_tidy(path) for path in paths.tolist()]
    for row, path in zip(paths.index, paths.tolist(), strict=True):
        if _URL.match(path) and not path.startswith("file:") and not os.path.lexists(root / path):
            raise FgdgError(
                f"row {row} of {source} has a URL, {path[:100]}, and fgdg reads only files on disk",
                "download the images, and put the path of each file in the column path",
            )
    found = [_with_its_accents(root, path) for path in _after_a_move(found, root, source)]
    return _with_suffixes(found, root, source)


def _tidy(path: str) -> str:
    if path[:1] == path[-1:] == '"':  # As Windows copies a path.
        path = path[1:-1]
    if path.startswith("file:"):
        path = re.sub(r"^file:(//(localhost)?(?=/))?(/(?=[a-zA-Z]:))?", "", unquote(path))
    path = path.replace("\\", "/")
    if path.startswith("~/"):
        return Path(path).expanduser().as_posix()
    return PurePosixPath(path).as_posix() if "./" in path or "//" in path else path


def _with_its_accents(root: Path, path: str) -> str:
    """A table and a disk that come from different systems may encode the same accents differently."""
    if path.isascii():
        return path
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next((spelling for spelling in spellings if os.path.lexists(root / spelling)), path)


def _after_a_move(paths: list[str], root: Path, source: object) -> list[str]:
    """Absolute paths that all lead nowhere are cut to the longest ending that is found under `root`."""
    absolute = [path for path in paths if _ABSOLUTE.match(path)]
    probes = absolute[:: len(absolute) // _PROBES + 1]

    def exists(path: str) -> bool:
        return os.path.lexists(root / _with_its_accents(root, path))

    if not absolute or any(map(exists, probes)):
        return paths
    shared = os.path.commonprefix(absolute)  # noqa: RUF071 - It is cut at a slash below.
    for end in (slash.end() for slash in re.finditer("/+", shared)):
        if sum(exists(path[end:]) for path in probes) > len(probes) / 2:
            log.info("%s lists images in %s, which are now read from %s", source, shared[:end], root)
            return [path[end:] if _ABSOLUTE.match(path) else path for path in paths]
    return paths


def _with_suffixes(paths: list[str], root: Path, source: object) -> list[str]:
    """An id stands for the one image of that name, whatever its suffix, or the zeros that a spreadsheet dropped.

    So does a name in another case, as Windows allows, if a sample of the rows shows that the table has such names.
    """

    @cache
    def images_in(folder: str) -> dict[str, list[str]]:
        names = defaultdict(list)
        with suppress(OSError, ValueError):
            for file in sorted((root / folder).iterdir()):
                if file.suffix.lower() in SUFFIXES:
                    for key in {unicodedata.normalize("NFC", file.stem), _loosely(file.stem), _loosely(file.name)}:
                        names[key].append(file.name)
        return names

    def completed(path: str, are_exact: bool) -> str:
        folder, slash, name = path.rpartition("/")
        if (are_exact and name.lower().endswith(SUFFIXES)) or os.path.isfile(root / path):  # noqa: PTH113
            return path
        known = images_in(folder + slash)
        names = known.get(unicodedata.normalize("NFC", name)) or known.get(_loosely(name), [name])
        if len(names) > 1:
            raise FgdgError(f"{path} in {source} could be {listing(names)}", "add the suffix of the one that is meant")
        return folder + slash + names[0]

    are_exact = all(completed(path, False) == path for path in paths[:: len(paths) // _PROBES + 1])
    found = [completed(path, are_exact) for path in paths]
    if not any(path.lower().endswith(SUFFIXES) or os.path.isfile(root / path) for path in found):  # noqa: PTH113
        raise FgdgError(
            f"the paths in {source} have no image's suffix, and there is no file such as {root / found[0]}.jpg",
            f"if they are ids, set {setting('data.root')} to the folder of the images that are named after them",
            "or give each file's path, with its suffix",
        )
    return found


def _loosely(name: str) -> str:
    """A key that no exact name has, since it begins with a slash."""
    return "/" + re.sub(r"^0*(\d+)(\.0)?$", r"\1", unicodedata.normalize("NFC", name).casefold())
