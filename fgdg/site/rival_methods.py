"""Adapting by Tent or T3A, the usual baselines for what `adapt` does without labels."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from fgdg.errors import require
from fgdg.evaluation.outputs import Head
from fgdg.evaluation.t3a import t3a_head
from fgdg.model.model import Model
from fgdg.model.tent import minimise_entropy

log = logging.getLogger(__name__)


def by_tent(given: Model, images: Sequence[Any], batch_size: int) -> tuple[Model, int]:
    """An adapted twin, and how many images it saw. The sample of the sources is not that of its backbone, and goes."""
    require(batch_size >= 2, "batch_size", batch_size, "at least 2 for Tent")
    model = copy.deepcopy(given, {id(given.reference): None})
    count = minimise_entropy(model, images, batch_size)
    head = model.linear_head
    assert head is not None
    model.set_head(Head(*(values / (model.temperature or 1) for values in head)))
    model.temperature = None  # Lowering the entropy undoes a calibration.
    log.info("Tent changes the backbone, so its model is not calibrated and gives no statuses")
    return model, count


def by_t3a(given: Model, images: Sequence[Any], batch_size: int) -> tuple[Model, int]:
    """An adapted twin that shares the backbone, and how many images it saw."""
    head, reference = given.linear_head, given.reference
    assert head is not None
    assert reference is not None
    features = given.embed(images, batch_size).features
    model = copy.deepcopy(given, {id(part): part for part in (given.backbone, reference)})
    model.set_head(t3a_head(head, reference, features, given.temperature or 1))
    if reference.head is None:
        model.reference = replace(reference, head=torch.cat([head.weight, head.bias[:, None]], 1))
    return model, len(features)


RIVALS = {"tent": by_tent, "t3a": by_t3a}
