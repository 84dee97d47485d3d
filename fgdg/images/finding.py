"""The images that a user gives to a trained model: files, folders to search, and images in memory."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from fgdg.errors import FgdgError, listing
from fgdg.images.walking import SUFFIXES, list_images

log = logging.getLogger(__name__)


def find_images(given: Any, videos: bool = False) -> list[Any]:
    """Each image or file that is given, and the files below each folder. No file is listed twice."""
    found: dict[Any, Any] = {}
    empty = []
    for place, item in enumerate(_items(given)):
        if not isinstance(item, str | os.PathLike):
            found[place] = item
            continue
        path = Path(item).expanduser()
        if not (path.exists() or path.is_symlink()):
            raise FgdgError(f"there is no file or folder {path}", "give image files, or folders that hold them")
        files = [str(path / name) for name in list_images(path, videos=videos)] if path.is_dir() else [str(path)]
        found |= {file: file for file in files}
        if not files:
            empty.append(path)
    if not found:
        raise FgdgError(
            f"no images in {listing(empty)}" if empty else "no images were given",
            f"give image files, or folders with files that end in {listing(SUFFIXES, 8)}",
        )
    if empty:
        log.warning("no images in %s", listing(empty))
    return list(found.values())


def names_of(images: Sequence[Any]) -> list[str]:
    """What the column `path` holds. An image in memory goes by its place, counted from 0."""
    in_memory = Image.Image | np.ndarray | Tensor
    return [f"<image {place}>" if isinstance(image, in_memory) else str(image) for place, image in enumerate(images)]


def given_folders(given: Any) -> list[Path]:
    """The folders among what `find_images` is given."""
    paths = [Path(item).expanduser() for item in _items(given) if isinstance(item, str | os.PathLike)]
    return [path for path in paths if path.is_dir()]


def _items(given: Any) -> Iterable[Any]:
    if isinstance(given, np.ndarray | Tensor) and not (isinstance(given, np.ndarray) and given.dtype.kind in "OU"):
        return list(given) if given.ndim == 4 else [given]
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
