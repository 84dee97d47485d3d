"""Making a `Batch` of what a user's loader gives, and taking one apart by domain."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fgdg.data import Batch, Needs, Task
from fgdg.data.contracts import AdaptationBatch, joined
from fgdg.errors import FgdgError, listing
from fgdg.ops import ranks
from fgdg.ops.domains import members_of

log = logging.getLogger(__name__)


class Episode(NamedTuple):
    """A batch's domains, split at random for meta-learning. Each list has a batch for each of its domains."""

    train: list[Batch]
    test: list[Batch]


class BatchMaker:
    """Makes a `Batch` of whatever a loader gives: a data module's batch, (images, labels) or (images, labels, domains).

    Args:
        method: Its name, for messages.
    """

    def __init__(self, method: str) -> None:
        self.method = method
        self.rows_made = 0

    def __call__(self, given: Any, task: Task, needs: Needs | None = None) -> Batch:
        """`needs` are those of training, and do not hold in evaluation."""
        if isinstance(given, Batch | AdaptationBatch):
            return joined(given)
        if not (isinstance(given, list | tuple) and len(given) in (2, 3)):
            raise FgdgError("the loader's batches have another form", "give (image, label) or (image, label, domain)")
        first = self.rows_made
        self.rows_made += len(given[0])
        batch = _as_batch(given, task, torch.arange(first, self.rows_made) * ranks.world_size() + ranks.rank())
        if needs and (needs.domains > 1 or needs.erm_on_one_domain or needs.batches != "mixed"):
            if len(given) == 2 and len(task.sources) > 1:
                raise FgdgError(f"{self.method} compares domains", "have the loader give (image, label, domain)")
            _check_numbers(batch.domain, task.sources, "domain", "sources")
        if first == 0 and (batch.images.min() < 0 or batch.images.max() > 1):
            log.warning("the images are not in [0, 1]: leave normalisation to the backbone, which does its own")
        return Batch(*(values.to(batch.images.device) for values in batch))


def _as_batch(given: Any, task: Task, ids: Tensor) -> Batch:
    """Labels and domains are numbers or the task's names."""
    images, fine = given[0], _numbered(given[1], task.classes, "label", "classes")
    if not (isinstance(images, Tensor) and images.ndim == 4 and images.shape[1] in (1, 3)):
        found = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
        raise FgdgError(
            f"the loader's images are {found}, and must be a tensor (B, 3, H, W)",
            "end the data set's transform with torchvision's ToTensor",
        )
    _check_numbers(fine, task.classes, "label", "classes")
    images = images / 255 if images.dtype == torch.uint8 else images.to(torch.get_default_dtype())
    domain = _numbered(given[2], task.sources, "domain", "sources") if len(given) > 2 else torch.zeros_like(fine)
    return Batch(images.expand(-1, 3, -1, -1), fine, task.ancestors().to(fine.device)[fine], domain, ids)


def _check_numbers(numbers: Tensor, names: Sequence[str], what: str, field: str) -> None:
    """Refuse labels or domains that the task has no name for."""
    if unknown := [number for number in numbers.tolist() if not 0 <= number < len(names)]:
        raise FgdgError(
            f"the loader gave the {what} {unknown[0]}, and the task's {field} are numbered 0 to {len(names) - 1}",
            f"name every one in Task({field}=[...])",
        )


def _numbered(values: Any, names: Sequence[str], what: str, field: str) -> Tensor:
    if isinstance(values[0], str):
        if unknown := sorted(set(values) - set(names)):
            raise FgdgError(f"the loader gave the {what} {listing(unknown)}", f"name every one in Task({field}=[...])")
        return torch.tensor([names.index(value) for value in values])
    numbers = torch.as_tensor(values)
    if numbers.numel() != len(numbers) or (numbers.is_floating_point() and numbers.frac().any()):
        raise FgdgError(f"each {what} must be one whole number or a name", f"give its place in the task's {field}")
    return numbers.long().flatten()


def take(batch: Batch, rows: Tensor | slice) -> Batch:
    """Some rows of a batch."""
    return Batch(*(values[rows] for values in batch))


def concatenate(batches: Sequence[Batch]) -> Batch:
    """The rows of several batches as one."""
    return Batch(*map(torch.cat, zip(*batches, strict=True)))


def with_unlabelled(batch: Batch, sources: int) -> tuple[Tensor, Tensor]:
    """The images and domains of the batch, and after them any unlabelled target images, as the one domain `sources`."""
    if (target := batch.unlabelled) is None:
        return batch.images, batch.domain
    return torch.cat([batch.images, target]), torch.cat([batch.domain, batch.domain.new_full((len(target),), sources)])


def by_domain(batch: Batch, sources: int) -> list[Batch]:
    """A batch for each source of which every rank holds an image, or else the whole batch alone."""
    members = members_of(batch.domain, sources)
    everywhere = ranks.gather(members.sum(1)[None]).amin(0).tolist()
    return [take(batch, rows) for rows, count in zip(members, everywhere, strict=True) if count] or [batch]


def split_episode(domains: list[Batch], held_out: int, generator: torch.Generator) -> Episode:
    """Hold out up to `held_out` domains, and never all. The two halves of a lone domain stand in for two."""
    if len(domains) == 1:
        (only,) = domains
        half = len(only.ids) // 2
        domains = [take(only, slice(half, None)), take(only, slice(max(1, half)))]
    order = [domains[index] for index in torch.randperm(len(domains), generator=generator).tolist()]
    cut = max(1, len(order) - held_out)
    return Episode(order[:cut], order[cut:])
