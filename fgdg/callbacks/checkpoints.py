"""Keeping `best.ckpt` and `last.ckpt`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer, callbacks
from lightning.pytorch.plugins import TorchCheckpointIO

from fgdg.errors import FgdgError, setting
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods.base.scoring import Scores


class Checkpoints(callbacks.Checkpoint):
    """Saves the last epoch and the one with the best validation score, the later of equals.

    A file is replaced in one step, and never by weights that are not finite. Until something has been validated, the
    best is the last. Only `last.ckpt` holds the optimiser's state.

    Args:
        folder: Where to write.
        settings: Plain values to keep in each checkpoint, under this callback's state.
    """

    def __init__(self, folder: str | Path = ".", settings: Mapping[str, Any] | None = None) -> None:
        self.folder = Path(folder)
        self.settings = dict(settings or {})
        self.best_score: float | None = None
        self.mid_epoch = False

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """Have the last step validated, which Lightning skips if `max_steps` falls inside an epoch."""
        self.mid_epoch = batch_idx + 1 < trainer.num_training_batches
        trainer.should_stop |= self.mid_epoch and trainer.global_step == trainer.max_steps

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save a new best."""
        scores: Any = Scores.of(trainer).latest.val
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        score = scores[getattr(getattr(trainer, "datamodule", None), "selection_metric", "top1")] or 0.0
        if score >= (self.best_score or 0):
            self.best_score = score
            self._save(trainer, "best.ckpt")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save the last. A run that stops early, as by `max_time`, keeps the whole epoch that it can go on from."""
        if self.best_score is None:
            self._save(trainer, "best.ckpt")
        if not self.mid_epoch or trainer.global_step == trainer.max_steps:
            self._save(trainer, "last.ckpt")

    def state_dict(self) -> dict[str, Any]:
        """The best score so far, whether the epoch is unfinished, and the settings."""
        return {"best_score": self.best_score, "mid_epoch": self.mid_epoch, "settings": self.settings}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Keep the best score, if the checkpoint that reached it is at hand."""
        self.best_score = state_dict["best_score"]

    def _save(self, trainer: Trainer, name: str) -> None:
        state = trainer.lightning_module.state_dict()
        broken = next((key for key, value in state.items() if not value.isfinite().all()), None)
        if trainer.strategy.reduce_boolean_decision(broken is not None, all=False):
            raise FgdgError(
                f"the weights became NaN or infinite in epoch {trainer.current_epoch + 1}, first in {broken}",
                f"lower {setting('model.lr')}, or set {setting('trainer.gradient_clip_val')}",
                "the checkpoints of earlier epochs are kept",
            )
        # Every rank has to ask for the save, and rank 0 alone writes.
        usual = trainer.strategy.checkpoint_io
        trainer.strategy.checkpoint_io = _Writer()
        try:
            trainer.save_checkpoint(self.folder / name, weights_only=False)
        finally:
            trainer.strategy.checkpoint_io = usual


class _Writer(TorchCheckpointIO):
    """Writes a Trainer's checkpoint as every other is written, and keeps `best.ckpt` small."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None) -> None:
        file = Path(path)
        if file.name == "best.ckpt":
            Checkpoint(checkpoint).drop_training_state()
        file.parent.mkdir(parents=True, exist_ok=True)
        Checkpoint(checkpoint).write(file, of_run=True)
