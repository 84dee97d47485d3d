"""A model with a head that has learnt from a site."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import pad

from fgdg.errors import FgdgError, setting
from fgdg.evaluation.adaptation import AdaptedHead, adapt_head, learned
from fgdg.evaluation.audit import UNKNOWN, UNLABELLED
from fgdg.formats.learnt import DIGEST_LENGTH, unpacked
from fgdg.images.task import Task
from fgdg.model.model import Model
from fgdg.model.pile import Guesses, Pile
from fgdg.site.labels import NO_CLASS


class Taught(NamedTuple):
    """A model, what it makes of the pile, and the share of the pile in the fit of its head."""

    model: Model
    guesses: Guesses
    weight: float


def class_numbers(names: pd.Series, classes: Sequence[str]) -> np.ndarray:
    """The place of each name among the classes, or `UNKNOWN`, or `UNLABELLED` for anything else."""
    numbers = {NO_CLASS: UNKNOWN} | {name: number for number, name in enumerate(classes)}
    return names.map(numbers).fillna(UNLABELLED).to_numpy(np.int64, copy=True)


def learned_bursts(model: Model, pile: Pile) -> np.ndarray:
    """(B): whether the model was trained or taught with a frame of each burst."""
    files = unpacked(model.learnt)
    outputs = np.array([content[:DIGEST_LENGTH] in files for content in pile.outputs.rows["content"].tolist()], bool)
    # Lessons that are not saved yet, and those of release 0.2, are known only by their features.
    if model.task.adapted_to and model.reference is not None:
        outputs |= learned(model.reference, pile.outputs.features)
    return np.bincount(pile.burst, outputs, len(pile.shown)) > 0


def require_linear_head(model: Model) -> None:
    """Refuse a model that cannot be adapted."""
    if model.linear_head is None:
        raise FgdgError(
            f"{model.method_name} does not end in one linear layer, which is what is adapted",
            f"train it again with the site's images among the sources, starting from {setting('init_from')}",
        )


def fit_head(given: Taught, fine: np.ndarray, classes: int) -> AdaptedHead:
    """The head for the class number (N) that each output teaches."""
    model, guesses, _ = given
    require_linear_head(model)
    assert guesses.head is not None
    assert model.reference is not None
    pile = guesses.pile
    arguments = pile.outputs.features, torch.from_numpy(fine), classes, guesses.temperature, pile.burst
    return adapt_head(guesses.head, model.reference, *arguments)


def teach(given: Taught, teaching: pd.Series) -> Taught:
    """An adapted twin of the model, which shares its backbone. `teaching` (N) is each output's label, or None."""
    old = given.model.task
    added = sorted(set(teaching.dropna()) - {*old.classes, NO_CLASS})
    classes = [*old.classes, *added]
    fitted = fit_head(given, class_numbers(teaching, classes), len(classes))
    model = copy.deepcopy(given.model, {id(part): part for part in (given.model.backbone, given.model.reference)})
    model.task = _with_classes(old, added)
    model.reference = fitted.reference
    model.set_head(fitted.head)

    guesses = given.guesses
    excluded = None if guesses.excluded is None else pad(guesses.excluded, (0, len(added)))
    task = _with_classes(guesses.task, added)
    guesses = replace(guesses, head=fitted.head, task=task, excluded=excluded, reference=fitted.reference)
    return Taught(model, guesses, fitted.weight)


def _with_classes(task: Task, added: list[str]) -> Task:
    """A new class is a group of its own at every level."""
    levels = {level: [*groups, *added] for level, groups in task.levels.items()}
    return replace(task, classes=[*task.classes, *added], levels=levels, adapted_to=task.adapted_to or ["new images"])
