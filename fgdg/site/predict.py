"""Labelling images with a checkpoint."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import require
from fgdg.evaluation.bursts import Bursts
from fgdg.images.detections import Detections
from fgdg.images.finding import find_images, given_folders
from fgdg.model.loading import open_model
from fgdg.model.model import Model
from fgdg.site.assessment_page import settling
from fgdg.site.deliveries import Deliveries
from fgdg.site.labels import Tables
from fgdg.site.opening import explain_audit, lacking_reference, open_site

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
    min_detection: float | None = None,
    bursts: Bursts = "auto",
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
        images: An image or video, a folder to search, a PIL image or an array, or a list of those.
        output: A CSV file for the table.
        max_error: The share of the answers that may be wrong.
        labels: The folder of `assess`, or tables of labels. They win over the model's, and an audit can earn `sure`.
        new_classes: Labels that are meant, though they look like a misspelt class.
        classes: Those that occur at the site, as a list or a file.
        groups: A group for each class, as a dict or a table with the columns label and group.
        detections: MegaDetector's JSON file. Each animal's box is then labelled, in a row of its own.
        min_detection: The least confidence of such a box. By default the file's own threshold, or else 0.2.
        bursts: auto, off, or the longest pause between the frames of one burst, in seconds.
        sort: A folder to copy the images into, with a subfolder for each answer.
        link: Make links there, and not copies.
        megadetector: A JSON file to write in MegaDetector's format, which Timelapse reads.
        label_studio: A JSON file of Label Studio tasks to write.
        top_k: How many of the likeliest classes to list.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.
    """
    require(top_k >= 1, "top_k", top_k, "at least 1")
    model = open_model(model, device)
    images = list(images) if hasattr(images, "__next__") else images
    inputs = find_images(images, videos=True)
    read = [labels, classes, groups, detections]
    deliveries = Deliveries(output, sort, link, megadetector, label_studio, folders=given_folders(images), inputs=read)
    deliveries.check_images(inputs)
    found = Detections(detections, min_detection) if detections else None
    if model.temperature is None:
        log.warning("these weights were not validated on source images, so the probabilities are not calibrated")
    lack = lacking_reference(model)
    if lack:
        log.warning("%s, so it gives no answer, status or novelty; %s", *lack)

    with open_site(
        model,
        inputs,
        labels=labels,
        new_classes=new_classes,
        max_error=max_error,
        classes=classes,
        groups=groups,
        detections=found,
        bursts=bursts,
        batch_size=batch_size,
    ) as site:
        explain_audit(site)
        table = site.table(top_k)
        likely = 0 if lack else int(table["status"].eq("likely").sum())
        if likely:
            log.info("%s", settling(site.labels_needed(), likely))
    content = None if found is None else found.content
    deliveries.write(table, site.given.guesses.task, content, site.observations["detection"].tolist())
    return table
