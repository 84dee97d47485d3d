"""The settings in a checkpoint: turning them into a config, and noticing settings that contradict them."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fgdg.data import DomainData
from fgdg.errors import FgdgError, as_text, setting
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.earlier_runs import CHANGED_SETTINGS
from fgdg.formats.files import plain
from fgdg.formats.settings import TRAINER_SETTINGS, fixed_on_resume, flatten
from fgdg.methods import Method

log = logging.getLogger(__name__)


def stored_config(checkpoint: Checkpoint, training: bool, own_data: bool) -> dict[str, Any]:
    """The layer of the checkpoint's run. Scoring takes over neither its trainer, nor data that the user replaces."""
    config: dict[str, Any] = {"seed_everything": checkpoint.seed}
    method, data = checkpoint.method, checkpoint.data
    if training or Method.registry.find(method["name"]):
        config |= _section("model", Method, method, checkpoint)
    if data and (not own_data or DomainData.registry.find(data["name"])):
        config |= _section("data", DomainData, data, checkpoint)
    elif not own_data:
        raise FgdgError(
            "the checkpoint was not trained on an fgdg data module",
            "give it a folder or a manifest of images, or use it through fgdg.load_model",
        )
    elif not training:  # The user's images must still be shown as the model saw its own.
        shown = {name: checkpoint.task[name] for name in ("image_size", "test_crop")}
        config["data"] = {"class_path": "Folder", "init_args": shown}
    if training:
        trainer = checkpoint.settings.get("trainer", {})
        config["trainer"] = {name: trainer[name] for name in TRAINER_SETTINGS if name in trainer}
    return config


def check_resumable(checkpoint: Checkpoint, model: Method, data: DomainData, settings: dict[str, Any]) -> None:
    """Refuse to go on with other settings than the run began with."""
    model.on_load_checkpoint(checkpoint.content)
    before = _named(checkpoint.method, checkpoint.data, checkpoint.seed, checkpoint.settings)
    now = _named(model.description(), data.description(), model.seed, settings)
    free = {f"data.{name}" for name in (*data.path_arguments, *data.free_arguments)}
    if lines := [
        line for name, line in _differences(before, now).items() if fixed_on_resume(name) and name not in free
    ]:
        raise FgdgError(
            "these settings differ from those that the checkpoint was trained with:",
            *lines[:6],
            f"resume with the run's own settings, or start a new run from its weights with {setting('init_from')}",
        )
    _check_length(checkpoint, now)
    if before.get("trainer.max_epochs") != now["trainer.max_epochs"]:
        log.info("the number of epochs has changed, so the schedules are stretched or shrunk to the new length")
    data.load_state_dict(checkpoint.data_state)
    model.task = data.task  # It has taken back how the run began showing its images.
    model.hparams["task"] = plain(data.task)


def reset_new_arguments(
    section: str, arguments: dict[str, Any], stored: Mapping[str, Any] | None, defaults: Mapping[str, Any]
) -> None:
    """Give each argument that did not exist when a run began the value that the run was trained with."""
    began = stored["arguments"] if stored else arguments
    for name in sorted(arguments.keys() & defaults.keys() - began.keys()):
        flag = f"{section}.{name}"
        then = CHANGED_SETTINGS.get(flag, defaults[name])
        if arguments[name] != then and fixed_on_resume(flag):
            log.warning("the run began with %s at %s, so it goes on with that", setting(flag), as_text(then))
            arguments[name] = then


def best_so_far(resumed: Checkpoint) -> Checkpoint:
    """The checkpoint that a resumed run's best score belongs to. Reading it now shows damage at once."""
    file = resumed.path.with_name("best.ckpt")
    if resumed.best_score is None or resumed.own_score == resumed.best_score:
        return Checkpoint.read(resumed.path)
    remedy = f"put it there, or start a new run from these weights with {setting('init_from')}"
    if not file.is_file():
        raise FgdgError(
            f"the best epoch before {resumed.path} is in its run's best.ckpt, which is not beside it", remedy
        )
    try:
        return Checkpoint.read(file)
    except FgdgError as error:
        cause = str(error).splitlines()[0]
        raise FgdgError(cause, "it held the run's best epoch; if you have a whole copy,", remedy) from error


def with_optimiser(resumed: Checkpoint) -> Path:
    """The file to go on from. `best.ckpt` lacks the optimiser's state, which `last.ckpt` has if it is of that step."""
    last = resumed.path.with_name("last.ckpt")
    if resumed.has_optimiser:
        return resumed.path
    if last.is_file() and (other := Checkpoint.read(last)).steps == resumed.steps and other.val == resumed.val:
        return last
    log.warning("%s holds no optimiser state, so the optimiser starts afresh; last.ckpt resumes exactly", resumed.path)
    return resumed.path


def check_model_settings(checkpoint: Checkpoint, section: dict[str, Any] | None, typed: Collection[str]) -> None:
    """Refuse a setting in `typed` that asks to score another model than the checkpoint's."""
    if section:
        before = _flat("model", checkpoint.method)
        now = _flat("model", {"name": section["class_path"], "arguments": section.get("init_args", {})})
        if lines := [
            line for name, line in _differences(before, now).items() if name in typed and fixed_on_resume(name)
        ]:
            raise FgdgError("these settings contradict the checkpoint:", *lines, "leave them out; it is enough")


def _check_length(checkpoint: Checkpoint, now: dict[str, Any]) -> None:
    epochs = now["trainer.max_epochs"]
    if epochs is not None and 0 <= epochs < checkpoint.epochs:
        raise FgdgError(
            f"the checkpoint has {checkpoint.epochs} epochs behind it, and {setting('trainer.max_epochs')} is {epochs}",
            f"raise that, or leave out {setting('ckpt_path')} to start a new run",
        )
    if checkpoint.mid_epoch and not 0 <= now["trainer.max_steps"] <= checkpoint.steps:
        raise FgdgError(
            "the checkpoint was saved in mid-epoch, and a run can go on only from the end of one",
            f"start a new run from its weights with {setting('init_from')}",
        )


def _section(key: str, base: Any, description: Mapping[str, Any], checkpoint: Checkpoint) -> dict[str, Any]:
    found = base.registry.require(description["name"])
    if "class_path" in str(flatten(description["arguments"])):  # The parser would import whatever that names.
        raise FgdgError(f"{checkpoint.path} names a class among its {key} settings", "fgdg does not write such a file")
    return {key: {"class_path": found, "init_args": description["arguments"]}}


def _flat(section: str, description: Mapping[str, Any] | None) -> dict[str, Any]:
    if description is None:
        return {}
    return {section: description["name"].rpartition(".")[2], **flatten(description["arguments"], section)}


def _named(method: Any, data: Any, seed: int, settings: Mapping[str, Any]) -> dict[str, Any]:
    trainer = flatten(settings.get("trainer", {}), "trainer")
    return {**_flat("model", method), **_flat("data", data), "seed_everything": seed, **trainer}


def _differences(before: dict[str, Any], now: dict[str, Any]) -> dict[str, str]:
    """A line for each setting that has changed. One that the checkpoint's release did not have is not compared."""
    changed = [name for name in before if now.get(name) != before[name] and not _opened(name, now)]
    opened = [name for name in before if before[name] is None and _opened(name, now)]
    lines = {name: f"{setting(name)} is {now.get(name)}, and was {before[name]}" for name in changed}
    return lines | {name: f"{setting(name)} is set, and was not" for name in opened}


def _opened(name: str, settings: dict[str, Any]) -> bool:
    """Whether `name` is an optional group of settings that is now present."""
    return name not in settings and any(other.startswith(f"{name}.") for other in settings)
