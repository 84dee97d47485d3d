"""Finding a benchmark's class folders, wherever below the root its archives were unpacked."""

import functools
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from fgdg.errors import FgdgError, listing
from fgdg.images.walking import list_images

Folders = tuple[str, ...]
"""The folders above an image, outermost first. They begin with the last two of the root's own path."""


def find_classes(
    root: Path,
    recognise: Callable[[Folders], tuple[str, str] | None],
    enter: Callable[[Path], bool] | None = None,
    parts: int = 1,
) -> pd.DataFrame:
    """The path, domain and label of each image in a class folder.

    Args:
        root: The folder to search.
        recognise: Gives a folder's domain and label, or None if it is no class folder.
        enter: Says whether a folder is worth searching.
        parts: How many of the last folders tell one from another. Two that agree in them are copies.
    """
    above = root.resolve().parts[-2:]
    copies: dict[tuple[str, str], list[str]] = {}

    @functools.cache
    def meaning(folder: str) -> tuple[str, str] | None:
        if found := recognise((*above, *folder.split("/"))):
            copies.setdefault((found[0], "/".join(folder.split("/")[-parts:]).replace(" ", "_")), []).append(folder)
        return found

    paths = [path for path in list_images(root, enter) if meaning(path.rpartition("/")[0])]
    for (domain, _), folders in copies.items():
        if len(folders) > 1:
            raise FgdgError(
                f"several folders under {root} look like the same class of {domain}: {listing(folders, 3)}",
                "keep one copy of each archive there, laid out as it unpacks",
            )
    meanings = (meaning(path.rpartition("/")[0]) for path in paths)
    return pd.DataFrame({"path": paths}, dtype=str).join(pd.DataFrame(meanings, columns=["domain", "label"], dtype=str))
