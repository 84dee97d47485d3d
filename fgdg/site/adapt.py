"""Fitting a trained model's head to the images of one site."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from torch import Tensor

from fgdg.errors import FgdgError, require, setting
from fgdg.evaluation.audit import UNKNOWN, UNLABELLED, Accuracy, audited_accuracy
from fgdg.evaluation.bursts import Bursts
from fgdg.evaluation.outputs import Head, row_blocks
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.destinations import new_checkpoint
from fgdg.formats.learnt import DIGEST_LENGTH, packed
from fgdg.formats.reference import Reference
from fgdg.images.detections import Detections
from fgdg.images.finding import given_folders
from fgdg.images.observations import observe
from fgdg.model.loading import open_model
from fgdg.model.model import Model
from fgdg.site.labels import Tables
from fgdg.site.learning import class_numbers, fit_head, learned_bursts, require_linear_head
from fgdg.site.opening import lacking_reference, open_site
from fgdg.site.rival_methods import RIVALS
from fgdg.site.site import Site

_FEWEST_IMAGES = 10
_FOLDS = 5


@dataclass(frozen=True)
class Adapted:
    """What `adapt` did.

    Args:
        file: The new checkpoint.
        images: How many images it was fitted to.
        labelled: How many of them taught it with their label.
        new_classes: Those that it has gained.
        weight: The share of the head that was fitted to the site, from 0 to 1. The rest is the old one.
        before: The old model's accuracy on the labelled bursts that were new to it. None with fewer than five.
        after: The accuracy on each of them of a model that was adapted without its label.
        scored: How many bursts those are.
        on_audit: The old and the new model's accuracy on the site's audit, if it has one.
        on_sources: If classes were added, the old and the new model's accuracy on the sample of the sources.
    """

    file: Path
    images: int
    labelled: int
    new_classes: list[str]
    weight: float
    before: float | None
    after: float | None
    scored: int = 0
    on_audit: tuple[Accuracy, Accuracy] | None = None
    on_sources: tuple[float, float] | None = None


def adapt(
    model: Model | str | Path,
    images: Any,
    *,
    output: str | Path = "adapted.ckpt",
    labels: Tables | None = None,
    new_classes: Sequence[str] = (),
    detections: str | Path | None = None,
    min_detection: float | None = None,
    bursts: Bursts = "auto",
    batch_size: int = 32,
    device: str = "auto",
    method: Literal["self_training", "tent", "t3a"] = "self_training",
) -> Adapted:
    """Fit a model to the images of one site, into a new checkpoint. This is `fgdg adapt`.

    By default only the head changes. It keeps every class, gains those that the labels add, and learns to set aside
    what is labelled `unknown`.

    ```python
    adapted = fgdg.adapt(run.model, "new_site", labels="assessed", output="site.ckpt")
    fgdg.load_model(adapted.file).predict("new_site")
    ```

    Args:
        model: A checkpoint, or a model that was loaded from one. It may be adapted already, and is not changed.
        images: A folder to search, or a list of files, folders, PIL images or arrays.
        output: The checkpoint to write.
        labels: The folder of `assess`, whose audit is left to measure, or tables with the columns path and label.
        new_classes: Labels that are meant, though they look like a misspelt class.
        detections: MegaDetector's JSON file. The model is then fitted to the animals' boxes.
        min_detection: The least confidence of such a box. By default the file's own threshold, or else 0.2.
        bursts: auto, off, or the longest pause between the frames of one burst, in seconds.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.
        method: `self_training`, or one of the baselines `tent` and `t3a`, which take no labels.
    """
    require(method in ("self_training", *RIVALS), "method", method, "self_training, tent or t3a")
    if method in RIVALS and labels is not None:
        raise FgdgError(f"{method} has no use for labels", f"leave out {setting('labels')} or {setting('method')}")
    model = open_model(model, device)
    file = new_checkpoint(output, _checkpoint_of(model))
    images = list(images) if hasattr(images, "__next__") else images
    names = [os.fsdecode(folder.resolve().name) for folder in given_folders(images)]
    if method in RIVALS:
        boxes = None if detections is None else Detections(detections, min_detection)
        adapted, count = RIVALS[method](model, observe(images, boxes)["input"].dropna().tolist(), batch_size)
        _require_enough(count)
        _write(adapted, model, file, names, "", images=count, labelled=0, new_classes=[], method=method)
        return Adapted(file, count, 0, [], 1.0, None, None)
    with open_site(
        model,
        images,
        labels=labels,
        new_classes=new_classes,
        detections=detections,
        min_detection=min_detection,
        bursts=bursts,
        batch_size=batch_size,
        to_teach=True,
    ) as site:
        count = len(site.pile.rows)
        labelled = site.teaching().count()
        _require_enough(count, 2 if labelled else _FEWEST_IMAGES)
        site.learn()
        added = save_adapted(site, file, names)
        on_sources = _on_sources(site) if added else None
        scores = _cross_validated(site)
        return Adapted(file, count, int(labelled), added, site.current.weight, *scores, _on_audit(site), on_sources)


def save_adapted(site: Site, file: Path, names: Sequence[str] = ()) -> list[str]:
    """Write what a site has learnt as a checkpoint, and give the classes that it has gained. `names` are the site's."""
    given = site.given.model
    added = site.model.task.classes[len(given.task.classes) :]
    taught = site.pile.outputs.rows["content"][site.teaching().notna()]
    digests = packed(content[:DIGEST_LENGTH] for content in taught)
    _write(site.model, given, file, names, digests, images=len(site.pile.rows), labelled=len(taught), new_classes=added)
    return added


