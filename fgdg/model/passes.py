"""Running a model over images without a Trainer."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor, nn
from tqdm import tqdm

from fgdg.backbones.norms import in_evaluation_mode
from fgdg.backbones.precision import in_precision
from fgdg.images.reading import UnreadableImage
from fgdg.images.views import Views
from fgdg.errors import require
from fgdg.evaluation.outputs import Outputs
from fgdg.model.stored_features import StoredFeatures, depends_on_batch

if TYPE_CHECKING:
    from fgdg.methods.base.evaluation import Evaluated


class Decoded(NamedTuple):
    """A batch of images."""

    problems: list[str | None]
    """For each, why it cannot be read."""
    images: Tensor
    """(B, 3, H, W) in [0, 1], for the B that can."""


def run_model(
    model: "Evaluated",
    images: Sequence[Any],
    batch_size: int = 32,
    rows: pd.DataFrame | None = None,
    store: bool = True,
) -> tuple[Outputs, dict[int, str]]:
    """The outputs for the images that can be read, and for the place of each other one the reason.

    Args:
        model: It is left as it was found.
        images: Paths, PIL images, arrays, or a data module's inputs.
        batch_size: Images that go through the model at once.
        rows: A row for each image. The outputs keep those of the readable ones, with their place under `input`.
        store: Whether to put the features into the cache. Not if they will hardly be wanted again.
    """
    require(batch_size >= 1, "batch_size", batch_size, "at least 1")
    features, problems = embed_images(model, images, batch_size, store=store)
    rows = (pd.DataFrame(index=range(len(images))) if rows is None else rows).assign(input=range(len(images)))
    readable = rows.loc[[problem is None for problem in problems]].reset_index(drop=True)
    unreadable = {place: problem for place, problem in enumerate(problems) if problem is not None}
    return Outputs(readable, features, model.linear_head), unreadable


def embed_images(
    model: "Evaluated",
    images: Sequence[Any],
    batch_size: int,
    views: Views | None = None,
    seed: int | None = None,
    store: bool = True,
) -> tuple[Tensor, list[str | None]]:
    """The features (B, D) of the B images that can be read, and for each image why it cannot.

    A file's feature comes from the feature cache if it is there, and is put there as soon as it is made.

    Args:
        model: It is left as it was found.
        images: As for `run_model`.
        batch_size: The most images that go through the model at once.
        views: By default those of the model's task.
        seed: If given, each image gets a random training view in place of the evaluation view.
        store: As for `run_model`.
    """
    views = views or Views.for_task(model.task)
    features = torch.empty(len(images), model.outputs_width)
    problems: list[str | None] = [None] * len(images)
    stored = StoredFeatures(model, images, views, seed)
    missing = stored.read_into(features)
    at_once = batch_size if depends_on_batch(model) else images_at_once(model.device, views.size, batch_size)
    seeds = None if seed is None else [stored.seed_of(place) for place in missing]
    batches = read_batches(views, [images[place] for place in missing], batch_size, seeds)
    bar = tqdm(desc="embedding", total=len(missing), unit="image", leave=False, delay=2, disable=None, smoothing=0.05)
    with evaluating(model), in_precision(model.backbone, model.pass_precision if missing else "float32"), bar:
        for start, batch in zip(range(0, len(missing), batch_size), batches, strict=True):
            for place, problem in zip(missing[start : start + batch_size], batch.problems, strict=True):
                problems[place] = problem
            if places := [place for place in missing[start : start + batch_size] if problems[place] is None]:
                made = [model.outputs_of(part.to(model.device)) for part in batch.images.split(at_once)]
                features[places] = torch.cat(made).cpu()
                if store:
                    stored.write(places, features)
            bar.update(len(batch.problems))
    return features[[problem is None for problem in problems]] if any(problems) else features, problems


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
def on_device(model: "Evaluated", device: torch.device) -> Iterator[None]:
    """Move the model for a while. A Trainer leaves it on the CPU when it is done."""
    before = model.device
    model.to(device)
    try:
        yield
    finally:
        model.to(before)
