"""`fit`: train, then score the chosen checkpoint on the targets."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import cast

from lightning.pytorch import Trainer, seed_everything

from fgdg.callbacks import Checkpoints
from fgdg.data import DomainData
from fgdg.training.calibrate import add_reference
from fgdg.errors import FgdgError, listing, require, setting
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import is_plain, write_json
from fgdg.formats.run_folders import locked, new_folder
from fgdg.methods import LinearProbe, Method
from fgdg.model.loading import start_from
from fgdg.model.passes import on_device
from fgdg.training import resuming, solving
from fgdg.training.defaults import defaults
from fgdg.training.job import Job, build_data
from fgdg.training.run import Run
from fgdg.training.settings import Settings
from fgdg.training.time_limit import fit_into, seconds_in
from fgdg.training.trainers import build_trainer, short_errors

log = logging.getLogger(__name__)


def fit(settings: Settings) -> Run:
    """Make a run, or go on with the one whose checkpoint the settings hold."""
    # For the first weights, and for Lightning to hand on to the other ranks.
    seed_everything(settings.seed, workers=True, verbose=False)
    if issubclass(settings.class_of("model"), LinearProbe):
        return _solve(settings)
    if settings.values["time_limit"] is not None:
        raise FgdgError(
            f"{setting('time_limit')} chooses among the quick recipes, and not for a method that trains in steps",
            f"leave out the method, or end its training in time with {setting('trainer.max_time', '00:00:10:00')}",
        )
    trainer, checkpoints = build_trainer(settings.trainer, training=True)
    if not trainer.is_global_zero:
        logging.getLogger("fgdg").setLevel(logging.ERROR)
    job = _prepare(settings, trainer, checkpoints)
    with ExitStack() as held, short_errors(trainer):
        resumed = _take_folder(job, held)
        checkpoints.folder = job.folder
        _describe(job)
        settings.checkpoint = None  # Lightning reads the file again, and this copy is large.
        trainer.fit(job.model, datamodule=job.data, ckpt_path=resumed, weights_only=True)
        return job.finish(_score_best(job))


def _solve(settings: Settings) -> Run:
    """The run of a `LinearProbe`. It has no state to resume, so it writes no `last.ckpt`: the cache keeps its work."""
    if settings.checkpoint:
        raise FgdgError(
            "a LinearProbe is solved at once, so there is nothing to resume",
            f"leave out {setting('ckpt_path')}, or fine-tune it with {setting('init_from')}",
        )
    limit = None if settings.values["time_limit"] is None else seconds_in(settings.values["time_limit"])
    devices = settings.trainer["devices"]
    one_device = {"devices": devices[:1] if isinstance(devices, list) else 1, "num_nodes": 1, "strategy": "auto"}
    trainer, checkpoints = build_trainer(settings.trainer | one_device, training=False)
    device, data = trainer.strategy.root_device, build_data(settings)
    if limit is not None:
        data = fit_into(limit, settings, data, device)
    settings.objects["data"] = data = solving.for_cross_validation(data)
    job = _prepare(settings, trainer, checkpoints)
    model = cast(LinearProbe, job.model)
    with ExitStack() as held, solving.resumable():
        _take_folder(job, held)
        _describe(job)
        with on_device(model.eval(), device):
            solving.warn_of_idle_settings(model, settings.typed)
            solving.solve(model, data)
            best = solving.save(model, data, trainer, job.folder / "best.ckpt")
            solving.score_targets(model, data)
        solving.log_scores(model, trainer)
        return job.finish(best)


def _prepare(settings: Settings, trainer: Trainer, checkpoints: Checkpoints) -> Job:
    """Build the data and the model, and check all that can be checked."""
    resumed, values = settings.checkpoint, settings.values
    if resumed:  # Where the first weights came from is history, whatever the settings say now.
        values["init_from"] = resumed.settings.get("init_from")
        for section, stored in (("model", resumed.method), ("data", resumed.data)):
            if not isinstance(settings.objects.get(section), DomainData):
                arguments = values[section].setdefault("init_args", {})
                resuming.as_begun(section, arguments, stored, defaults(settings.class_of(section)), settings.typed)
        values["model"]["init_args"]["pretrained"] = resumed.method["arguments"]["pretrained"]
    if values["init_from"]:
        values["init_from"] = checkpoints.settings["init_from"] = str(Path(values["init_from"]).expanduser().absolute())
    data = build_data(settings)
    model = _build_model(settings, data)
    if resumed:
        resuming.check_resumable(resumed, model, data, checkpoints.settings)
    for section, part in (("model", model), ("data", data)):
        if any(name.partition(".")[0] == section for name in settings.objects):  # The config names what it cannot hold.
            described = part.description()
            for name, value in described["arguments"].items():
                require(is_plain(value), f"{section}.{name}", value, "a number, text or a list, which a run can store")
            values[section] = {"class_path": described["name"], "init_args": described["arguments"]}
    return Job(settings, trainer, model, data)


def _build_model(settings: Settings, data: DomainData) -> Method:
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
        if lost := [name for name in first.task["classes"] if name not in model.task.classes]:
            log.warning(
                "the new model will not know %d of that checkpoint's classes, which this data lacks: %s",
                *(len(lost), listing(lost)),
            )
        if seen := [name for name in data.roles[1] if name in first.task["sources"]]:
            log.warning("those weights were trained on a domain called %s, so that target is not unseen", listing(seen))
    return model


def _take_folder(job: Job, held: ExitStack) -> Path | None:
    """Move into the run's own folder if its last checkpoint is resumed, or else a new one. Give the file to resume."""
    resumed, trainer_values = job.settings.checkpoint, job.settings.values["trainer"]
    if resumed and resumed.path.parent.name.startswith("version_"):
        trainer_values["default_root_dir"] = trainer_values["default_root_dir"] or str(resumed.path.parent.parent)
    folder = root = Path(trainer_values["default_root_dir"] or "runs").expanduser()
    if job.trainer.is_global_zero:
        in_place = resumed and resumed.path.name == "last.ckpt" and resumed.path.with_name("config.yaml").is_file()
        if resumed and in_place:
            held.callback(locked(folder := resumed.path.parent).release)
        best = resumed and resuming.best_so_far(resumed)
        if not in_place:
            held.callback(locked(folder := new_folder(root)).release)
        if best and best.path != folder / "best.ckpt":
            best.drop_training_state()
            best.write(folder / "best.ckpt")
        write_json(folder / "split.json", job.data.split)
        (folder / "results.json").unlink(missing_ok=True)  # That of a finished run that now goes on.
    job.move_into(folder)
    return resuming.with_optimiser(resumed) if resumed else None


