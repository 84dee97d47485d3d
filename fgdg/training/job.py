"""What every run has, with a Trainer or without: a model, its data, a device and a folder."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch

from fgdg.callbacks import Figures
from fgdg.data import DomainData
from fgdg.errors import listing, require, setting
from fgdg.evaluation.scores import Evaluation
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import is_plain, write_json, write_text
from fgdg.formats.hub_files import is_on_hub
from fgdg.formats.yaml_text import write_yaml
from fgdg.methods import LinearProbe, Method
from fgdg.methods.base.loading import start_from
from fgdg.training import fingerprints, learnt, provenance, results
from fgdg.training.run import Run
from fgdg.training.settings import Settings
from fgdg.training.trainers import devices_of

log = logging.getLogger(__name__)


@dataclass
class Job:
    """A command that is ready to start. Making one ends the checks, and writes nothing."""

    settings: Settings
    model: Method
    data: DomainData
    device: torch.device
    devices: int = 1

    def __post_init__(self) -> None:
        self.figures = Figures(**self.settings.values["figures"])
        self.figures.check(self.model)
        self.plan = self.data.plan
        self.fingerprints: dict[str, dict[str, str]] = {}
        self.model.backbone.check_device(self.device)

    def move_into(self, folder: Path) -> None:
        """Save the config in the folder that is to hold all that is written."""
        self.folder = folder
        write_text(folder / "config.yaml", write_yaml(self.settings.values))

    def announce(self) -> None:
        """Say what is about to be fitted, and record the split, the images and the code that it begins with."""
        model, data = self.model, self.data
        self.fingerprints = {"images": fingerprints.of_images(data), "code": fingerprints.of_code(self.settings)}
        write_json(self.folder / "split.json", data.split)
        sources, targets = data.roles
        start = "resumed" if self.settings.checkpoint else "pretrained" if model.pretrained else "from random weights"
        log.info(
            "%s on %s (%s), %d classes, on %d x %s",
            *(type(model).__name__, model.hparams["backbone"], start),
            *(len(data.task.classes), self.devices, self.device.type),
        )
        held_out = f", {len(data.split['val'])} to validate" if data.split["val"] else ""
        log.info("sources: %s (%d images to train%s)", listing(sources), data.split["train_images"], held_out)
        log.info("targets: %s", listing(targets) or "none, so no unseen domain is tested")
        log.info("writing to %s", self.folder)

    def finish(self, checkpoint: Checkpoint, found: Evaluation) -> Run:
        """Write the results of the model, which holds the checkpoint's weights."""
        command = self.settings.command
        record = results.collect(command, self.model, self.data, checkpoint, found)
        record["hardware"] = provenance.hardware(self.device, self.devices)
        if self.fingerprints:
            record["fingerprints"] = self.fingerprints
        write_json(self.folder / "results.json", record)
        if found.test_outputs is not None:
            results.save_predictions(found.test_outputs, self.model.task, self.folder)
        images = int((~self.data.images.lost.numpy()[self.data.test_rows.index]).sum())
        tested = 0 if found.test is None else found.test["n"]
        if command != "validate" and tested < images:
            log.warning("a %s limit let only %d of %d test images be scored", setting("trainer"), tested, images)
        return Run(self.folder, record, self.settings.objects.get("model.backbone"))


def build_data(settings: Settings) -> DomainData:
    """The data module that the settings describe."""
    if isinstance(given := settings.objects.get("data"), DomainData):
        return given
    return settings.class_of("data")(**settings.arguments_of("data"), seed=settings.seed)


def build_model(settings: Settings, data: DomainData) -> Method:
    """The method that the settings describe, with its first weights. The settings then name what they were given."""
    if settings.values["init_from"] and not is_on_hub(settings.values["init_from"]):
        settings.values["init_from"] = str(Path(settings.values["init_from"]).expanduser().absolute())
    init_from = settings.values["init_from"]
    first = Checkpoint.read(init_from) if init_from and not settings.checkpoint else None
    arguments = settings.arguments_of("model") | {"task": data.task, "seed": settings.seed}
    method = settings.class_of("model")
    model: Method = method.for_weights(**arguments) if first or settings.checkpoint else method(**arguments)
    model.check_needs()
    if "model.backbone" in settings.objects and model.backbone.num_features == 1000:
        log.warning(
            "the backbone gives 1000 values; if those are ImageNet's logits, make its classifier an nn.Identity"
        )
    if first:
        shared = start_from(model, first)
        log.info("starting from the backbone of %s, and its head for %d classes", init_from, shared)
        data.start_after(learnt.learnt_by_backbone(first, data))
        if shared and not isinstance(model, LinearProbe) and learnt.has_fitted_head(first, data):
            learnt.fit_head_again(model, data, devices_of(settings.trainer)[0])
        if lost := [name for name in first.task["classes"] if name not in model.task.classes]:
            log.warning(
                "the new model will not know %d of that checkpoint's classes, which this data lacks: %s",
                *(len(lost), listing(lost)),
            )
        if seen := [name for name in data.roles[1] if name in first.task["sources"]]:
            log.warning("those weights were trained on a domain called %s, so that target is not unseen", listing(seen))
    for section, part in (("model", model), ("data", data)):
        if any(name.partition(".")[0] == section for name in settings.objects):  # The config names what it cannot hold.
            described = part.description()
            for name, value in described["arguments"].items():
                require(is_plain(value), f"{section}.{name}", value, "a number, text or a list, which a run can store")
            settings.values[section] = {"class_path": described["name"], "init_args": described["arguments"]}
    return model
