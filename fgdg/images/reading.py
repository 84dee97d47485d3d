"""Reading images as a model is shown them."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image, UnidentifiedImageError
from tqdm import tqdm

from fgdg.errors import FgdgError
from fgdg.images.rasters import Raster, decode, from_memory
from fgdg.images.rendering import WASHED_OUT, Notes, Rendering, ValueRange, fit

_ALWAYS_8_BIT = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".webp", ".bmp", ".gif", ".avif", ".heic", ".heif", ".hif")
_FITTED_ON, _NAMED = 256, 3
"""The images that a range is fitted on, and those that are named in warnings of one kind."""

log = logging.getLogger(__name__)

_P = TypeVar("_P", str, Path)


class UnreadableImage(FgdgError):
    """An image file that is missing or cannot be decoded."""


def read_image(path: str | Path, least_side: int | None = None, rendering: Rendering | None = None) -> Image.Image:
    """The upright 8-bit RGB image that a model is shown. One that comes out black or flat is warned of.

    Args:
        path: An image file.
        least_side: Lets a large file be decoded faster at a smaller size, with both sides at least this.
        rendering: The bands and value range of a trained model. By default, those that the image suggests.
    """
    return _warned(Path(path), rendering or Rendering(), least_side)


def as_image(image: Any, rendering: Rendering | None = None) -> Image.Image:
    """What `read_image` gives, for a PIL image, or an array or tensor with its bands first or last."""
    rendering = rendering or Rendering()
    if "float" not in rendering.ranges and not rendering.stretch and _is_unit_float(image):
        # In memory this is an ordinary photo, and a dark one must not be stretched.
        return inspect_image(image, Rendering(rendering.bands, {"float": (0, 1)}))[0]
    return _warned(image, rendering)


def inspect_image(source: Any, rendering: Rendering, least_side: int | None = None) -> tuple[Image.Image, Notes]:
    """The image at a Path or in memory as a model is shown it, and what is doubtful about that."""
    try:
        return rendering.show(_raster(source, least_side))
    except Exception as error:  # The decoders raise many types on damaged files.
        raise UnreadableImage(f"cannot read {_name(source)}: {_reason(error)}") from error


def fit_rendering(
    sources: Sequence[Any], bands: Sequence[int] | None = None, value_range: ValueRange = None
) -> Rendering:
    """How to show images like these files or arrays: the settings that are given, and a fitted range if none is."""
    places = [
        place
        for place, source in enumerate(sources)
        if not (isinstance(source, str | Path) and str(source).lower().endswith(_ALWAYS_8_BIT))
    ]

    def rasters() -> Iterator[Raster]:
        for place in places[:: -(-len(places) // _FITTED_ON) or 1]:
            source = Path(source) if isinstance(source := sources[place], str) else source
            with suppress(Exception):  # It is reported when the images are checked.
                if not (_is_8_bit_png(source) if isinstance(source, Path) else _is_unit_float(source)) or bands:
                    yield _raster(source)

    rendering = fit(rasters(), bands, value_range)
    if str(rendering):
        log.info("images are shown with %s", rendering)
    return rendering


def find_unreadable(
    paths: Sequence[_P],
    root: Path = Path(),
    rendering: Rendering | None = None,
    notes: dict[_P, Notes] | None = None,
) -> dict[_P, str]:
    """Decode every file, and give the reason for each that fails. Remarks go into `notes`, or else into warnings."""
    rendering = rendering or Rendering()

    def outcome(path: _P) -> str | Notes:
        try:
            # At the smallest size, a few bright specks are averaged away.
            found = inspect_image(root / path, rendering, least_side=1)[1]
            return found and inspect_image(root / path, rendering, least_side=512)[1]
        except UnreadableImage as error:
            return str(error)

    problems: dict[_P, str] = {}
    bar = tqdm(desc="checking images", total=len(paths), delay=3, leave=False, disable=None)
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool, bar:
        for start in range(0, len(paths), 1024):  # `map` would queue every file at once.
            part = paths[start : start + 1024]
            for path, found in zip(part, pool.map(outcome, part), strict=True):
                if isinstance(found, str):
                    problems[path] = found
                elif notes is None:
                    warn_of(root / path, found, rendering)
                elif found:
                    notes[path] = found
                    for kind in found:
                        rendering.reported.setdefault(kind, set()).add(_name(root / path))
            bar.update(len(part))
    return problems


def _raster(source: Any, least_side: int | None = None) -> Raster:
    return decode(source, least_side) if isinstance(source, Path) else from_memory(source)


def _warned(source: Any, rendering: Rendering, least_side: int | None = None) -> Image.Image:
    image, notes = inspect_image(source, rendering, least_side)
    warn_of(source, notes, rendering)
    washed_out = {kind: notes[kind] for kind in WASHED_OUT if kind in notes}
    if washed_out and isinstance(source, Path):
        rendering.washed_out[source] = washed_out
    return image


def warn_of(source: Any, notes: Notes, rendering: Rendering) -> None:
    """Log an image's notes, unless it or enough others of their kind have been named."""
    for kind, note in notes.items():
        named = rendering.reported.setdefault(kind, set())
        if len(named) <= _NAMED and _name(source) not in named:
            named.add(_name(source))
            if len(named) <= _NAMED:
                log.warning("%s %s", _name(source), note)
            else:
                log.warning("there are more %s; `fgdg check` lists them", kind)


def _is_8_bit_png(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(25)
    return head.startswith(b"\x89PNG") and head[24] <= 8


def _is_unit_float(image: Any) -> bool:
    with suppress(Exception):
        return "float" in str(image.dtype) and bool(0 <= image.min() <= image.max() <= 1)
    return False


def _name(source: Any) -> str:
    return f"the image {source}" if isinstance(source, Path) else f"an image given as {type(source).__name__}"


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image, or not in a supported format"
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels"
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or "it is damaged"
