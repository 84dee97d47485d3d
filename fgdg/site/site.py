"""A model at a site: what `predict`, `assess` and `adapt` share."""

import logging
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fgdg.errors import FgdgError, command, setting
from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.neighbours import nearest
from fgdg.evaluation.outputs import Outputs
from fgdg.formats.reference import Reference
from fgdg.images.finding import find_images, names_of
from fgdg.model.model import Model

log = logging.getLogger(__name__)

_SAME = 1e-3
"""Features that differ by less than this share of their length are one image's. They are stored in half precision."""


def run_on_site(
    model: Model, images: Any, labels: pd.DataFrame | None, batch_size: int
) -> tuple[Outputs, list[Any], int]:
    """The outputs for the images and for any others that `labels` lists, the images, and how many are unreadable.

    The rows have `path`, `input`, `labelled`, and the `label` and `chosen` of `read_labels`.
    """
    inputs = [] if images is None else find_images(images)
    rows = pd.DataFrame({"path": names_of(inputs)})
    if labels is None:
        rows = rows.assign(labelled=False, label=None, chosen="")
    else:
        real = [os.path.realpath(each) if isinstance(each, str) else "" for each in inputs]
        others = labels[~labels["real"].isin(real)]
        inputs += others["file"].tolist()
        rows = pd.DataFrame({"path": names_of(inputs), "real": [*real, *others["real"]]})
        rows = rows.join(labels.set_index("real")[["label", "chosen"]], on="real")
        rows["labelled"] = rows["real"].isin(labels["real"]) & ~rows["real"].duplicated()
    outputs, problems = model.run(inputs, batch_size, rows)
    check_readable(list(problems.values()), len(inputs))
    return outputs, inputs, len(problems)


def without_learned(model: Model, outputs: Outputs, audited: np.ndarray) -> np.ndarray:
    """The mask `audited` (N) without the images whose labels `adapt` gave the model, which would flatter it."""
    if not (model.task.adapted_to and model.reference and audited.any()):
        return audited
    features, stored = outputs.take(audited).features, model.reference.features
    gaps = (features - stored[nearest(features, stored, 1)[:, 0]]).norm(dim=1)
    kept = audited.copy()
    kept[audited] = (gaps > _SAME * features.norm(dim=1)).numpy()
    if learned := int(audited.sum() - kept.sum()):
        log.warning("the model has learned from %d of the labelled images, so they do not count in the audit", learned)
    return kept


def check_readable(problems: list[str], total: int, hint: str | None = None) -> None:
    """Refuse images of which none can be read, and warn if some cannot."""
    if len(problems) == total:
        cause = f"none of the {total} images could be read" if total > 1 else "the image could not be read"
        raise FgdgError(cause, problems[0])
    if problems:
        log.warning("%d of %d files could not be read%s", len(problems), total, hint or f": {problems[0]}")


def class_numbers(labels: pd.Series, classes: Sequence[str]) -> np.ndarray:
    """The number of each label, and −1 for what is not one of the classes."""
    return pd.Index(classes, dtype=object).get_indexer(labels.astype(object))


def lacking_reference(model: Model, held_out: bool = True) -> tuple[str, str] | None:
    """If the model has no sample of its sources, or none that was held out: that cause, and the remedy."""
    reference, ckpt = model.reference, model.checkpoint_file or "model.ckpt"
    if isinstance(reference, Reference) and (len(reference.logits) or not held_out):
        return None
    if reference is None and model.temperature is not None:
        how = command("calibrate", ckpt, output="calibrated.ckpt")
        return "the checkpoint holds no sample of its source images", f"add one with: {how}"
    how = command("calibrate", ckpt, held_out="FOLDER", output="calibrated.ckpt")
    return (
        "the checkpoint holds no source images that were kept out of training",
        f"put labelled images that it was not trained on into FOLDER, and add them with: {how}",
    )


def warn_if_never_sure(answerer: Answerer) -> None:
    """Say why no image will get an answer."""
    if answerer.thresholds.likely == math.inf:
        log.warning(
            "no image can be sure: the labelled images are too few, or too often wrong, to keep to %s",
            setting("max_error", answerer.max_error),
        )
