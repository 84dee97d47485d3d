"""Fitting a method by steps, under Lightning's Trainer. Only rank 0 touches the run's folder."""

import logging
from contextlib import ExitStack
from pathlib import Path

from lightning.pytorch import Trainer

from fgdg.data import DomainData
from fgdg.errors import FgdgError, setting
from fgdg.evaluation.scores import Evaluation
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.run_folders import locked, new_folder
from fgdg.methods.base.scoring import Scores
from fgdg.model.passes import on_device
from fgdg.training import resuming
from fgdg.training.calibrate import source_reference
from fgdg.training.defaults import defaults
from fgdg.training.job import Job, build_data, build_model
from fgdg.training.run import Run
from fgdg.training.settings import Settings
from fgdg.training.trainers import attach_folder, build_trainer, short_errors, stored_settings

log = logging.getLogger(__name__)


def fit(settings: Settings) -> Run:
    """Train, and score the best checkpoint."""
    trainer, checkpoints = build_trainer(settings.trainer, training=True)
    resumed = settings.checkpoint
    if resumed:
        _take_over(resumed, settings)
    data = build_data(settings)
    model = build_model(settings, data)
    checkpoints.settings = stored_settings(settings.values["init_from"], settings.trainer, trainer.world_size)
    if resumed:
        resuming.check_resumable(resumed, model, data, checkpoints.settings)
    data.centre_crops(model.look < 1)
    job = Job(settings, model, data, trainer.strategy.root_device, trainer.world_size)
    with ExitStack() as held, short_errors(trainer):
        checkpoints.folder = _take_folder(job, trainer, held)
        attach_folder(trainer, checkpoints.folder, settings.trainer["logger"])
        file = resuming.with_optimiser(resumed) if resumed else None
        settings.checkpoint = resumed = None  # Lightning reads the file again, and this copy is large.
        trainer.fit(model, datamodule=data, ckpt_path=file, weights_only=True)
        best, found = _score_best(job, trainer, checkpoints.folder / "best.ckpt")
        if data.selection == "source_val" and found.val is None:
            log.warning("nothing was validated, so the checkpoint is the last one")
        return finish(job, trainer, best, found)


def finish(job: Job, trainer: Trainer, checkpoint: Checkpoint, found: Evaluation) -> Run:
    """Have rank 0 write the results, and give them to every rank. It then draws, and the others need not wait."""
    run = job.finish(checkpoint, found) if trainer.is_global_zero else None
    folder, record = trainer.strategy.broadcast(run and (run.folder, run.results))  # type: ignore[misc]
    if trainer.is_global_zero and job.settings.command != "validate":
        with on_device(job.model, job.device):
            job.figures.draw(job.model, job.data, folder, found, trainer.loggers, trainer.global_step)
    return Run(folder, record, job.settings.objects.get("model.backbone"))


def _take_over(resumed: Checkpoint, settings: Settings) -> None:
    """Where the first weights came from is history, whatever the settings say now."""
    values = settings.values
    values["init_from"] = resumed.settings.get("init_from")
    for section, stored in (("model", resumed.method), ("data", resumed.data)):
        if not isinstance(settings.objects.get(section), DomainData):
            arguments = values[section].setdefault("init_args", {})
            resuming.reset_new_arguments(section, arguments, stored, defaults(settings.class_of(section)))
    values["model"]["init_args"]["pretrained"] = resumed.method["arguments"]["pretrained"]


def _take_folder(job: Job, trainer: Trainer, held: ExitStack) -> Path:
    """Move into the run's own folder if its last checkpoint is resumed, or else a new one."""
    resumed, trainer_values = job.settings.checkpoint, job.settings.values["trainer"]
    if resumed and resumed.path.parent.name.startswith("version_"):
        trainer_values["default_root_dir"] = trainer_values["default_root_dir"] or str(resumed.path.parent.parent)
    folder = root = Path(trainer_values["default_root_dir"] or "runs").expanduser()
    if trainer.is_global_zero:
        in_place = resumed and resumed.path.name == "last.ckpt" and resumed.path.with_name("config.yaml").is_file()
        if resumed and in_place:
            held.callback(locked(folder := resumed.path.parent).release)
        best = resumed and resuming.best_so_far(resumed)
        if not in_place:
            held.callback(locked(folder := new_folder(root)).release)
        if best and best.path != folder / "best.ckpt":
            best.drop_training_state()
            best.write(folder / "best.ckpt", of_run=True)
        (folder / "results.json").unlink(missing_ok=True)  # That of a finished run that now goes on.
        job.move_into(folder)
        job.announce()
    return folder


def _score_best(job: Job, trainer: Trainer, file: Path) -> tuple[Checkpoint, Evaluation]:
    """Give the model the best weights, score them, and add the sample of the sources to their file."""
    model, data, scores = job.model, job.data, Scores.of(trainer)
    if trainer.is_global_zero and not file.exists():
        limits = f"{setting('trainer.max_epochs')} or {setting('trainer.limit_train_batches')}"
        raise FgdgError("no training step was taken", f"raise {limits}")
    best = trainer.strategy.broadcast(Checkpoint.read(file) if trainer.is_global_zero else None)
    assert best is not None
    model.load_state_dict(best.weights)
    model.temperature = best.record["temperature"]
    scores.latest = Evaluation(best.val, scores.latest.val_outputs if best.steps == trainer.global_step else None)
    if best.val is None and len(data.val_rows):
        trainer.validate(model, datamodule=data, verbose=False)
    if len(data.test_rows):
        trainer.test(model, datamodule=data, verbose=False)
    if trainer.is_global_zero:
        held_out = data.val_rows if model.temperature is not None else data.val_rows.iloc[:0]
        with on_device(model, job.device):
            model.reference = source_reference(model, data, data.rows[data.rows["split"] == "train"], held_out)
        best.set_val(scores.latest.val)
        model.put_into(best).write(file, of_run=True)
    return best, scores.latest
