"""Finding image files and decoding them."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from tqdm import tqdm

from fgdg.errors import FgdgError

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".avif"),
    ".heic",  # Pillow cannot read these. They are listed so that a phone's photographs are reported, not passed over.
)

_P = TypeVar("_P", str, Path)


class UnreadableImage(FgdgError):
    """An image file that is missing or cannot be decoded."""


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that systems leave beside the data, such as `.DS_Store` and `._bird.jpg`."""
    return name.startswith((".", "__MACOSX"))


def list_images(root: Path, enter: Callable[[Path], bool] | None = None) -> list[str]:
    """The images below `root`, as sorted relative paths with forward slashes. Hidden files and folders are left out.

    Args:
        root: The folder to search. If there is none, the list is empty.
        enter: Says whether a folder is worth searching.
    """

    def search(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
        if (real := folder.resolve()) in above:  # A link back up the tree.
            return
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not is_hidden(entry.name) and entry.name != "lost+found"]
        for entry in entries:
            if not entry.is_dir():
                if entry.name.lower().endswith(SUFFIXES):
                    yield prefix + entry.name
            elif enter is None or enter(folder / entry.name):
                yield from search(folder / entry.name, f"{prefix}{entry.name}/", (*above, real))

    try:
        return sorted(search(root, "", ())) if root.is_dir() else []
    except OSError as error:
        raise FgdgError(
            f"cannot list {error.filename}: {error.strerror}", "make it readable, or move it out of the images' folder"
        ) from error


def read_image(path: Path, least_side: int | None = None) -> Image.Image:
    """Decode an upright RGB image. A JPEG may come smaller than it is, with both sides at least `least_side`."""
    try:
        with Image.open(path) as image:
            if least_side:
                image.draft("RGB", (least_side, least_side))
            ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(image)
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise UnreadableImage(f"cannot read the image {path}: {_reason(error)}") from error


def find_unreadable(paths: Sequence[_P], root: Path = Path()) -> dict[_P, str]:
    """Decode every file, and give the reason for each that fails."""

    def problem(path: _P) -> str | None:
        try:
            read_image(root / path, least_side=1)
        except UnreadableImage as error:
            return str(error)
        return None

    problems: dict[_P, str] = {}
    bar = tqdm(desc="checking images", total=len(paths), delay=3, leave=False, disable=None)
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool, bar:
        for start in range(0, len(paths), 1024):  # `map` would queue every file at once.
            part = paths[start : start + 1024]
            problems |= {path: reason for path, reason in zip(part, pool.map(problem, part), strict=True) if reason}
            bar.update(len(part))
    return problems


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255, which turns them white.
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values run from {values.min()} to {values.max()}, not within 0 to {white}")
        image = Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    if image.has_transparency_data:  # What lies under a transparent pixel is arbitrary, and often black.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image, or not in a supported format"
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
    return getattr(error, "strerror", None) or str(error)