def _score_best(job: Job) -> Checkpoint:
    trainer, model, data = job.trainer, job.model, job.data
    if trainer.is_global_zero and not (job.folder / "best.ckpt").exists():
        limits = f"{setting('trainer.max_epochs')} or {setting('trainer.limit_train_batches')}"
        raise FgdgError("no training step was taken", f"raise {limits}")
    best = trainer.strategy.broadcast(Checkpoint.read(job.folder / "best.ckpt") if trainer.is_global_zero else None)
    assert best is not None
    model.load_state_dict(best.weights)
    model.val_scores = best.val
    if best.steps != trainer.global_step:
        model.val_outputs = None  # They are those of the last epoch.
    if model.val_scores is None and len(data.val_rows):
        trainer.validate(model, datamodule=data, verbose=False)
    if len(data.test_rows):
        trainer.test(model, datamodule=data, verbose=False)
    if trainer.is_global_zero:
        with on_device(model, trainer.strategy.root_device):
            add_reference(best, model, data)
    return best


def _describe(job: Job) -> None:
    model, data, trainer = job.model, job.data, job.trainer
    sources, targets = data.roles
    start = "resumed" if job.settings.checkpoint else "pretrained" if model.pretrained else "from random weights"
    log.info(
        "%s on %s (%s), %d classes, on %d x %s",
        *(type(model).__name__, model.hparams["backbone"], start),
        *(len(data.task.classes), trainer.world_size, trainer.strategy.root_device.type),
    )
    held_out = f", {len(data.split['val'])} to validate" if data.split["val"] else ""
    log.info("sources: %s (%d images to train%s)", listing(sources), data.split["train_images"], held_out)
    log.info("targets: %s", listing(targets) or "none, so no unseen domain is tested")
    log.info("writing to %s", job.folder)
