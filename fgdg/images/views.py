"""From an image to the square tensor that a model sees. A view is the same pixels with and without the cache."""

import math
import os
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from PIL import Image
from torch import Tensor
from torchvision.transforms import v2

from fgdg.images.augment import augmentation, find_transform, seeded_transforms, transformed
from fgdg.images.cache import cached
from fgdg.images.inputs import ImageInput, Region, open_image
from fgdg.images.rasters import is_jpeg
from fgdg.images.rendering import Rendering
from fgdg.images.task import Task

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the image's sides."""

_WIDEST = math.log(4 / 3)


@dataclass(frozen=True)
class Views:
    """The training and evaluation views of an image, each uint8 (3, size, size). See `DomainData` for the fields."""

    size: int
    test_crop: float = 1.0
    crop_area: float = 1.0
    flip: bool = False
    vertical_flip: bool = False
    jitter: float = 0.0
    cache: Path | None = None
    squash: bool = True
    augment: tuple[str, ...] = ()
    transform: Any = None
    rendering: Rendering = field(default_factory=Rendering)
    centred: bool = False
    """Whether a random crop keeps the image's centre in its own, for a model that reads only that."""

    @classmethod
    def for_task(cls, task: Task) -> Self:
        """The views that a model of this task is scored on."""
        return cls(task.image_size, task.test_crop, rendering=Rendering.stored(task.rendering))

    def evaluation(self, source: ImageInput) -> Tensor:
        """The centre of the image, squashed to a square: what an ordinary decoder and a bilinear resize give."""

        def centre() -> Image.Image:
            margin = (1 - self.test_crop) / 2
            # A JPEG that is decoded at a reduced size moves a feature by a hundredth, and now and then an answer.
            whole = isinstance(source, str | os.PathLike) and is_jpeg(Path(source))
            image = open_image(source, None if whole else math.ceil(self.size / self.test_crop), self.rendering)
            return self._cropped(image, (margin, margin, 1 - margin, 1 - margin))

        recipe = f"centre of the whole {self.size} {self.test_crop}"
        return v2.functional.pil_to_tensor(self._cached(source, recipe, centre))

    def training(self, source: ImageInput, seed: int) -> Tensor:
        """A random crop, flipped and augmented. The seed decides it, whichever worker loads it."""
        generator, image = random.Random(seed), self._reduced(source, seed)
        box = self._random_box(generator) if self.squash else self._true_box(generator, image.width / image.height)
        image = self._cropped(image, _centred(box) if self.centred else box)
        if generator.random() < 0.5 and self.flip:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if generator.random() < 0.5 and self.vertical_flip:
            image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        if self.steps:
            with seeded_transforms(seed):
                for step in self.steps:
                    image = step(image)
        return v2.functional.pil_to_tensor(image)

    @cached_property
    def steps(self) -> list[Callable[[Image.Image], Image.Image]]:
        """What follows the crop and the flips, in order."""
        jitter = [v2.ColorJitter(self.jitter, self.jitter, self.jitter, min(self.jitter, 0.5))] if self.jitter else []
        own = [] if self.transform is None else [partial(transformed, transform=find_transform(self.transform))]
        return [*jitter, *map(augmentation, self.augment), *own]

    def _random_box(self, generator: random.Random) -> Box:
        """A crop of the image as if it had first been squashed to a square, as in FSDG."""
        area = generator.uniform(self.crop_area, 1)
        # Aspect ratios from 3/4 to 4/3, as far as a crop of this area fits.
        widest = min(_WIDEST, -math.log(area))
        ratio = math.exp(generator.uniform(-widest, widest))
        return _placed(generator, min(1, math.sqrt(area * ratio)), min(1, math.sqrt(area / ratio)))

    def _true_box(self, generator: random.Random, aspect: float) -> Box:
        """A crop whose own pixels are from 3/4 to 4/3 as wide as high. DomainBed and FACT use RandomResizedCrop so."""
        for _ in range(10):
            area, ratio = generator.uniform(self.crop_area, 1), math.exp(generator.uniform(-_WIDEST, _WIDEST)) / aspect
            if area * max(ratio, 1 / ratio) <= 1:
                return _placed(generator, math.sqrt(area * ratio), math.sqrt(area / ratio))
        width, height = min(1, 4 / 3 / aspect), min(1, 4 / 3 * aspect)
        return (1 - width) / 2, (1 - height) / 2, (1 + width) / 2, (1 + height) / 2

    def _reduced(self, source: ImageInput, seed: int) -> Image.Image:
        """The image, shrunk by whole factors as far as a crop of half its side, or the least crop, keeps its detail."""
        least = math.sqrt(self.crop_area * 3 / 4)
        side = math.ceil(self.size / max(0.5, self.crop_area if self.squash else 0, least))

        def shrunk() -> Image.Image:
            image = open_image(source, side, self.rendering, seed)
            factors = max(1, image.width // side), max(1, image.height // side)
            return image.reduce(factors if self.squash else min(factors))

        return self._cached(source, f"{'reduced' if self.squash else 'scaled'} {side}", shrunk)

    def _cached(self, source: ImageInput, recipe: str, make: Callable[[], Image.Image]) -> Image.Image:
        if isinstance(source, Region):
            recipe += f" {source.part}"
            source = source.path
        if self.cache is None or not isinstance(source, str | os.PathLike):
            return make()
        return cached(self.cache, Path(source), f"{recipe} {self.rendering!r}", make)

    def _cropped(self, image: Image.Image, box: Box) -> Image.Image:
        left, top, right, bottom = box
        pixels = (left * image.width, top * image.height, right * image.width, bottom * image.height)
        return image.resize((self.size, self.size), Image.Resampling.BILINEAR, pixels)


def _centred(box: Box) -> Box:
    left, top, right, bottom = box
    across = (1 - (right - left)) / 2
    down = (1 - (bottom - top)) / 2
    return across, down, 1 - across, 1 - down


def _placed(generator: random.Random, width: float, height: float) -> Box:
    left, top = generator.uniform(0, 1 - width), generator.uniform(0, 1 - height)
    return left, top, min(1, left + width), min(1, top + height)
