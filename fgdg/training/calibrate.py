"""Giving a checkpoint the sample of its sources that new images are compared with."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from fgdg.data import DomainData
from fgdg.data.bursts import joined
from fgdg.errors import FgdgError, listing, setting
from fgdg.evaluation.calibration import fit_temperature
from fgdg.evaluation.outputs import Outputs, random_rows
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.destinations import new_checkpoint
from fgdg.formats.reference import Reference
from fgdg.images.appearance import MOST_IMAGES, appearance
from fgdg.model.loading import open_model
from fgdg.model.model import Model
from fgdg.training.evaluate import module_for, run_on_rows, stored_data
from fgdg.training.learnt import learnt_by_model

log = logging.getLogger(__name__)

_TRAINING_IMAGES, _A_CLASS = 1000, 20
"""How many training images are run again: the more of these two."""


def calibrate(
    ckpt: str | Path,
    *,
    output: str | Path,
    held_out: Any = None,
    data: dict[str, Any] | None = None,
    device: str = "auto",
) -> Path:
    """Copy a checkpoint, and add what `assess`, `adapt` and the answers of `predict` need. The weights stay.

    Args:
        ckpt: One of release 0.1, a last.ckpt, or one whose run held no images out.
        output: The checkpoint to write.
        held_out: Labelled images like the sources, of which those that the model was trained on are left out. By
            default the run's own training and validation images are used.
        data: Arguments of the data module to change, such as `root` if the run's data has moved.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    checkpoint = Checkpoint.read(ckpt)
    file = new_checkpoint(output, checkpoint.path)
    model = open_model(ckpt, device)
    if held_out is not None:
        module = module_for(held_out, data)
        module = module.for_model(model.task, everything=True, learnt=learnt_by_model(checkpoint, module))
        if module.test_rows.empty:
            raise FgdgError(f"{ckpt} was trained on all of those images", _other_images())
        outputs = run_on_rows(model, module, _sampled(module.test_rows, Reference.most_images(len(model.task.classes))))
        reference = with_appearance(_reference(outputs, len(outputs)), model, module, module.test_rows)
    elif checkpoint.data is None or not _has_validation(checkpoint):
        if model.reference is None or not len(model.reference.logits):
            raise FgdgError(f"the run of {ckpt} held no source images out", _other_images())
        log.info("%s is calibrated already, and is copied as it is", ckpt)
        reference = model.reference
    else:
        module = stored_data(checkpoint, model.task, data or {}, checkpoint.split["val"])
        table, validation = module.index.table, module.val_rows
        table = table[table["domain"].isin(model.task.sources) & table["label"].isin(model.task.classes)]
        training = table[~table["path"].isin(validation["path"]) & ~table["split"].isin(["val", "test"])]
        reference = source_reference(model, module, joined(training.assign(found="")), validation)
    if lacking := [model.task.classes[fine] for fine in (reference.counts == 0).nonzero()[:, 0].tolist()]:
        log.warning("no image shows %s, so images of those classes will be called unknown", listing(lacking))
    if model.temperature is None and len(reference.logits):
        rows = pd.DataFrame({"fine": reference.fine[: len(reference.logits)].numpy()})
        model.temperature = fit_temperature(Outputs(rows, reference.logits))
    model.reference = reference
    checkpoint.drop_training_state()
    model.put_into(checkpoint).write(file)
    return file


def source_reference(model: Model, data: DomainData, training: pd.DataFrame, validation: pd.DataFrame) -> Reference:
    """Run the model on a bounded sample of these rows."""
    names = pd.Index(model.task.classes)
    validation = _sampled(validation, Reference.most_held_out(len(names)))
    fine = torch.from_numpy(names.get_indexer(training["label"]))
    count = min(max(_TRAINING_IMAGES, _A_CLASS * len(names)), Reference.most_images(len(names)) - len(validation))
    rows = pd.concat([validation, training.iloc[Reference.balanced(fine)[:count].numpy()]])
    known = rows[["burst"]].assign(fine=names.get_indexer(rows["label"]))
    outputs, _ = model.run(data.inputs(rows), data.batch_size, known, store=False)
    reference = _reference(outputs, int((outputs.rows["input"] < len(validation)).sum()))
    reference = replace(reference, counts=torch.bincount(fine, minlength=len(names)).maximum(reference.counts))
    return with_appearance(reference, model, data, training)


def with_appearance(reference: Reference, model: Model, data: DomainData, rows: pd.DataFrame) -> Reference:
    """Add how a sample of these source rows looks."""
    return replace(reference, appearance=appearance(data.inputs(_sampled(rows, MOST_IMAGES)), model.task))


def _has_validation(checkpoint: Checkpoint) -> bool:
    """The quick recipe cross-validates, and its head is then fitted on every image."""
    rule = checkpoint.data and checkpoint.data["arguments"]["selection"]
    return rule == "source_val" and bool(checkpoint.split["val"])


def _other_images() -> str:
    return f"set {setting('held_out')} to a folder or a manifest of labelled images that it was not trained on"


def _reference(outputs: Outputs, held_out: int) -> Reference:
    logits = outputs.logits(slice(held_out))
    return Reference.sample(outputs.features, outputs.fine, torch.arange(held_out), logits, outputs.rows["burst"])


def _sampled(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    return rows.iloc[random_rows(len(rows), most).numpy()]
