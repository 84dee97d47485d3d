"""SWAD, stochastic weight averaging densely: Cha and others, NeurIPS 2021."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import CombinedLoader
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgdg.data import Batch
from fgdg.errors import FgdgError, setting
from fgdg.methods.base.averaging import WeightAverage, running_mean
from fgdg.methods.base.scoring import rows_over

_CONVERGED, _PATIENCE, _TOLERANCE = 3, 6, 1.3


@dataclass
class Valley:
    """The mean of the intervals between validations that lie in the valley of the loss.

    It opens at the first loss that is the lowest of itself and the next two. It closes before six in a row that exceed
    1.3 times the mean of those three.
    """

    threshold: float | None = None
    undecided: list[tuple[list[Tensor], float]] = field(default_factory=list)
    mean: list[Tensor] = field(default_factory=list)
    count: int = 0
    closed: bool = False

    def add(self, weights: list[Tensor], loss: float) -> list[Tensor]:
        """Take an interval's mean weights and the loss at its end. Give the result so far: until it opens, those."""
        self.undecided.append((weights, loss))
        losses = [loss for _, loss in self.undecided]
        if self.threshold is None and len(losses) == _CONVERGED:
            if losses[0] > min(losses):
                del self.undecided[0]
            else:
                self.threshold = _TOLERANCE * sum(losses) / _CONVERGED
        if self.threshold is None:
            return weights
        while any(loss <= self.threshold for _, loss in self.undecided):
            self.count += 1
            self.mean = running_mean(self.mean, self.undecided.pop(0)[0], self.count)
        if len(self.undecided) == _PATIENCE:
            self.undecided, self.closed = [], True
        return self.mean


class DenseAverage(WeightAverage):
    """Scores and saves SWAD's average so far. Validation runs twice, since the trained weights' loss is needed."""

    def __init__(self) -> None:
        super().__init__(0)
        self.valley, self.steps = Valley(), 0
        self.interval: list[Tensor] = []
        """The mean of the weights of the `steps` since the last validation."""

    @property
    def state_key(self) -> str:
        """A checkpoint keeps either kind of average in one place."""
        return "WeightAverage"

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        """Refuse a run that never validates."""
        if not trainer.enable_validation or (trainer.val_dataloaders is not None and not sum(trainer.num_val_batches)):
            raise FgdgError(
                "SWAD chooses what to average by the validation loss, and this run validates nothing",
                f"hold out validation images, or set {setting('model.average_from')} to a share of the run",
            )

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        """Take in a new step."""
        if trainer.global_step > self.last_step and not self.valley.closed:
            self.steps, self.last_step = self.steps + 1, trainer.global_step
            self.interval = running_mean(self.interval, pl_module.averaged_weights(), self.steps)

    @torch.no_grad()
    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        """End the interval, and score the average."""
        if self.steps:
            self._hold_mean(pl_module, False)
            result = self.valley.add(self.interval, _validation_loss(trainer, pl_module))
            self.count, self.other, self.steps, self.interval = 1, [weight.clone() for weight in result], 0, []
        super().on_validation_start(trainer, pl_module)

    def state_dict(self) -> dict[str, Any]:
        """As plain values."""
        return super().state_dict() | {"steps": self.steps, "interval": self.interval, "valley": vars(self.valley)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from a checkpoint."""
        super().load_state_dict(state_dict | {"valley": Valley(**state_dict["valley"])})


def _validation_loss(trainer: Trainer, model: Any) -> float:
    """The mean cross-entropy, alike on every rank."""
    logits, labels = rows_over(model, _validation_batches(trainer, model), model).compute()
    return cross_entropy(logits, labels[:, 0]).item()


def _validation_batches(trainer: Trainer, model: Any) -> Iterator[Batch]:
    for loader, limit in zip(CombinedLoader(trainer.val_dataloaders).flattened, trainer.num_val_batches, strict=True):
        for given in islice(loader, None if limit == math.inf else int(limit)):
            yield model.make_batch(given, model.task)
        if getattr(loader, "persistent_workers", False):
            iter(loader)  # Such a loader has one iterator, which Lightning has already taken. This winds it back.
