"""The pass over images: decoding ahead, running a function on each batch, and keeping what it gives."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fgdg.backbones.norms import in_evaluation_mode
from fgdg.evaluation.outputs import row_blocks
from fgdg.images.reading import UnreadableImage
from fgdg.images.views import Views
from fgdg.model.stored_features import StoredFeatures
from fgdg.progress import progress


class Decoded(NamedTuple):
    """A batch of images."""

    problems: list[str | None]
    """For each, why it cannot be read."""
    images: Tensor
    """(B, 3, H, W) in [0, 1], for the B that can."""


class Embedded(NamedTuple):
    """What a pass over N images gives."""

    features: Tensor
    """(B, D), on the CPU, for the B images that can be read."""
    readable: np.ndarray
    """(N), the mask of those."""
    problems: dict[int, str]
    """For the place of each other image, why it cannot."""


def pass_over(
    images: Sequence[Any],
    views: Views,
    function: Callable[[Tensor], Tensor],
    width: int,
    batch_size: int,
    stored: StoredFeatures | None = None,
) -> Embedded:
    """Run `function`, from images (B, 3, H, W) in [0, 1] to rows (B, width), over all that `stored` does not hold."""
    features = torch.empty(len(images), width)
    problems: dict[int, str] = {}
    missing = list(range(len(images))) if stored is None else stored.read_into(features)
    seeds = None if stored is None else stored.seeds_of(missing)
    batches = read_batches(views, [images[place] for place in missing], batch_size, seeds)
    with progress("embedding", len(missing)) as advance:
        for start, batch in zip(range(0, len(missing), batch_size), batches, strict=True):
            places = missing[start : start + batch_size]
            problems |= {place: problem for place, problem in zip(places, batch.problems, strict=True) if problem}
            done = [place for place in places if place not in problems]
            if done:
                features[done] = function(batch.images).cpu()
            if stored is not None:
                stored.write(done, features)
            advance(len(places))
    return without_unreadable(features, problems)


def without_unreadable(features: Tensor, problems: dict[int, str]) -> Embedded:
    """The other rows move up in the same memory: one unreadable file among a million must not double it."""
    readable = np.ones(len(features), bool)
    readable[list(problems)] = False
    kept = np.flatnonzero(readable)
    if problems:
        for rows in row_blocks(len(kept), features.shape[1]):
            features[rows] = features[kept[rows]]
    return Embedded(features[: len(kept)], readable, dict(sorted(problems.items())))


def images_at_once(device: torch.device, size: int, most: int) -> int:
    """A CPU is fastest on a few images for each thread, whose activations stay in its cache."""
    return min(most, max(1, 4 * torch.get_num_threads() * 224**2 // size**2)) if device.type == "cpu" else most


def read_batches(
    views: Views, images: Sequence[Any], batch_size: int, seeds: Sequence[int] | None = None
) -> Iterator[Decoded]:
    """The evaluation view of each image, or with `seeds` a training view. Threads decode a batch ahead."""
    places = range(len(images))

    def read(place: int) -> Tensor | str:
        try:
            return views.evaluation(images[place]) if seeds is None else views.training(images[place], seeds[place])
        except UnreadableImage as error:
            return str(error)

    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool:
        coming = pool.map(read, places[:batch_size])
        for end in range(batch_size, len(images) + batch_size, batch_size):
            results, coming = list(coming), pool.map(read, places[end : end + batch_size])
            decoded = [result for result in results if isinstance(result, Tensor)]
            yield Decoded(
                [result if isinstance(result, str) else None for result in results],
                torch.stack(decoded).float().div_(255) if decoded else torch.empty(0, 3, views.size, views.size),
            )


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode in float32, without gradients. Afterwards each layer has the mode that it had before."""
    with in_evaluation_mode(model), torch.autocast(next(model.parameters()).device.type, enabled=False):
        yield


@contextmanager
def on_device(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Move the model for a while. A Trainer leaves it on the CPU when it is done."""
    before = next(model.parameters()).device
    model.to(device)
    try:
        yield
    finally:
        model.to(before)
