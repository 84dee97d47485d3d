"""Fitting a trained model's head to the images of one site."""

import copy
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgdg.errors import FgdgError, setting
from fgdg.evaluation.adaptation import AdaptedHead, adapt_head
from fgdg.evaluation.audit import UNLABELLED
from fgdg.evaluation.outputs import Head, random_rows
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.destinations import new_checkpoint
from fgdg.formats.reference import Reference
from fgdg.images.finding import given_folders
from fgdg.images.task import Task
from fgdg.model.loading import open_model
from fgdg.model.model import Model
from fgdg.site.labels import Tables, read_labels
from fgdg.site.site import class_numbers, lacking_reference, run_on_site

log = logging.getLogger(__name__)

_FEWEST_IMAGES, _MOST_IMAGES = 10, 8000
_FOLDS = 5


@dataclass(frozen=True)
class Adapted:
    """What `adapt` did.

    Args:
        file: The new checkpoint.
        images: How many images it was fitted to.
        labelled: How many of them had a class.
        new_classes: Those that it has gained.
        weight: The share of the new head, from 0.5 to 1. The rest is the old one.
        before: The old model's accuracy on the labelled images. None with fewer than five.
        after: The accuracy on each of them of a model that was adapted without its label.
    """

    file: Path
    images: int
    labelled: int
    new_classes: list[str]
    weight: float
    before: float | None
    after: float | None


def adapt(
    model: Model | str | Path,
    images: Any,
    *,
    output: str | Path = "adapted.ckpt",
    labels: Tables | None = None,
    new_classes: Sequence[str] = (),
    batch_size: int = 32,
    device: str = "auto",
) -> Adapted:
    """Fit a model to the images of one site, into a new checkpoint. This is `fgdg adapt`.

    Only the head changes. It keeps every class, and gains those that the labels add.

    ```python
    adapted = fgdg.adapt(run.model, "new_site", labels="assessed/to_label.csv", output="site.ckpt")
    fgdg.load_model(adapted.file).predict("new_site")
    ```

    Args:
        model: A checkpoint, or a model that was loaded from one. Neither is changed.
        images: A folder to search, or a list of files, folders, PIL images or arrays.
        output: The checkpoint to write.
        labels: Tables with the columns path and label, or the folder that `assess` wrote. Empty labels are passed over.
        new_classes: Labels that are meant, though they look like a misspelt class.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.
    """
    model = open_model(model, device)
    checkpoint, head, reference = _parts(model)
    file = new_checkpoint(output, checkpoint.path)
    filled = None if labels is None else read_labels(labels, model.task.classes, new_classes)
    outputs = run_on_site(model, images, filled, batch_size)[0]
    outputs = outputs.take(~(outputs.rows["labelled"] & outputs.rows["label"].isna()))  # These show no class.
    labelled = outputs.rows["labelled"].to_numpy()
    if len(outputs) < (2 if labelled.any() else _FEWEST_IMAGES):
        raise FgdgError(f"{len(outputs)} images are too few to adapt to", f"give {_FEWEST_IMAGES} or more")
    outputs = outputs.take(np.union1d(random_rows(len(outputs), _MOST_IMAGES).numpy(), np.flatnonzero(labelled)))

    added = sorted(set(outputs.rows["label"].dropna()) - set(model.task.classes))
    task = _adapted_task(model.task, added, [folder.resolve().name for folder in given_folders(images)])
    fine = torch.from_numpy(class_numbers(outputs.rows["label"], task.classes))
    features, known = outputs.features, (fine >= 0).nonzero()[:, 0]

    def fitted(fine: Tensor) -> AdaptedHead:
        return adapt_head(head, reference, features, fine, len(task.classes), model.temperature or 1)

    new, grown, weight = fitted(fine)
    before = after = None
    if len(known) >= _FOLDS:
        ordered = known[fine[known].argsort(stable=True)]  # So that a fold takes few labels of any class.
        folds = [ordered[fold::_FOLDS] for fold in range(_FOLDS)]
        after = sum(_right(fitted(fine.index_fill(0, rows, UNLABELLED))[0], features, fine, rows) for rows in folds)
        before, after = _right(head, features, fine, known) / len(known), after / len(known)

    adapted = copy.deepcopy(model).cpu()
    adapted.task = task
    adapted.set_head(new)
    adapted.reference = grown
    checkpoint.mark_adapted(images=len(outputs), labelled=len(known), new_classes=added)
    checkpoint.drop_training_state()
    adapted.put_into(checkpoint).write(file)
    return Adapted(file, len(outputs), len(known), added, weight, before, after)


def _parts(model: Model) -> tuple[Checkpoint, Head, Reference]:
    if model.checkpoint_file is None:
        raise FgdgError("this model was not loaded from a checkpoint", "save it, and give that file")
    if lack := lacking_reference(model, held_out=False):
        raise FgdgError(*lack)
    if model.linear_head is None or model.reference is None:
        raise FgdgError(
            f"{model.method_name} does not end in one linear layer, which is what is adapted",
            f"train it again with the site's images among the sources, starting from {setting('init_from')}",
        )
    return Checkpoint.read(model.checkpoint_file), model.linear_head, model.reference


def _right(head: Head, features: Tensor, fine: Tensor, rows: Tensor) -> float:
    return int((head(features[rows]).argmax(1) == fine[rows]).sum())


def _adapted_task(task: Task, added: list[str], sites: list[str]) -> Task:
    """A new class is a group of its own at every level."""
    levels = {level: [*groups, *added] for level, groups in task.levels.items()}
    adapted_to = list(dict.fromkeys([*task.adapted_to, *(map(os.fsdecode, sites) if sites else ["new images"])]))
    return replace(task, classes=[*task.classes, *added], levels=levels, adapted_to=adapted_to)