def _write(adapted: Model, given: Model, file: Path, names: Sequence[str], taught: str, **counts: Any) -> None:
    adapted_to = list(dict.fromkeys([*given.task.adapted_to, *(names or ["new images"])]))
    adapted.task = replace(adapted.task, adapted_to=adapted_to)
    checkpoint = Checkpoint.read(_checkpoint_of(given))
    checkpoint.mark_adapted(taught, **counts)
    checkpoint.drop_training_state()
    adapted.put_into(checkpoint)
    checkpoint.weights.update({name: values.cpu() for name, values in checkpoint.weights.items()})
    checkpoint.write(file)


def _require_enough(count: int, fewest: int = _FEWEST_IMAGES) -> None:
    if count < fewest:
        raise FgdgError(f"{count} images are too few to adapt to", f"give {_FEWEST_IMAGES} or more")


def _checkpoint_of(model: Model) -> Path:
    """The file of a model that can be adapted."""
    if model.checkpoint_file is None:
        raise FgdgError("this model was not loaded from a checkpoint", "save it, and give that file")
    lack = lacking_reference(model, held_out=False)
    if lack:
        raise FgdgError(*lack)
    require_linear_head(model)
    return model.checkpoint_file


def _cross_validated(site: Site) -> tuple[float | None, float | None, int]:
    """The accuracy before and after, and on how many bursts: those whose label the given model had not learnt."""
    model = site.given.model
    head = site.given.guesses.head
    assert head is not None
    assert model.reference is not None
    classes = site.model.task.classes
    fine = class_numbers(site.teaching(), classes)
    features = site.pile.outputs.features
    burst = site.pile.burst
    rows = np.flatnonzero((fine != UNLABELLED) & ~learned_bursts(model, site.pile)[burst])
    rows = rows[np.unique(burst[rows], return_index=True)[1]]
    if len(rows) < _FOLDS:
        return None, None, 0
    rows = rows[np.argsort(fine[rows], kind="stable")]  # So that a fold takes few labels of any class.
    right = 0
    for fold in (rows[start::_FOLDS] for start in range(_FOLDS)):
        fitted = fit_head(site.given, np.where(np.isin(burst, burst[fold]), UNLABELLED, fine), len(classes))
        right += (_predicted(fitted.head, fitted.reference, features[fold]) == fine[fold]).sum()
    before = (_predicted(head, model.reference, features[rows]) == fine[rows]).mean()
    return float(before), float(right / len(rows)), len(rows)


def _on_audit(site: Site) -> tuple[Accuracy, Accuracy] | None:
    """Both models on the same bursts: those that neither was taught with."""
    shown, labels, _, _ = site.bursts()
    accuracies = []
    for model, guesses, _ in (site.given, site.current):
        assert guesses.head is not None
        assert model.reference is not None
        accuracy = audited_accuracy(_predicted(guesses.head, model.reference, guesses.pooled.features[shown]), labels)
        if accuracy is None:
            return None
        accuracies.append(accuracy)
    return accuracies[0], accuracies[1]


def _on_sources(site: Site) -> tuple[float, float]:
    shares = []
    for model, guesses, _ in (site.given, site.current):
        assert guesses.head is not None
        assert model.reference is not None
        sources = model.reference.untaught()
        shares.append(
            float((_predicted(guesses.head, model.reference, sources.features) == sources.fine.numpy()).mean())
        )
    return shares[0], shares[1]


def _predicted(head: Head, reference: Reference, features: Tensor) -> np.ndarray:
    """(N): the likeliest class, or `UNKNOWN` for what the model was taught to set aside."""
    predicted = []
    for rows in row_blocks(len(features), len(head.bias)):
        best, fine = head(features[rows]).max(1)
        if reference.aside is not None:
            fine[features[rows] @ reference.aside[:-1] + reference.aside[-1] > best] = UNKNOWN
        predicted.append(fine.numpy())
    return np.concatenate(predicted)
