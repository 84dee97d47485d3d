"""Fitting a `LinearProbe`: one pass over the images, then a solver in place of a Trainer."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fgdg.data import DomainData
from fgdg.data.bursts import learnt_rows
from fgdg.errors import FgdgError, listing, setting
from fgdg.evaluation.calibration import fit_temperature
from fgdg.evaluation.looks import MOST_IMAGES, ChosenLook, choose_look, choosing_rows
from fgdg.evaluation.outputs import Head, Outputs
from fgdg.evaluation.probe import FEW, FittedProbe, fit_probe
from fgdg.evaluation.scores import Evaluation, logged_scores, score
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.reference import Reference
from fgdg.formats.run_folders import locked, new_folder
from fgdg.methods import LinearProbe
from fgdg.methods.base.logged_settings import log_settings
from fgdg.model.model import Model
from fgdg.seeds import derive
from fgdg.training.calibrate import with_appearance
from fgdg.training.job import Job, build_data, build_model
from fgdg.training.run import Run
from fgdg.training.settings import Settings
from fgdg.training.time_limit import fit_into, seconds_in
from fgdg.training.trainers import devices_of, run_loggers, stored_settings

log = logging.getLogger(__name__)

_FEW_OF_A_CLASS = 5
_MOST_LOGITS = 2**27
"""Half a gigabyte. Beyond it, cross-validation scores a random sample of the images."""
_FOR_STEPS = (
    *("optimizer", "lr", "head_lr_scale", "weight_decay", "betas", "momentum", "schedule", "lr_drops", "warmup"),
    *("plugin", "average_from", "head_first", "dropout"),
)


def fit(settings: Settings) -> Run:
    """Make the run. It has no state to resume, so it writes no `last.ckpt`: the cache keeps its work."""
    if settings.checkpoint:
        raise FgdgError(
            "a LinearProbe is solved at once, so there is nothing to resume",
            f"leave out {setting('ckpt_path')}, or fine-tune it with {setting('init_from')}",
        )
    limit = None if settings.values["time_limit"] is None else seconds_in(settings.values["time_limit"])
    devices = devices_of(settings.trainer)
    device = devices[0]
    data = build_data(settings)
    if limit is not None:
        data = fit_into(limit, settings, data, device)
    settings.objects["data"] = data = data.for_cross_validation()
    model = cast(LinearProbe, build_model(settings, data).to(device).eval())
    model.devices = devices
    job = Job(settings, model, data, device)
    folder = new_folder(Path(settings.values["trainer"]["default_root_dir"] or "runs").expanduser())
    lock = locked(folder)
    try:
        job.move_into(folder)
        job.announce()
        _warn_of_idle_settings(model, settings.typed)
        found = solve(model, data)
        checkpoint = Checkpoint.begin(model.description(), model.seed, data.description(), found.val)
        checkpoint.hold_run(data.state_dict(), stored_settings(settings.values["init_from"], settings.trainer, 1))
        model.put_into(checkpoint).write(folder / "best.ckpt")
        return finish(job, checkpoint, with_test(found, model, data, model.looks))
    except KeyboardInterrupt:
        raise KeyboardInterrupt("run the same command again: the images that are done are in the cache") from None
    finally:
        lock.release()


def finish(job: Job, checkpoint: Checkpoint, found: Evaluation) -> Run:
    """Write the results, give the scores to TensorBoard and the user's loggers, and draw."""
    run = job.finish(checkpoint, found)
    loggers = run_loggers(job.folder, job.settings.trainer["logger"])
    log_settings(loggers, job.model.description(), job.data, job.model.seed)
    if job.settings.command != "validate":
        job.figures.draw(job.model, job.data, job.folder, found, loggers, step=0)
    for logger in loggers:
        logger.log_metrics(logged_scores("val", found.val) | logged_scores("test", found.test), step=0)
        logger.finalize("success")
    return run


