"""Fitting a `LinearProbe`: one pass over the images, then a solver in place of training steps."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Trainer
from torch import Tensor

from fgdg.data import DomainData
from fgdg.data.splits import joined_groups
from fgdg.errors import FgdgError, listing, setting
from fgdg.evaluation.calibration import fit_temperature
from fgdg.evaluation.outputs import Outputs
from fgdg.evaluation.probe import FEW, FittedProbe, fit_probe
from fgdg.evaluation.scores import METRICS, score
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.reference import Reference
from fgdg.methods import LinearProbe
from fgdg.model.passes import embed_images, on_device
from fgdg.seeds import derive

log = logging.getLogger(__name__)

_FEW_OF_A_CLASS = 5
_MOST_LOGITS = 2**27
"""Half a gigabyte. Beyond it, cross-validation scores a random sample of the images."""
_FOR_STEPS = (
    *("optimizer", "lr", "head_lr_scale", "weight_decay", "betas", "momentum", "schedule", "lr_drops", "warmup"),
    *("plugin", "average_from", "head_first", "dropout"),
)


def for_cross_validation(data: DomainData) -> DomainData:
    """`data` with no images held out at random, since folds take their place. A split of the data's own is kept."""
    index, data = data.index, data.replaced()
    data.index = index
    table = index.table
    own_split = (table["split"][table["domain"].isin(data.roles[0])] == "val").any()
    if data.selection == "source_val" and not (own_split or data.holdout or data.validation_domains):
        data.selection = "last"  # For the plan alone. The stored arguments keep the rule that was asked for.
    return data


def warn_of_idle_settings(model: LinearProbe, typed: Iterable[str]) -> None:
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


def solve(model: LinearProbe, data: DomainData) -> None:
    """Fit the head, and leave on the model its held-out scores and its sample of the sources."""
    rows, plain = _embedded(model, data, pd.concat([data.rows[data.rows["split"] == "train"], data.val_rows]))
    validation = (rows["split"] != "train").to_numpy()
    training = rows[~validation]
    if gone := sorted(set(model.task.classes) - set(model.task.untrained) - set(training["label"])):
        raise FgdgError(f"no training image of {listing(gone)} can be read", "replace the files, or remove the class")
    groups = joined_groups(rows["group"], pd.Series(data.index.copies(rows["path"].tolist()))).to_numpy()
    if model.from_names_alone:
        probe = _from_names(model, plain, rows, validation if validation.any() else ~validation)
    else:
        features = plain.expand(1 + model.views, -1, -1).contiguous()
        for view in range(1, 1 + model.views):
            augmented, readable = _features(model, data, training, derive(model.seed, "view", view))
            features[view, np.flatnonzero(readable)] = augmented
        probe = fit_probe(
            features,
            rows["fine"],
            len(model.task.classes),
            groups=groups,
            domains=rows["domain"],
            seed=model.seed,
            strength=model.strength,
            prior=model.text_head,
            validation=validation if validation.any() else None,
            most_scored=_MOST_LOGITS // len(model.task.classes),
        )
        model.set_head(probe.weight, probe.bias)
        _describe(probe, training)
    if not len(probe.held_out):
        return
    model.val_outputs = Outputs(rows.iloc[probe.held_out.numpy()].reset_index(drop=True), probe.logits)
    model.val_scores = score(model.val_outputs, model.task) | {"held_out_by": probe.held_out_by}
    if not model.from_names_alone:
        model.val_scores["strength"] = probe.strength
    if data.selection != "oracle":  # That rule validates on the targets.
        model.val_scores["temperature"] = probe.temperature
        model.source_reference = Reference.sample(plain, rows["fine"].tolist(), probe.held_out, probe.logits, groups)


