"""The figures of a run, as files and in TensorBoard."""

import logging
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from fgdg.data import DomainData
from fgdg.errors import require
from fgdg.model.loading import load_model
from fgdg.model.passes import on_device

log = logging.getLogger(__name__)


class Figures(Callback):
    """Draws the figures of the chosen checkpoint, once, when the run ends.

    Only the first process draws, and it waits for no other. A figure that fails is a warning.

    Args:
        enabled: Draw them.
        images: How many images they are drawn from. By default 8 a class, and from 320 to 1600.
        stage: The stage that Grad-CAM looks at, counted from 1. By default the last.
    """

    def __init__(self, enabled: bool = True, images: int | None = None, stage: int | None = None) -> None:
        require(images is None or images >= 8, "figures.images", images, "at least 8")
        self.enabled, self.images, self.stage = enabled, images, stage

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """Refuse a stage that the backbone does not have."""
        count = len(pl_module.backbone.widths)  # type: ignore[union-attr, arg-type]
        require(self.stage is None or 1 <= self.stage <= count, "figures.stage", self.stage, f"from 1 to {count}")

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Draw, unless a test is to come."""
        data = getattr(trainer, "datamodule", None)
        if self.enabled and trainer.is_global_zero and not (isinstance(data, DomainData) and len(data.test_rows)):
            best = _run_folder(trainer) / "best.ckpt"
            self.draw(trainer, load_model(best).to(trainer.strategy.root_device) if best.is_file() else pl_module)

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Draw, with the test's outputs."""
        self.draw(trainer, pl_module)

    def draw(self, trainer: Any, model: Any, data: DomainData | None = None, folder: Path | None = None) -> None:
        """Draw the figures that bear on the method into `figures` in the run's folder, and into TensorBoard.

        Args:
            trainer: That of the run. It may be None if `data` and `folder` are given.
            model: With the weights to draw.
            data: By default the trainer's.
            folder: The run's. By default where its checkpoints are.
        """
        if not self.enabled or (trainer is not None and not trainer.is_global_zero):
            return
        data = data or getattr(trainer, "datamodule", None)
        if not isinstance(data, DomainData):
            log.warning("no figures are drawn: they need an fgdg data module, such as fgdg.data.Folder")
            return
        try:
            from fgdg.analysis.all_figures import draw_all, figures_for
            from fgdg.analysis.study import Study

            folder = (folder or _run_folder(trainer)) / "figures"
            log.info("drawing the figures into %s", folder)
            validated = model.val_outputs if model.val_scores and data.test_rows.empty else None
            study = Study(model, data, images=self.images, predictions=model.test_outputs or validated)
            loggers, step = (trainer.loggers, trainer.global_step) if trainer else ([], 0)
            writer = next((each.experiment for each in loggers if isinstance(each, TensorBoardLogger)), None)
            with on_device(model, trainer.strategy.root_device if trainer else model.device):
                draw_all(study, folder=folder, stage=self.stage, writer=writer, step=step, only=figures_for(model))
            if writer is not None:
                writer.flush()
        except Exception as error:  # Whatever it is, it must not cost the run.
            log.warning("the figures failed (%s: %s); `fgdg explain` draws them again", type(error).__name__, error)


def _run_folder(trainer: Any) -> Path:
    return Path(getattr(trainer.checkpoint_callback, "folder", None) or trainer.log_dir)