def solve(model: LinearProbe, data: DomainData) -> Evaluation:
    """Give the model its look, head, temperature and sample of the sources. Its held-out scores are returned."""
    rows = pd.concat([data.rows[data.rows["split"] == "train"], data.val_rows])
    rows, plain = _embedded_at_best_look(model, data, rows)
    validation = (rows["split"] != "train").to_numpy()
    training = rows[~validation]
    if gone := sorted(set(model.task.classes) - set(model.task.untrained) - set(training["label"])):
        raise FgdgError(f"no training image of {listing(gone)} can be read", "replace the files, or remove the class")
    if model.from_names_alone:
        probe = _from_names(model, plain, rows, validation if validation.any() else ~validation)
    else:
        features = plain.expand(1 + model.views, -1, -1).contiguous()
        for view in range(1, 1 + model.views):
            augmented, readable = _features(model, data, training, seed=derive(model.seed, "view", view))
            features[view, np.flatnonzero(readable)] = augmented
        probe = fit_probe(features, **_probe_arguments(model, rows))
        model.set_head(Head(probe.weight, probe.bias))
        _describe(probe, training)
    if data.learnt:
        probe = _on_new_images(probe, rows, learnt_rows(rows, data.learnt).to_numpy())
    if not len(probe.held_out):
        return Evaluation()
    outputs = Outputs(rows.iloc[probe.held_out.numpy()].reset_index(drop=True), probe.logits)
    scores = score(outputs, model.task) | {"held_out_by": probe.held_out_by}
    if not model.from_names_alone:
        scores |= {"strength": probe.strength, "look": model.look}
    if data.selection != "oracle":  # That rule validates on the targets.
        model.temperature = scores["temperature"] = probe.temperature
        reference = Reference.sample(plain, rows["fine"].tolist(), probe.held_out, probe.logits, rows["burst"])
        model.reference = with_appearance(reference, model, data, data.rows[data.rows["split"] == "train"])
    return Evaluation(scores, outputs)


def with_test(found: Evaluation, model: Model, data: DomainData, looks: Sequence[float] = ()) -> Evaluation:
    """Add the scores of the test images, which go through the cache, in the precision that the head was fitted in.

    Unless they are many, the cache also gets their other `looks`, for a run in which they are sources.
    """
    if data.test_rows.empty:
        return found
    spare = [look for look in looks if look != model.look and len(data.test_rows) <= MOST_IMAGES]
    rows, features = _embedded(model, data, data.test_rows, [model.look, *spare] if spare else ())
    outputs = Outputs(rows, features.chunk(1 + len(spare), 1)[0].contiguous(), model.linear_head)
    return found._replace(test=score(outputs, model.task), test_outputs=outputs)


def _warn_of_idle_settings(model: LinearProbe, typed: Iterable[str]) -> None:
    """Say which of the settings that the user typed do nothing here."""
    idle = {"trainer.max_epochs", "trainer.max_steps", "trainer.precision", *(f"model.{name}" for name in _FOR_STEPS)}
    if names := sorted(idle.intersection(typed)):
        log.warning(
            "LinearProbe takes no training steps, so it ignores %s; to fine-tune, add %s",
            *(listing(map(setting, names)), setting("model", "HSSH")),
        )
    if model.hparams["precision"] not in ("fastest", model.pass_precision):
        log.warning("this processor has no instructions for %s, so float32 is used", model.hparams["precision"])
    if not model.pretrained:
        log.warning("the frozen backbone has random weights")


def _probe_arguments(model: LinearProbe, rows: pd.DataFrame) -> dict[str, Any]:
    """Those of `fit_probe`, but for the features."""
    validation = (rows["split"] != "train").to_numpy()
    return {
        "fine": rows["fine"],
        "classes": len(model.task.classes),
        "groups": rows["burst"],
        "domains": rows["domain"],
        "seed": model.seed,
        "strength": model.strength,
        "prior": model.text_head,
        "validation": validation if validation.any() else None,
        "most_scored": _MOST_LOGITS // len(model.task.classes),
    }


def _embedded_at_best_look(model: LinearProbe, data: DomainData, rows: pd.DataFrame) -> tuple[pd.DataFrame, Tensor]:
    """Let a sample choose the model's look, and give `_embedded` at that look. No image has a second pass."""
    looks = model.looks
    model.set_look(looks[0])
    if len(looks) == 1:
        return _embedded(model, data, rows)
    choosing = choosing_rows(rows["label"])
    sample, tried = _embedded(model, data, rows[choosing], looks)
    tried = tried.unflatten(1, (len(looks), -1))
    chosen = choose_look(tried, looks, **_probe_arguments(model, sample))
    model.set_look(chosen.look)
    _describe_look(chosen)
    features = tried[:, looks.index(chosen.look)].contiguous()
    if choosing.all():
        return sample, features
    rest, more = _embedded(model, data, rows[~choosing], may_all_fail=True)
    return pd.concat([sample, rest], ignore_index=True), torch.cat([features, more])