@contextmanager
def resumable() -> Iterator[None]:
    """Say, on Ctrl-C, how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt("run the same command again: the images that are done are in the cache") from None


def score_targets(model: LinearProbe, data: DomainData) -> None:
    """Leave on the model its outputs and scores for the test images."""
    if len(data.test_rows):
        model.test_outputs = Outputs(*_embedded(model, data, data.test_rows), model.linear_head)
        model.test_scores = score(model.test_outputs, model.task)["domains"]


def score_again(command: str, model: LinearProbe, data: DomainData, trainer: Trainer) -> None:
    """`validate` or `test` a fitted probe. Its test goes through the cache, in the precision that it was fitted in."""
    if command == "test":
        with on_device(model, trainer.strategy.root_device):
            score_targets(model, data)
        log_scores(model, trainer)
    elif len(data.val_rows):
        trainer.validate(model, datamodule=data, verbose=False)
    else:
        log.info("this head was fitted on every source image, so these are the scores of its cross-validation")


def save(model: LinearProbe, data: DomainData, trainer: Trainer, file: Path) -> Checkpoint:
    """Write the checkpoint that training steps would have left."""
    trainer.strategy.connect(model)
    trainer.datamodule, model.trainer = data, trainer  # type: ignore[attr-defined]
    checkpoint = Checkpoint(trainer._checkpoint_connector.dump_checkpoint(weights_only=False), file)
    checkpoint.drop_training_state()
    if model.source_reference is not None:
        checkpoint.record["reference"] = model.source_reference.as_dict()
    checkpoint.write(file)
    return checkpoint


def log_scores(model: LinearProbe, trainer: Trainer) -> None:
    """Give the scores to TensorBoard and the user's loggers."""
    parts = {"val": model.val_scores or {}} | {f"test/{name}": scores for name, scores in model.test_scores.items()}
    values = {f"{part}/{name}": scores.get(name) for part, scores in parts.items() for name in METRICS}
    for logger in trainer.loggers:
        logger.log_metrics({name: value for name, value in values.items() if value is not None}, step=0)
        logger.finalize("success")


def _embedded(model: LinearProbe, data: DomainData, rows: pd.DataFrame) -> tuple[pd.DataFrame, Tensor]:
    """The rows that can be read, with the columns that a Trainer's pass gives its `Outputs`, and their features."""
    features, readable = _features(model, data, rows)
    if len(lost := rows[~readable]):
        log.warning("skipping %d images that can no longer be read: %s", len(lost), listing(lost["path"], 4))
        data.images.lost[lost.index.tolist()] = True
    rows = rows[readable]
    numbers = {"fine": data.images.fine.numpy()[rows.index], "domain_number": data.images.domain.numpy()[rows.index]}
    return rows.assign(id=rows.index, **numbers).reset_index(drop=True), features


def _features(
    model: LinearProbe, data: DomainData, rows: pd.DataFrame, seed: int | None = None
) -> tuple[Tensor, np.ndarray]:
    """The features of the images that can be read, and the mask of their rows."""
    features, problems = embed_images(model, data.inputs(rows), data.batch_size, data.views, seed)
    if problem := next(filter(None, problems), None):
        if not len(features):
            raise FgdgError(problem, "none of the other images can be read either; put them back, and run it again")
        if data.unreadable != "skip":
            raise FgdgError(problem, f"replace it, or leave such files out with {setting('data.unreadable', 'skip')}")
    if not features.isfinite().all():
        raise FgdgError(
            f"{model.backbone.name} gives features that are NaN or infinite",
            f"check its weights, or set {setting('model.precision', 'float32')}",
        )
    return features, np.array([problem is None for problem in problems])


def _from_names(model: LinearProbe, features: Tensor, rows: pd.DataFrame, scored: np.ndarray) -> FittedProbe:
    """No image made this head, so any may score it."""
    if (head := model.linear_head) is None or model.text_head is None:
        raise FgdgError("class names need the released weights of both towers", f"leave out {setting('init_from')}")
    held_out = torch.from_numpy(np.flatnonzero(scored))
    outputs = Outputs(rows, features, head).take(scored)
    return FittedProbe(*head, float("inf"), fit_temperature(outputs), held_out, outputs.logits(), "split")


def _describe(probe: FittedProbe, training: pd.DataFrame) -> None:
    scored = len(probe.held_out)
    if not scored:
        more = "groups" if (training["group"] != "").any() else "images"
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
