"""Augmentations that follow the crop: those that have a name, and a user's own."""

import inspect
import random
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import numpy as np
import torch
from PIL import Image, ImageFilter
from torchvision.transforms import v2

from fgdg.errors import FgdgError, listing, require, setting
from fgdg.extensions import imported
from fgdg.images.reading import UnreadableImage, as_image

AUGMENTATIONS = ("rand_augment", "trivial_augment", "greyscale", "blur")
GREY_SHARE, BLUR_SHARE = 0.1, 0.5
"""The shares of images that turn grey, as in DomainBed, and that are blurred, as in SimCLR."""
BLUR_SIGMAS = 0.1 / 224, 2 / 224
"""The blur's least and greatest standard deviation, as shares of the image's side."""

_SPELLINGS = {name.replace("_", ""): name for name in AUGMENTATIONS} | {
    "grayscale": "greyscale",
    "trivialaugmentwide": "trivial_augment",
}
_SEEDING = threading.RLock()


def augmentation_names(given: Sequence[str] | str | None) -> tuple[str, ...]:
    """The names in one spelling: `RandAugment` is `rand_augment`."""
    names = [given] if isinstance(given, str) else list(given or ())
    keys = [re.sub(r"[\s_-]", "", str(name).lower()) for name in names]
    require(set(keys) <= set(_SPELLINGS), "data.augment", names, f"a list of any of {listing(AUGMENTATIONS)}")
    return tuple(dict.fromkeys(_SPELLINGS[key] for key in keys))


@cache
def augmentation(name: str) -> Callable[[Any], Any]:
    """One of `AUGMENTATIONS`. It draws from torch's global generator."""
    if name == "blur":
        return _blur
    if name == "greyscale":
        return v2.RandomGrayscale(GREY_SHARE)
    policy = v2.RandAugment if name == "rand_augment" else v2.TrivialAugmentWide
    return policy(interpolation=v2.InterpolationMode.BILINEAR, fill=128)


@contextmanager
def seeded_transforms(seed: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, which transforms draw from, and then put them back."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        python, numpy = random.getstate(), np.random.get_state()
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def transform_name(transform: Any) -> str | None:
    """The text that stands for a user's transform in stored files: its import path, or else a description."""
    if transform is None or isinstance(transform, str):
        return transform
    require(callable(transform), "data.transform", transform, "a function of a PIL image, or the import path of one")
    if inspect.isfunction(transform) or inspect.isclass(transform):
        return f"{transform.__module__}.{transform.__qualname__}"
    return f"<{' '.join(re.sub(r' at 0x[0-9a-fA-F]+', '', repr(transform)).split())}>"


def find_transform(transform: Any) -> Callable[[Image.Image], Any]:
    """The callable that a user gave or named. A class is built without arguments. Nothing is imported."""
    found = imported(transform) if isinstance(transform, str) else transform
    if not callable(found):
        raise FgdgError(
            f"the transform {transform} was not found",
            f"give it as {setting('data.transform')}: a callable in Python, or a path such as mine.Transform",
            "a checkpoint holds only its name, so it has to be given again to resume",
        )
    try:
        return cast(Any, found() if inspect.isclass(found) else found)
    except TypeError as error:
        raise FgdgError(
            f"the transform {transform_name(transform)} cannot be built without arguments: {error}",
            "build it in a file of your own, and name that object, as in mine.transform",
        ) from error


def transformed(image: Image.Image, transform: Callable[[Image.Image], Any]) -> Image.Image:
    """What a user's transform makes of an image, as 8-bit RGB of the same size."""
    result = transform(image)
    remedy = "return a PIL image, or an array or tensor of uint8 or of floats from 0 to 1"
    if "float" in str(getattr(result, "dtype", "")):
        least, most = float(result.min()), float(result.max())
        # Noise and sharpening overshoot a little. Normalising goes much further.
        if not -0.5 <= least <= most <= 1.5:
            raise FgdgError(
                f"{setting('data.transform')} gave values from {least:.3g} to {most:.3g}",
                f"{remedy}; leave out Normalize, since each backbone normalises its own input",
            )
        result = result.clip(0, 1)
    try:
        result = result.convert("RGB") if isinstance(result, Image.Image) else as_image(result)
    except UnreadableImage as error:
        raise FgdgError(f"{setting('data.transform')} gave a {type(result).__name__}, and no image", remedy) from error
    return result.resize(image.size, Image.Resampling.BILINEAR)


def _blur(image: Image.Image) -> Image.Image:
    chance, share = torch.rand(2).tolist()
    least, most = BLUR_SIGMAS
    sigma = image.width * (least + share * (most - least))
    return image.filter(ImageFilter.GaussianBlur(sigma)) if chance < BLUR_SHARE else image
