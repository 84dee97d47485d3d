"""Finding image files and decoding them."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from fgdg.errors import FgdgError

SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")


class UnreadableImage(FgdgError):
    """An image file that is missing or cannot be decoded."""


def list_images(root: Path) -> list[str]:
    """The images below `root`, as sorted relative paths with forward slashes. Hidden files and folders are left out."""
    found = []
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        relative = Path(folder).relative_to(root).as_posix()
        prefix = "" if relative == "." else f"{relative}/"
        found += [prefix + name for name in files if name.lower().endswith(SUFFIXES) and not name.startswith(".")]
    return sorted(found)


def read_image(path: Path, least_side: int | None = None) -> Image.Image:
    """Decode an upright RGB image. A JPEG may come smaller than it is, with both sides at least `least_side`."""
    try:
        with Image.open(path) as image:
            if least_side:
                image.draft("RGB", (least_side, least_side))
            ImageOps.exif_transpose(image, in_place=True)
            return image.convert("RGB")
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        reason = "not an image" if isinstance(error, UnidentifiedImageError) else getattr(error, "strerror", None)
        raise UnreadableImage(f"cannot read the image {path}: {reason or error}") from error


def find_unreadable(paths: Sequence[Path]) -> dict[Path, str]:
    """Decode every file, and give the reason for each that fails."""

    def problem(path: Path) -> str | None:
        try:
            read_image(path, least_side=1)
        except UnreadableImage as error:
            return str(error)
        return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return {path: reason for path, reason in zip(paths, pool.map(problem, paths), strict=True) if reason}
