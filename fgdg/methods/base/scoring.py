"""Scoring a method on a loader's batches. Every rank ends with the same scores, and each image counts once."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import pandas as pd
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from fgdg.data import Batch, DomainData
from fgdg.evaluation.calibration import fit_temperature
from fgdg.evaluation.outputs import Outputs
from fgdg.evaluation.scores import Evaluation, logged_scores, score
from fgdg.model.model import Model
from fgdg.model.passes import evaluating
from fgdg.ops import ranks


class Rows(Metric):
    """A row of values for each image of every rank's batches."""

    values: list[Tensor]
    labels: list[Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("values", [], dist_reduce_fx="cat")
        self.add_state("labels", [], dist_reduce_fx="cat")

    def update(self, values: Tensor, batch: Batch) -> None:
        """Take in the values (B, D) of a batch. They stay on a GPU only if ranks must exchange them there."""
        values = values if ranks.world_size() > 1 else values.cpu()
        self.values.append(values)
        self.labels.append(torch.stack([batch.fine, batch.domain, batch.ids], 1).to(values.device))

    def compute(self) -> tuple[Tensor, Tensor]:
        """The values (N, D), and the class, domain and id (N, 3) of each, on the CPU and in the order of the ids."""
        values, labels = dim_zero_cat(self.values).cpu(), dim_zero_cat(self.labels).cpu()
        order = labels[:, 2].argsort(stable=True)
        order = order[labels[order, 2] >= 0]  # The rest pads the ranks' batches to one size.
        return values[order], labels[order]


def rows_over(model: Model, batches: Iterable[Batch], function: Callable[[Tensor], Tensor] | None = None) -> Rows:
    """`model.outputs_of` each image, or another function of it, in evaluation mode."""
    rows = Rows()
    with evaluating(model):
        for batch in batches:
            rows.update((function or model.outputs_of)(batch.images.to(model.device)).float(), batch)
    return rows


def as_outputs(rows: Rows, model: Model, data: DomainData | None) -> Outputs:
    """What `model.outputs_of` gave, with all that the data knows of each image."""
    features, labels = rows.compute()
    table = pd.DataFrame(labels.numpy(), columns=["fine", "domain_number", "id"])
    if data is None:
        names = dict(enumerate(model.task.sources))
        table["domain"] = [names.get(number, str(number)) for number in table["domain_number"].tolist()]
    else:
        table = table.join(data.rows.filter(["path", "domain", "group", "burst", "subgroup"]), on="id")
    return Outputs(table, features, model.linear_head)


def data_of(trainer: Trainer) -> DomainData | None:
    """The trainer's data module, unless it runs on a user's own loaders."""
    data = getattr(trainer, "datamodule", None)
    return data if isinstance(data, DomainData) else None


class Scores(Callback):
    """Scores and logs what a method's validation and test steps return, and calibrates the method on the sources."""

    def __init__(self) -> None:
        self.latest = Evaluation()
        """That of the present weights."""

    @classmethod
    def of(cls, trainer: Trainer) -> Self:
        """The trainer's. `Method` gives one to a trainer that has none."""
        return next((each for each in trainer.callbacks if isinstance(each, cls)), cls())  # type: ignore[attr-defined]

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        """The weights move on."""
        self.latest = Evaluation()
        pl_module.temperature = pl_module.reference = None

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """A run that goes on saves these weights again, with their scores."""
        self.latest = Evaluation(checkpoint["fgdg"]["val"])

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Begin a pass."""
        self._rows = Rows()

    def on_validation_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any) -> None:
        """Take in what the step returned."""
        self._rows.update(outputs["features"], outputs["batch"])

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end: Any = on_validation_batch_end

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Score, calibrate and log."""
        data = data_of(trainer)
        outputs = as_outputs(self._rows, pl_module, data)
        del self._rows
        if trainer.sanity_checking:
            return
        scores = score(outputs, pl_module.task)
        if data is None or set(scores["domains"]).isdisjoint(data.roles[1]):  # Oracle selection validates on targets.
            pl_module.temperature = scores["temperature"] = fit_temperature(outputs)
        self.latest = Evaluation(scores, outputs)
        pl_module.log_dict(logged_scores("val", scores))

    def on_test_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Score and log."""
        outputs = as_outputs(self._rows, pl_module, data_of(trainer))
        del self._rows
        self.latest = self.latest._replace(test=score(outputs, pl_module.task), test_outputs=outputs)
        pl_module.log_dict(logged_scores("test", self.latest.test))
