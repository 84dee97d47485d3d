"""`validate` and `test`: score a checkpoint, and write a run folder with the results."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from fgdg.data import DomainData, Folder, Manifest, Task
from fgdg.data.bursts import learnt_rows
from fgdg.errors import FgdgError, setting
from fgdg.evaluation.scores import Evaluation
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.learnt import unpacked
from fgdg.formats.run_folders import new_folder
from fgdg.methods import LinearProbe
from fgdg.methods.base.loading import restore_method
from fgdg.methods.base.scoring import Scores
from fgdg.training import solving, stepping
from fgdg.training.defaults import defaults
from fgdg.training.job import Job, build_data
from fgdg.training.learnt import learnt_by_model
from fgdg.training.resuming import check_model_settings
from fgdg.training.run import Run
from fgdg.training.settings import OF_ONE_TREE, Settings
from fgdg.training.trainers import attach_folder, build_trainer, devices_of, short_errors

log = logging.getLogger(__name__)


def score(settings: Settings) -> Run:
    """Run the settings' command on their checkpoint."""
    checkpoint, command = settings.checkpoint, settings.command
    assert checkpoint is not None
    check_model_settings(checkpoint, settings.values.get("model"), settings.typed)
    settings.values["model"] = {"class_path": checkpoint.method["name"], "init_args": checkpoint.method["arguments"]}
    model = restore_method(checkpoint)
    data = _data_for(settings, checkpoint, model.task)
    if command == "test" and data.test_rows.empty:
        raise FgdgError(
            "there is nothing to test on",
            f"give a folder of class folders, or name a domain that was not trained on in {setting('data.targets')}",
        )
    root = Path(settings.values["trainer"]["default_root_dir"] or f"runs/{command}").expanduser()
    found = Evaluation(checkpoint.val)
    if isinstance(model, LinearProbe) and (command == "test" or data.val_rows.empty):
        model.devices = devices_of(settings.trainer)
        job = Job(settings, model, data, model.devices[0])
        job.move_into(new_folder(root))
        if command == "validate":
            log.info("this head was fitted on every source image, so these are the scores of its cross-validation")
        return solving.finish(job, checkpoint, solving.with_test(found, model.to(job.device), data))

    trainer, _ = build_trainer(settings.trainer, training=False)
    job = Job(settings, model, data, trainer.strategy.root_device, trainer.world_size)
    if trainer.is_global_zero:
        root = new_folder(root)
        job.move_into(root)
    attach_folder(trainer, root, settings.trainer["logger"])
    scores = Scores.of(trainer)
    scores.latest = found
    with short_errors(trainer):
        getattr(trainer, command)(model, datamodule=data, verbose=False)
        return stepping.finish(job, trainer, checkpoint, scores.latest)


def _data_for(settings: Settings, checkpoint: Checkpoint, task: Task) -> DomainData:
    data = build_data(settings)
    selection: Any = checkpoint.data["arguments"]["selection"] if checkpoint.data else "last"
    if settings.command == "validate" and selection == "last":
        raise FgdgError("this run trained on every source image, so it has no validation", "use fgdg test")
    # `data` must not read its root yet. That may be a plain folder, into which the demo would draw its images.
    if (size := data.hparams.get("image_size", task.image_size)) != task.image_size:
        log.warning("scoring at %d pixels a model trained at %d", size, task.image_size)
    held_out = checkpoint.split["val"] if checkpoint.data else []
    if settings.command == "validate":
        return data.for_model(task, held_out, selection=selection)
    if "source" not in settings.typed and _names_class_folders(settings, data, task, held_out):
        shared = {name: value for name, value in data.hparams.items() if name in defaults(Folder)}
        shared |= dict.fromkeys(OF_ONE_TREE) | {"root": data.root}
        data = Folder(**shared)
    elif "source" not in settings.typed or "data.targets" in settings.typed:
        trained = unpacked(checkpoint.data_state.get("trained", "") if data.bursts != "off" else "")
        return data.for_model(task, selection=selection, learnt=trained)
    return _without_learnt(data.for_model(task, everything=True, selection=selection), checkpoint)


def _without_learnt(data: DomainData, checkpoint: Checkpoint) -> DomainData:
    """Leave out the few images that the model was trained on. If most are such, their score is what was asked for."""
    learnt = learnt_by_model(checkpoint, data)
    share = learnt_rows(data.rows, learnt).mean()
    if share > 0.5:
        log.warning("these files are the run's own, and it trained on them, so the score is not on unseen images")
    elif share and data.plan.settings.finds_bursts:
        return data.for_model(data.task, everything=True, learnt=learnt)
    return data


def _names_class_folders(settings: Settings, data: DomainData, task: Task, held_out: list[str]) -> bool:
    """Whether `data.root` was set to a plain folder of the model's classes, and not to where the run's data moved."""
    if data.root is None or "data.root" not in settings.typed or "data.targets" in settings.typed:
        return False
    moved = not isinstance(data, Folder) and any((data.root / path).exists() for path in held_out[:1])
    has_classes = any((data.root / name).is_dir() for name in task.classes if name not in task.sources)
    return has_classes and not (moved or _lists_images_in_root(data))


def _lists_images_in_root(data: DomainData) -> bool:
    with suppress(FgdgError):
        if isinstance(data, Manifest):
            root, paths = data.existing_root().absolute(), data.index.table["path"]
            return all((root / path).is_relative_to(root) and (root / path).exists() for path in paths.iloc[[0, -1]])
    return False
