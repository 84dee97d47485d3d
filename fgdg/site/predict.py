"""Labelling images with a checkpoint."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fgdg.errors import FgdgError, setting
from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.audit import UNKNOWN, Labels
from fgdg.images.finding import find_images, given_folders
from fgdg.model.loading import open_model
from fgdg.model.model import Model
from fgdg.site import exchange
from fgdg.site.class_names import excluded_classes, with_groups
from fgdg.site.deliveries import Deliveries
from fgdg.site.labels import TYPICAL, Tables, read_labels
from fgdg.site.site import (
    check_readable,
    class_numbers,
    lacking_reference,
    run_on_site,
    warn_if_never_sure,
    without_learned,
)

log = logging.getLogger(__name__)


def predict(
    model: Model | str | Path,
    images: Any,
    *,
    output: str | Path | None = None,
    max_error: float = 0.05,
    labels: Tables | None = None,
    new_classes: Sequence[str] = (),
    classes: str | Path | Sequence[str] | None = None,
    groups: str | Path | Mapping[str, str] | None = None,
    detections: str | Path | None = None,
    min_detection: float = 0.2,
    sort: str | Path | None = None,
    link: bool = False,
    megadetector: str | Path | None = None,
    label_studio: str | Path | None = None,
    top_k: int = 5,
    batch_size: int = 32,
    device: str = "auto",
) -> pd.DataFrame:
    """`model.predict`, with what is known of the site, and written to files. It is an error if no image can be read.

    Args:
        model: A model, or its checkpoint.
        images: A file, a folder to search, a PIL image or an array, or a list of those.
        output: A CSV file for the table.
        max_error: The share of the answers that may be wrong.
        labels: The filled-in audit of `assess`. The thresholds are then set on it, and not on the sources.
        new_classes: Labels that are meant, though they look like a misspelt class.
        classes: Those that occur at the site, as a list or a file.
        groups: A group for each class, as a dict or a table with the columns label and group.
        detections: MegaDetector's JSON file. Each animal's box is then labelled, in a row of its own.
        min_detection: The least confidence of such a box.
        sort: A folder to copy the images into, with a subfolder for each answer.
        link: Make links there, and not copies.
        megadetector: A JSON file to write in MegaDetector's format, which Timelapse reads.
        label_studio: A JSON file of Label Studio tasks to write.
        top_k: How many of the likeliest classes to list.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.
    """
    model, images = open_model(model, device), list(images) if hasattr(images, "__next__") else images
    inputs, folders = find_images(images), given_folders(images)
    task = with_groups(model.task, groups, new_classes)
    excluded = excluded_classes(model.task, classes, new_classes)
    read = [labels, classes, groups, detections]
    deliveries = Deliveries(output, sort, link, megadetector, label_studio, folders=folders, inputs=read)
    deliveries.check_images(inputs)
    found = exchange.Detections(Path(detections).expanduser(), folders, min_detection) if detections else None

    if model.temperature is None:
        log.warning("these weights were not validated on source images, so the probabilities are not calibrated")
    answerer = model.answerer(max_error, task, excluded)
    if lack := lacking_reference(model):
        if labels is not None:
            raise FgdgError(*lack)
        log.warning("%s, so the columns answer, status and novelty are left out; %s", *lack)
    elif answerer is not None:
        if labels is not None:
            _set_thresholds(answerer, model, read_labels(labels, model.task.classes, new_classes), batch_size)
        warn_if_never_sure(answerer)

    boxes = None if found is None else found.boxes(inputs)
    crops = inputs if boxes is None else boxes["input"].dropna().tolist()
    table = model.label(crops, top_k, batch_size, answerer, task, excluded)
    table = table if boxes is None else exchange.with_boxes(table, boxes)
    check_readable(table["error"].dropna().tolist(), len(table), "; the column `error` says why")
    deliveries.write(table, task, found and found.content, found and found.labelled)
    return table


def _set_thresholds(answerer: Answerer, model: Model, rows: pd.DataFrame, batch_size: int) -> None:
    if (rows := rows[rows["chosen"] != TYPICAL]).empty:
        raise FgdgError(
            "those labels are of typical images, which would flatter the model",
            f"set {setting('labels')} to the audit's table",
        )
    audit = run_on_site(model, None, rows, batch_size)[0]
    audit = audit.take(without_learned(model, audit, audit.rows["labelled"].to_numpy()))
    if not len(audit):
        raise FgdgError("the model was adapted with those labels", f"set {setting('labels')} to those of other images")
    fine = class_numbers(audit.rows["label"], model.task.classes)
    said = Labels(np.where(fine < 0, UNKNOWN, fine), np.ones(len(fine), bool), np.zeros(len(fine), bool))
    answerer.thresholds = answerer.earned(answerer.evidence(audit), False, said)
