"""Rows of an index as a torch data set."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Sampler

from fgdg.data.contracts import Batch, Task
from fgdg.data.samplers import Draw
from fgdg.data.transforms import Views


class Images(Dataset[tuple[Tensor, Draw]]):
    """Loads what a sampler draws, and collates it into a `Batch`."""

    def __init__(self, root: Path, rows: pd.DataFrame, task: Task, domains: list[str], views: Views) -> None:
        self.root, self.views = root, views
        self.paths = rows["path"].to_numpy()
        self.fine = _numbered(rows["label"], task.classes)
        self.domain = _numbered(rows["domain"], domains)
        self.ancestors = task.ancestors()

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, draw: Draw) -> tuple[Tensor, Draw]:
        path = self.root / self.paths[draw.row]
        return self.views.evaluation(path) if draw.seed is None else self.views.training(path, draw.seed), draw

    def collate(self, items: list[tuple[Tensor, Draw]]) -> Batch:
        """Join loaded images and look up their labels."""
        images, draws = zip(*items, strict=True)
        rows = torch.tensor([draw.row for draw in draws])
        ids = rows.masked_fill(torch.tensor([draw.padding for draw in draws]), -1)
        fine = self.fine[rows]
        return Batch(torch.stack(images).float().div_(255), fine, self.ancestors[fine], self.domain[rows], ids)

    def loader(self, sampler: Sampler[Draw], batch_size: int, workers: int, pin: bool = False) -> DataLoader[Any]:
        """Batches of what `sampler` draws."""
        return DataLoader(
            self,
            batch_size,
            sampler=sampler,
            collate_fn=self.collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=pin,
            generator=torch.Generator(),  # Otherwise starting a loader draws from the model's random stream.
        )


def spare_cores(devices: int) -> int:
    """The cores that are left for each device's loader, beside two for the training itself."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(0, cores // devices - 2)


def _numbered(values: pd.Series, names: list[str]) -> Tensor:
    return torch.from_numpy(pd.Index(names).get_indexer(values).astype(np.int64))
