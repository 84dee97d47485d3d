"""Scoring the targets at each validation, as DomainBed's rules of selection need."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from fgdg.evaluation.scores import score
from fgdg.formats.history import HISTORY, History
from fgdg.methods.base.scoring import Scores, as_outputs, rows_over


class TargetHistory(Callback):
    """Writes `history.json`, with each domain's scores at each validation.

    The scores change neither the weights nor the choice of `best.ckpt`. A sweep's report chooses among them afterwards.
    """

    def __init__(self) -> None:
        self.steps: list[dict[str, Any]] = []

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Score the weights that have just been validated."""
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        model: Any = pl_module
        data = trainer.datamodule  # type: ignore[attr-defined]
        targets = data.rows[data.rows["domain"].isin(data.roles[1])]
        val: Any = Scores.of(trainer).latest.val
        entry = {"step": trainer.fit_loop.epoch_loop.batch_progress.total.completed, "val": val["domains"]}
        for name, split in (("targets", "test"), ("holdout", "holdout")):
            entry[name] = _scores(model, data, targets[targets["split"] == split])
        self.steps.append(entry)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Write the file into the run's folder."""
        if trainer.is_global_zero:
            History(self.steps).write(Path(trainer.default_root_dir, HISTORY))

    def state_dict(self) -> dict[str, Any]:
        """The scores so far."""
        return {"steps": self.steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Go on from them."""
        self.steps = state_dict["steps"]


def _scores(model: Any, data: Any, rows: pd.DataFrame) -> dict[str, Any]:
    if rows.empty:
        return {}
    with torch.random.fork_rng(devices=[]):  # Starting a loader draws a number.
        outputs = as_outputs(rows_over(model, data.loader(rows)), model, data)
    return score(outputs, model.task)["domains"]
