"""The rows of a plan as a torch data set."""

import logging
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import Dataset

from fgdg.data.contracts import AdaptationBatch, Batch
from fgdg.data.index import Index
from fgdg.data.plan import Plan
from fgdg.data.samplers import Draw
from fgdg.errors import FgdgError, setting
from fgdg.images.reading import UnreadableImage
from fgdg.images.views import Views

log = logging.getLogger(__name__)

Loaded = tuple[Tensor | FgdgError, Draw]
"""An error travels as a value, since a loader would wrap one that a worker raises in that worker's traceback."""

_NAMED = 5
_STAND_INS = 20
"""If this many training images in a row cannot be read, the disk has gone, and not a file."""


class Images(Dataset[Any]):
    """Loads what a sampler draws, and collates it into a `Batch`.

    Args:
        index: Knows where the images are.
        plan: The rows, and what their labels and domains stand for.
        views: What becomes of an image.
        skip: Go on if an image can no longer be read: in training with another of its domain and class, and in
            evaluation without it.
    """

    def __init__(self, index: Index, plan: Plan, views: Views, skip: bool = False) -> None:
        rows = plan.rows
        self.locate, self.views, self.skip = index.locator(), views, skip
        self.paths, self.boxes = rows["path"].to_numpy(), rows["box"].to_numpy()
        self.unlabelled = plan.unlabelled[["path", "box"]].to_numpy()
        self.fine = _numbered(rows["label"], plan.task.classes)
        self.domain = _numbered(rows["domain"], plan.domain_names)
        self.ancestors = plan.task.ancestors()
        self.trained = (rows["split"] == "train").to_numpy()
        self.lost = torch.zeros(len(rows) + len(self.unlabelled), dtype=torch.bool)
        """The rows, and after them the unlabelled images, that could not be read while loading."""
        # Made now, because a worker cannot know whether the run was started from Python or from the command line.
        self._remedy = f"restore the file and resume, or resume without it: {setting('data.unreadable', 'skip')}"

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, draw: Draw | list[Draw]) -> Any:
        if isinstance(draw, list):
            return [self[one] for one in draw]
        try:
            return self._view(draw), draw
        except UnreadableImage as error:
            return self._without(draw, error) if self.skip else (FgdgError(str(error), self._remedy), draw)
        except FgdgError as error:
            return error, draw

    def collate(self, items: list[Loaded]) -> Batch | AdaptationBatch | FgdgError:
        """Join loaded images and look up their labels."""
        if errors := [image for image, _ in items if isinstance(image, FgdgError)]:
            return errors[0]
        images = torch.stack([image for image, _ in items if isinstance(image, Tensor)]).float().div_(255)
        draws = [draw for _, draw in items if not draw.unlabelled]
        rows = torch.tensor([draw.row for draw in draws])
        ids = rows.masked_fill(torch.tensor([draw.padding for draw in draws]), -1)
        fine = self.fine[rows]
        batch = Batch(images[: len(draws)], fine, self.ancestors[fine], self.domain[rows], ids)
        return batch if len(draws) == len(items) else AdaptationBatch(batch, images[len(draws) :])

    def _view(self, draw: Draw) -> Tensor:
        path, box = self.unlabelled[draw.row] if draw.unlabelled else (self.paths[draw.row], self.boxes[draw.row])
        source = self.locate(path, box)
        return self.views.evaluation(source) if draw.seed is None else self.views.training(source, draw.seed)

    def _without(self, draw: Draw, error: UnreadableImage) -> Loaded:
        if not self.lost[place := draw.row + len(self) * draw.unlabelled]:
            self.lost[place] = True
            if (count := int(self.lost.sum())) <= _NAMED:
                log.warning("%s; going on without it%s", error, ", and without naming more" * (count == _NAMED))
        if draw.seed is None:
            return torch.zeros(3, self.views.size, self.views.size, dtype=torch.uint8), draw._replace(padding=True)
        for row in self._stand_ins(draw)[:_STAND_INS].tolist():
            with suppress(UnreadableImage):
                return self._view(other := draw._replace(row=row)), other
        return FgdgError(str(error), "the images beside it cannot be read either; restore them, and resume"), draw

    def _stand_ins(self, draw: Draw) -> np.ndarray:
        """Rows to train on in place of a lost one, which keep the batch's make-up. The seed orders them."""
        generator = np.random.default_rng(draw.seed)
        if draw.unlabelled:
            return generator.permutation(len(self.unlabelled))
        same_domain = self.trained & (self.domain == self.domain[draw.row]).numpy()
        same_class = same_domain & (self.fine == self.fine[draw.row]).numpy()
        alike, others = (generator.permutation(np.flatnonzero(mask)) for mask in (same_class, same_domain))
        return np.concatenate([alike[: _STAND_INS // 2], others])


def _numbered(values: pd.Series, names: list[str]) -> Tensor:
    return torch.from_numpy(pd.Index(names).get_indexer(values).astype(np.int64))
