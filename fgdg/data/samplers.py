"""The order of the images, for any number of processes.

Both samplers lay out the global batches and hand each rank its slice, so that two ranks see what one rank would see
with twice the batch. They derive from `DistributedSampler` so that Lightning leaves them in place.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler

from fgdg.seeds import derive


class Draw(NamedTuple):
    """One image to load."""

    row: int
    seed: int | None = None
    """Of its augmentation. None asks for the evaluation view."""
    padding: bool = False


class TrainSampler(DistributedSampler[Draw]):
    """Full batches in an order that depends on the seed and the epoch alone.

    Args:
        rows: The training rows.
        labels: The class of each.
        batch_size: Images a batch on one rank.
        seed: The run's seed.
        images_per_class: Images of a class travel in runs of this many, or as many as are left.
        strata: Draw with replacement, so that each value here is equally likely.
        rank: This process.
        ranks: The number of processes.
    """

    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        batch_size: int,
        seed: int,
        images_per_class: int = 1,
        strata: np.ndarray | None = None,
        rank: int = 0,
        ranks: int = 1,
    ) -> None:
        dataset: Any = rows
        super().__init__(dataset, ranks, rank, seed=seed)
        self.rows, self.labels, self.strata = rows, labels, strata
        self.images_per_class = images_per_class
        self.shape = (max(1, len(rows) // (ranks * batch_size)), ranks, batch_size)

    def __len__(self) -> int:
        return self.shape[0] * self.shape[2]

    def __iter__(self) -> Iterator[Draw]:
        generator = np.random.default_rng(derive(self.seed, "order", self.epoch))
        # `resize` drops the last, short batch, and repeats a data set that is smaller than one batch.
        batches = np.resize(self._order(generator), self.shape).reshape(self.shape[0], -1)
        # Methods that pair neighbours must not find a class's run side by side.
        places = generator.permuted(batches, axis=1).reshape(self.shape)[:, self.rank]
        seeds = generator.integers(2**63, size=self.shape)[:, self.rank]
        yield from map(Draw, self.rows[places].ravel().tolist(), seeds.ravel().tolist())

    def _order(self, generator: np.random.Generator) -> np.ndarray:
        count = len(self.rows)
        if self.strata is None:
            order = generator.permutation(count)
        else:
            weights = 1 / np.bincount(self.strata)[self.strata]
            order = generator.choice(count, count, p=weights / weights.sum())
        if self.images_per_class == 1:
            return order
        order = order[np.argsort(self.labels[order], kind="stable")]
        labels = self.labels[order]
        place_in_class = np.arange(count) - np.searchsorted(labels, labels)
        run = np.cumsum(place_in_class % self.images_per_class == 0) - 1
        return order[np.argsort(generator.permutation(run[-1] + 1)[run], kind="stable")]


class EvalSampler(DistributedSampler[Draw]):
    """Every row once. Ranks get equal shares, filled up with padding that is not scored."""

    def __init__(self, rows: np.ndarray, rank: int = 0, ranks: int = 1) -> None:
        dataset: Any = rows
        super().__init__(dataset, ranks, rank, shuffle=False)
        self.rows = rows

    def __iter__(self) -> Iterator[Draw]:
        for place in range(self.rank, self.total_size, self.num_replicas):
            yield Draw(int(self.rows[place % len(self.rows)]), padding=place >= len(self.rows))
