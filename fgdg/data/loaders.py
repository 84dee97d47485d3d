"""From a plan's rows to DataLoaders, on one rank."""

import multiprocessing
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from fgdg.data.batching import Batching
from fgdg.data.contracts import Needs
from fgdg.data.dataset import Images
from fgdg.data.samplers import DomainEvalSampler, EvalSampler
from fgdg.errors import FgdgError, typing_flags
from fgdg.ops import ranks


@dataclass(frozen=True)
class Loaders:
    """Makes the loaders of a data set.

    Args:
        images: The data set.
        batching: How batches are made up, unless the method needs otherwise.
        needs: The method's.
        workers: Processes for each loader. None leaves that to `default_workers`.
        devices: How many devices share this machine's cores.
        pin: Whether batches go on to a GPU.
    """

    images: Images
    batching: Batching
    needs: Needs = field(default_factory=Needs)
    workers: int | None = None
    devices: int = 1
    pin: bool = False

    def training(self, seed: int, epoch: int) -> DataLoader[Any]:
        """Augmented source images, beginning with this epoch."""
        images, rows = self.images, self.images.trained.nonzero()[0]
        fine, domain = images.fine.numpy()[rows], images.domain.numpy()[rows]
        sampler = self.batching.sampler(self.needs, rows, fine, domain, seed, len(images.unlabelled))
        # On resuming, Lightning starts the workers before it tells the sampler the epoch.
        sampler.set_epoch(epoch)
        return self._loader(sampler, sampler.draws_per_step)

    def evaluation(self, rows: np.ndarray) -> DataLoader[Any]:
        """Each of these rows once, in its evaluation view."""
        size, place = self.batching.batch_size, (ranks.rank(), ranks.world_size())
        if self.batching.makeup(self.needs).batches != "one_domain":
            return self._loader(EvalSampler(rows, *place), size)
        return self._loader(DomainEvalSampler(rows, self.images.domain.numpy()[rows], size, *place), None)

    def _loader(self, sampler: Sampler[Any], batch_size: int | None) -> DataLoader[Any]:
        """With no `batch_size`, the sampler draws whole batches."""
        workers = default_workers(self.devices) if self.workers is None else self.workers
        if workers and self.images.skip:
            self.images.lost.share_memory_()
        return Loader(
            self.images,
            batch_size,
            sampler=sampler,
            collate_fn=self.images.collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=self.pin,
            generator=torch.Generator(),  # Otherwise starting a loader draws from the model's random stream.
        )


class Loader(DataLoader[Any]):
    """Raises the error that loading a batch met, as it was."""

    def __iter__(self) -> Any:
        return map(_raised, super().__iter__())


def default_workers(devices: int) -> int:
    """The spare cores, up to 8. But none for a user's script if each would run it again, as on macOS and Windows."""
    start = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    return min(8, spare_cores(devices)) if start == "fork" or typing_flags() else 0


def spare_cores(devices: int) -> int:
    """The cores that are left for each device's loader, beside two for the training itself."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(0, cores // devices - 2)


def _raised(batch: Any) -> Any:
    if isinstance(batch, FgdgError):
        raise batch
    return batch
