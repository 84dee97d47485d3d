"""The figures of a run, as files and in TensorBoard."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.loggers import Logger, TensorBoardLogger

from fgdg.data import DomainData
from fgdg.errors import require
from fgdg.evaluation.scores import Evaluation
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import Method
from fgdg.methods.base.scoring import Scores, data_of
from fgdg.model.loading import restore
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

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        """Refuse a stage that the backbone does not have."""
        self.check(pl_module)

    def check(self, model: Method) -> None:
        """Refuse a stage that the backbone does not have."""
        count = len(model.backbone.widths)
        require(self.stage is None or 1 <= self.stage <= count, "figures.stage", self.stage, f"from 1 to {count}")

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Draw, unless a test is to come."""
        data = data_of(trainer)
        if not (self.enabled and trainer.is_global_zero) or (data is not None and len(data.test_rows)):
            return
        best = _run_folder(trainer) / "best.ckpt"
        if best.is_file():
            self._draw_for(trainer, restore(Checkpoint.read(best), type(pl_module)), Evaluation())
        else:
            self._draw_for(trainer, pl_module, Scores.of(trainer).latest)

    def on_test_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Draw, with the test's outputs."""
        if self.enabled and trainer.is_global_zero:
            self._draw_for(trainer, pl_module, Scores.of(trainer).latest)

    def draw(
        self, model: Method, data: DomainData, folder: Path, found: Evaluation, loggers: Sequence[Logger], step: int
    ) -> None:
        """Draw the figures that bear on the method into `figures` in the run's folder, and into TensorBoard.

        Args:
            model: With the weights to draw.
            data: That of the run.
            folder: The run's.
            found: What is known of the model's outputs, to save making them again.
            loggers: TensorBoard's may be among them.
            step: The training step that it files the figures under.
        """
        if not self.enabled:
            return
        try:
            from fgdg.analysis.all_figures import draw_all, figures_for
            from fgdg.analysis.study import Study

            folder = folder / "figures"
            log.info("drawing the figures into %s", folder)
            known = found.val_outputs if data.test_rows.empty else found.test_outputs
            study = Study(model, data, images=self.images, predictions=known)
            writer = next((each.experiment for each in loggers if isinstance(each, TensorBoardLogger)), None)
            draw_all(study, folder=folder, stage=self.stage, writer=writer, step=step, only=figures_for(model))
            if writer is not None:
                writer.flush()
        except Exception as error:  # Whatever it is, it must not cost the run.
            log.warning("the figures failed (%s: %s); `fgdg explain` draws them again", type(error).__name__, error)

    def _draw_for(self, trainer: Trainer, model: Method, found: Evaluation) -> None:
        data = data_of(trainer)
        if data is None:
            log.warning("no figures are drawn: they need an fgdg data module, such as fgdg.data.Folder")
            return
        with on_device(model, trainer.strategy.root_device):
            self.draw(model, data, _run_folder(trainer), found, trainer.loggers, trainer.global_step)


def _run_folder(trainer: Any) -> Path:
    return Path(getattr(trainer.checkpoint_callback, "folder", None) or trainer.log_dir)
