"""What training and scoring share: a model, its data, a Trainer and a folder. Only rank 0 touches the folder."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from fgdg.callbacks import Figures
from fgdg.data import DomainData
from fgdg.training.evaluate import save_predictions
from fgdg.errors import setting
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import write_json, write_text
from fgdg.formats.yaml_text import write_yaml
from fgdg.methods import Method
from fgdg.training import results
from fgdg.training.run import Run
from fgdg.training.settings import Settings
from fgdg.training.trainers import attach_folder

log = logging.getLogger(__name__)


@dataclass
class Job:
    """A command that is ready to start. Making one ends the checks, and writes nothing."""

    settings: Settings
    trainer: Trainer
    model: Method
    data: DomainData

    def __post_init__(self) -> None:
        self.figures = Figures(**self.settings.values["figures"])
        self.figures.setup(self.trainer, self.model, self.settings.command)
        self.plan = self.data.plan
        self.model.backbone.check_device(self.trainer.strategy.root_device)

    def move_into(self, folder: Path) -> None:
        """Take `folder` for all that is written, and save the config there."""
        self.folder = folder
        if self.trainer.is_global_zero:
            write_text(folder / "config.yaml", write_yaml(self.settings.values))
        attach_folder(self.trainer, folder, self.settings.trainer["logger"])

    def finish(self, checkpoint: Checkpoint) -> Run:
        """Write the results of the model, which holds the checkpoint's weights and has been scored. Then draw."""
        record: dict[str, Any] = {}
        if self.trainer.is_global_zero:
            record = results.collect(self.settings.command, self.model, self.data, checkpoint)
            write_json(self.folder / "results.json", record)
            if self.model.test_outputs is not None:
                save_predictions(self.model.test_outputs, self.model.task, self.folder)
            self._warn_of_gaps(record)
        folder, record = self.trainer.strategy.broadcast((self.folder, record))
        if self.settings.command != "validate":
            self.figures.draw(self.trainer, self.model, self.data, folder)
        return Run(folder, record, self.settings.objects.get("model.backbone"))

    def _warn_of_gaps(self, record: dict[str, Any]) -> None:
        command, images = self.settings.command, int((~self.data.images.lost.numpy()[self.data.test_rows.index]).sum())
        tested = sum(scores["n"] for part in ("targets", "source_test") for scores in record[part].values())
        if command != "validate" and tested < images:
            log.warning("a %s limit let only %d of %d test images be scored", setting("trainer"), tested, images)
        stepped = command == "fit" and self.trainer.global_step > 0
        if stepped and record["selection"] == "source_val" and not record["val"]["n"]:
            log.warning("nothing was validated, so the checkpoint is the last one")


def build_data(settings: Settings) -> DomainData:
    """The data module that the settings describe."""
    if isinstance(given := settings.objects.get("data"), DomainData):
        return given
    return settings.class_of("data")(**settings.arguments_of("data"), seed=settings.seed)
