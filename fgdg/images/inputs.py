"""The forms that an image comes in, and the one function that opens them all."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from fgdg.errors import FgdgError
from fgdg.images.augment import seeded_transforms
from fgdg.images.reading import UnreadableImage, as_image, read_image
from fgdg.images.rendering import Rendering
from fgdg.images.videos import read_frame


@dataclass(frozen=True)
class Region:
    """A part of a file: a box, a video's frame, or a box in such a frame.

    Args:
        path: The file.
        box: Left, top, right and bottom, in pixels of the upright image.
        frame: Its number, from 0.
    """

    path: Path
    box: tuple[float, float, float, float] | None
    frame: int | None = None

    def __str__(self) -> str:
        frame = "" if self.frame is None else f" frame {self.frame}"
        box = "" if self.box is None else f" [{' '.join(f'{side:g}' for side in self.box)}]"
        return f"{self.path}{frame}{box}"

    @property
    def part(self) -> str:
        """What tells it from the file's other regions, in a cache's key."""
        return repr(self.box) if self.frame is None else f"{self.box} of frame {self.frame}"


@dataclass(frozen=True, eq=False)
class Item:
    """The image at one place of a torch Dataset of (image, label), not yet loaded."""

    dataset: Any
    place: int
    name: str

    def __str__(self) -> str:
        return self.name

    def load(self, seed: int = 0) -> Any:
        """The image as the Dataset gives it. The seed decides any random transform of its own."""
        try:
            with seeded_transforms(seed):
                return self.dataset[self.place][0]
        except Exception as error:  # A user's Dataset may raise anything.
            raise UnreadableImage(f"cannot read the image {self}: {type(error).__name__}: {error}") from error


ImageInput = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor | Region | Item


def open_image(
    source: ImageInput, least_side: int | None = None, rendering: Rendering | None = None, seed: int = 0
) -> Image.Image:
    """The upright 8-bit RGB image. A file may come smaller than it is, with both sides at least `least_side`."""
    if isinstance(source, str | os.PathLike):
        return read_image(Path(source), least_side, rendering)
    if isinstance(source, Region):
        if source.frame is None:
            image = read_image(source.path, None, rendering)
        else:
            image = as_image(read_frame(source.path, source.frame), rendering)
        if source.box is None:
            return image
        left, top, right, bottom = source.box
        inside = max(0, int(left)), max(0, int(top)), min(image.width, round(right)), min(image.height, round(bottom))
        if inside[0] >= inside[2] or inside[1] >= inside[3]:
            raise UnreadableImage(f"the box of {source} holds none of its {image.width} x {image.height} pixels")
        return image.crop(inside)
    return as_image(source.load(seed) if isinstance(source, Item) else source, rendering)


def part_as_text(region: Region) -> str:
    """A region as a table's column `box` holds it: `10 20 110 220`, `frame 12` or `10 20 110 220 frame 12`."""
    sides = [f"{side:.12g}" for side in region.box or ()]
    return " ".join(sides if region.frame is None else [*sides, "frame", str(region.frame)])


def parse_part(text: str, path: Path) -> Region:
    """The reverse of `part_as_text`."""
    sides, word, frame = text.partition("frame ")
    if not (word and frame.isdecimal()):
        return Region(path, parse_box(text, str(path)))
    return Region(path, parse_box(sides, str(path)) if sides else None, int(frame))


def parse_box(text: str, path: str) -> tuple[float, float, float, float]:
    """Four numbers, with spaces or commas between them and perhaps brackets around them."""
    try:
        left, top, right, bottom = map(float, text.strip("[]() ").replace(",", " ").split())
    except ValueError:
        left = top = right = bottom = 0
    if not (-np.inf < left < right < np.inf and -np.inf < top < bottom < np.inf) or max(right, bottom) <= 1:
        raise FgdgError(
            f"{path} has the box {text}",
            "write its left, top, right and bottom in pixels, as in 10 20 110 220, or leave the cell empty",
        )
    return left, top, right, bottom
