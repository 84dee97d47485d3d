"""The augmentations that follow the crop, on a whole batch and on the model's device.

The random numbers are drawn on the host and sent ahead, so the host never waits for the device.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import conv2d, pad

from fgdg.data.contracts import AdaptationBatch, Batch
from fgdg.images.augment import BLUR_SHARE, BLUR_SIGMAS, GREY_SHARE, augmentation, seeded_transforms
from fgdg.ops import ranks
from fgdg.ops.draws import to_device
from fgdg.seeds import derive


def augment_training_batch(
    batch: Batch | AdaptationBatch, jitter: float, names: Sequence[str], seed: int
) -> Batch | AdaptationBatch:
    """What a training loader gave, with all its images augmented."""
    if isinstance(batch, Batch):
        return batch._replace(images=augment_batch(batch.images, jitter, names, seed))
    labelled = batch.labelled._replace(images=augment_batch(batch.labelled.images, jitter, names, seed))
    return AdaptationBatch(labelled, augment_batch(batch.unlabelled, jitter, names, derive(seed, "unlabelled")))


@torch.no_grad()
def augment_batch(images: Tensor, jitter: float, names: Sequence[str], seed: int) -> Tensor:
    """Augment this rank's images (B, 3, H, W) in [0, 1]. Each gets its own draws, as part of the global batch."""
    generator, dtype = torch.Generator().manual_seed(seed), images.dtype
    everyone = len(images) * ranks.world_size()
    draws = ranks.own_rows(torch.rand(everyone, 7, generator=generator))
    seeds = ranks.own_rows(torch.randint(2**62, (everyone, 2), generator=generator))
    draws = to_device(draws, images.device)
    *colour, grey, blurred, width = draws.T[..., None, None, None]
    images = images.float()
    if jitter:
        least = max(0, 1 - jitter)
        factors = [least + share * (1 + jitter - least) for share in colour[:3]]
        images = adjust_colours(images, factors[0], factors[1], factors[2], (2 * colour[3] - 1) * min(jitter, 0.5))
    for name in names:
        if name == "greyscale":
            images = torch.where(grey < GREY_SHARE, _luminance(images), images)
        elif name == "blur":
            least, most = (share * images.shape[3] for share in BLUR_SIGMAS)
            sigma = (least + width * (most - least)).flatten()
            images = torch.where(blurred < BLUR_SHARE, blur(images, sigma, math.ceil(3 * most)), images)
        else:
            images = _one_by_one(images, name, seeds[:, int(name == "rand_augment")].tolist())
    return images.to(dtype)


def adjust_colours(images: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor) -> Tensor:
    """ColorJitter's four changes in this order, with a factor (B, 1, 1, 1) for each image. Hue is in turns."""
    images = (images * brightness).clamp_(0, 1)
    images = _luminance(images).mean((2, 3), keepdim=True).lerp(images, contrast).clamp_(0, 1)
    images = _luminance(images).lerp(images, saturation).clamp_(0, 1)
    red, green, blue = images.split(1, 1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    steps = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, steps) / chroma.clamp_min(1e-12) + 6 * hue
    sector = torch.cat([sixths + 5, sixths + 3, sixths + 1], 1) % 6
    return value - chroma * torch.minimum(sector, 4 - sector).clamp_(0, 1)


def blur(images: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """A Gaussian blur with a standard deviation (B) for each image, in pixels."""
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigma[:, None]) ** 2).softmax(1).repeat_interleave(3, 0)
    planes = pad(images, [radius] * 4, "replicate").flatten(0, 1)[None]
    planes = conv2d(planes, kernels[:, None, None, :], groups=len(kernels))
    return conv2d(planes, kernels[:, None, :, None], groups=len(kernels)).view_as(images)


def _luminance(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, 1)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def _one_by_one(images: Tensor, name: str, seeds: list[int]) -> Tensor:
    """A policy picks other operations for each image, and works on bytes."""
    augmented = []
    for image, seed in zip((images * 255).round().byte(), seeds, strict=True):
        with seeded_transforms(seed):
            augmented.append(augmentation(name)(image))
    return torch.stack(augmented) / 255