def _embedded(
    model: Model, data: DomainData, rows: pd.DataFrame, looks: Sequence[float] = (), may_all_fail: bool = False
) -> tuple[pd.DataFrame, Tensor]:
    """The rows that can be read, with the columns that a Trainer's pass gives its `Outputs`, and their features."""
    features, readable = _features(model, data, rows, looks, may_all_fail=may_all_fail)
    if len(lost := rows[~readable]):
        log.warning("skipping %d images that can no longer be read: %s", len(lost), listing(lost["path"], 4))
        data.images.lost[lost.index.tolist()] = True
    rows = rows[readable]
    numbers = {"fine": data.images.fine.numpy()[rows.index], "domain_number": data.images.domain.numpy()[rows.index]}
    return rows.assign(id=rows.index, **numbers).reset_index(drop=True), features


def _features(
    model: Model,
    data: DomainData,
    rows: pd.DataFrame,
    looks: Sequence[float] = (),
    seed: int | None = None,
    may_all_fail: bool = False,
) -> tuple[Tensor, np.ndarray]:
    """The features of the images that can be read, and the mask of their rows."""
    views = replace(data.views, centred=model.look < 1)
    features, readable, problems = model.embed(data.inputs(rows), data.batch_size, views, seed, looks=looks)
    if problems:
        problem = next(iter(problems.values()))
        if not (len(features) or may_all_fail):
            raise FgdgError(problem, "none of the other images can be read either; put them back, and run it again")
        if data.unreadable != "skip":
            raise FgdgError(problem, f"replace it, or leave such files out with {setting('data.unreadable', 'skip')}")
    if not features.isfinite().all():
        raise FgdgError(
            f"{model.backbone.name} gives features that are NaN or infinite",
            f"check its weights, or set {setting('model.precision', 'float32')}",
        )
    return features, readable


def _from_names(model: LinearProbe, features: Tensor, rows: pd.DataFrame, scored: np.ndarray) -> FittedProbe:
    """No image made this head, so any may score it."""
    if (head := model.linear_head) is None or model.text_head is None:
        raise FgdgError("class names need the released weights of both towers", f"leave out {setting('init_from')}")
    held_out = torch.from_numpy(np.flatnonzero(scored))
    outputs = Outputs(rows, features, head).take(scored)
    return FittedProbe(*head, float("inf"), fit_temperature(outputs), held_out, outputs.logits(), "split")


def _describe_look(chosen: ChosenLook) -> None:
    if len(chosen.top1) < 2:
        return
    whole, *centres = (100 * top1 for top1 in chosen.top1.values())
    if chosen.look == 1:
        log.info(
            "the head reads the whole image: %.0f%% right when held out, and %.0f%% by its centre", whole, max(centres)
        )
    else:
        log.info(
            "the head reads the central %g%% of each side: %.0f%% right when held out, and %.0f%% by the whole image",
            *(100 * chosen.look, 100 * chosen.top1[chosen.look], whole),
        )


def _on_new_images(probe: FittedProbe, rows: pd.DataFrame, learnt: np.ndarray) -> FittedProbe:
    """The probe without the held-out logits of the rows that its backbone was trained on."""
    new = torch.from_numpy(~learnt[probe.held_out.numpy()])
    if new.all():
        return probe
    log.warning("the backbone was trained on %d of these images, so only %d can score it", (~new).sum(), new.sum())
    held_out, logits = probe.held_out[new], probe.logits[new]
    temperature = fit_temperature(Outputs(rows.iloc[held_out.numpy()], logits)) if len(held_out) else None
    return probe._replace(held_out=held_out, logits=logits, temperature=temperature)


def _describe(probe: FittedProbe, training: pd.DataFrame) -> None:
    scored = len(probe.held_out)
    if not scored:
        more = "groups" if (training["burst"] != "").any() else "images"
        log.warning("with so few %s none can be held out, so there is no source score and no calibration", more)
    elif probe.held_out_by != "split":
        log.info("cross-validated by %s, and fitted with strength %g", probe.held_out_by, probe.strength)
    if 0 < scored < FEW:
        log.warning("the source score and the calibration rest on only %d images, which is too few to trust", scored)
    counts = training["label"].value_counts()
    if len(rare := sorted(counts.index[counts.between(1, _FEW_OF_A_CLASS - 1)])):
        log.warning(
            "%d of the classes have fewer than %d images, too few to learn or to score reliably: %s",
            *(len(rare), _FEW_OF_A_CLASS, listing(rare, 5)),
        )
