"""A line for each epoch, which stays on the screen and in a cluster's log."""

import logging
import time

from lightning.pytorch import Callback, LightningModule, Trainer

log = logging.getLogger(__name__)


class EpochLines(Callback):
    """Logs each epoch's mean loss terms, validation score and time."""

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start the clock."""
        self._start = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Write the line."""
        parts = [
            f"{name.removeprefix('loss/').removesuffix('_epoch')} {value:.3f}"
            for name, value in trainer.callback_metrics.items()
            if name.startswith("loss/") and name.endswith("_epoch") and "total" not in name
        ]
        if scores := getattr(pl_module, "val_scores", None):
            oracle = trainer.datamodule.selection == "oracle"  # type: ignore[attr-defined]
            parts.append(f"{'target (oracle)' if oracle else 'val'} {scores['top1']:.1%}")
        of = f"/{trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
        log.info(
            "epoch %d%s  %s  %.0f s", trainer.current_epoch + 1, of, "  ".join(parts), time.monotonic() - self._start
        )
