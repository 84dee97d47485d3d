"""Scoring the targets at each validation, as DomainBed's rules of selection need."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from fgdg.evaluation.outputs import Outputs
from fgdg.evaluation.scores import score
from fgdg.formats.history import HISTORY, History
from fgdg.model.passes import evaluating
from fgdg.ops.ranks import gather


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
        entry = {"step": trainer.fit_loop.epoch_loop.batch_progress.total.completed, "val": model.val_scores["domains"]}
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
    parts = []
    with evaluating(model), torch.random.fork_rng(devices=[]):  # Starting a loader draws a number.
        for batch in data.loader(rows):
            values = model.outputs_of(batch.images.to(model.device)), batch.fine, batch.ids
            parts.append([gather(each.to(model.device)).cpu() for each in values])
    features, fine, ids = (torch.cat(part) for part in zip(*parts, strict=True))
    real = ids >= 0  # The rest pads the ranks' batches to one size.
    table = rows.loc[ids[real].numpy()].assign(fine=fine[real].numpy()).reset_index(drop=True)
    return score(Outputs(table, features[real], model.linear_head), model.task)["domains"]
