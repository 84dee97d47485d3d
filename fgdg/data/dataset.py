"""Rows of an index as a torch data set."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset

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


def _numbered(values: pd.Series, names: list[str]) -> Tensor:
    return torch.from_numpy(pd.Index(names).get_indexer(values).astype(np.int64))
