"""Progress: a bar for the running epoch, and a line for each epoch that stays on the screen or in a cluster's log."""

import logging
import time
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import RichProgressBar

from fgdg.evaluation.intervals import sample_size, with_interval
from fgdg.methods.base.scoring import Scores

log = logging.getLogger(__name__)


class Bar(RichProgressBar):
    """Lightning's bar, with epochs counted from 1 as in `EpochLines`. It leaves nothing on the screen."""

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        """None: they are in the epoch's line."""
        return {}

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Name the epoch."""
        super().on_train_epoch_start(trainer, pl_module)
        if self.progress is not None and self.train_progress_bar_id is not None:
            self.progress.update(self.train_progress_bar_id, description=f"epoch {trainer.current_epoch + 1}")

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Take the bar off the screen."""
        if self.progress is not None:
            self.progress.live.transient = True
        super().teardown(trainer, pl_module, stage)


class EpochLines(Callback):
    """Logs each epoch's mean loss terms, validation score and time."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """A run that goes on from `best.ckpt` begins by ending that epoch."""
        self._start = time.monotonic()

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start the clock."""
        self._start = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Write the line."""
        parts = [
            f"{name.removeprefix('loss/').removesuffix('_epoch')} {value:.3f}"
            for name, value in pl_module.term_log.epoch_means(trainer).items()
            if name.startswith("loss/") and "total" not in name
        ]
        scores = Scores.of(trainer).latest.val
        if scores:
            oracle = getattr(trainer.datamodule, "selection", None) == "oracle"  # type: ignore[attr-defined]
            shown = with_interval(scores["top1"], sample_size(scores))
            parts.append(f"{'target (oracle)' if oracle else 'val'} {shown}")
            metric = getattr(trainer.datamodule, "selection_metric", "top1")  # type: ignore[attr-defined]
            if metric != "top1" and scores[metric] is not None:
                parts.append(f"{metric} {scores[metric]:.1%}")
        of = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        log.info(
            "epoch %d%s  %s  %.0f s", trainer.current_epoch + 1, of, "  ".join(parts), time.monotonic() - self._start
        )
