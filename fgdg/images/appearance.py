"""A few numbers for how an image looks, whatever it shows. They put a change of site into plain words."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor

from fgdg.images.inputs import open_image
from fgdg.images.reading import UnreadableImage
from fgdg.images.rendering import Rendering
from fgdg.images.task import Task

MEASURES = ("brightness", "saturation", "sharpness", "contrast", "warmth", "greenness")
"""Checkpoints store them in this order."""
MOST_IMAGES = 200
"""How many images stand for a collection."""
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_LARGEST_SIDE = 224
_COARSE_STEP = 4
_FLOOR = 0.02
"""Added to a divisor, so that the noise of a black frame is not magnified."""


def appearance(images: Sequence[Any], task: Task) -> Tensor:
    """(N, measures), at about the size at which the task's model sees the images. An unreadable one gets NaN."""
    side = max(2 * _COARSE_STEP, min(task.image_size, _LARGEST_SIDE))
    rendering = Rendering.stored(task.rendering)

    def of_one(image: Any) -> list[float]:
        try:
            square = ImageOps.fit(open_image(image, side, rendering), (side, side))
        except UnreadableImage:
            return [np.nan] * len(MEASURES)
        return _measures(np.asarray(square, np.float32) / 255)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return torch.tensor(list(pool.map(of_one, images))).reshape(len(images), len(MEASURES))


def _measures(pixels: np.ndarray) -> list[float]:
    """Of pixels (H, W, 3) in [0, 1]. All but the first are ratios, so that darkness alone does not change them."""
    luma = pixels @ _LUMA
    red, green, blue = pixels.mean((0, 1))
    brightness = luma.mean()
    saturation = np.ptp(pixels, axis=2).mean() / (pixels.max(2).mean() + _FLOOR)
    sharpness = _roughness(luma, 1) / (_roughness(luma, _COARSE_STEP) + 1e-3)
    contrast = luma.std() / (brightness + _FLOOR)
    warmth = (red - blue) / (red + green + blue + _FLOOR)
    greenness = (green - (red + blue) / 2) / (red + green + blue + _FLOOR)
    return [float(value) for value in (brightness, saturation, sharpness, contrast, warmth, greenness)]


def _roughness(luma: np.ndarray, step: int) -> float:
    """The root mean square of the difference between pixels that lie `step` apart."""
    down = luma[step:] - luma[:-step]
    across = luma[:, step:] - luma[:, :-step]
    return float(np.sqrt((np.square(down).mean() + np.square(across).mean()) / 2))
