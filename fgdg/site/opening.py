"""From a command's arguments to its `Site`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import FgdgError, command
from fgdg.evaluation.bursts import Bursts, check_bursts
from fgdg.formats.destinations import output_folder
from fgdg.formats.reference import Reference
from fgdg.images.detections import Detections
from fgdg.images.finding import find_images
from fgdg.images.observations import observe
from fgdg.model.model import Model, check_max_error
from fgdg.site.class_names import excluded_classes, with_groups
from fgdg.site.intake import Intake
from fgdg.site.labels import Tables
from fgdg.site.matching import Images
from fgdg.site.site import Site
from fgdg.site.store import PICKED, RANDOM, Store

log = logging.getLogger(__name__)


def open_site(
    model: Model,
    images: Any,
    *,
    folder: str | Path | None = None,
    labels: Tables | None = None,
    new_classes: Sequence[str] = (),
    max_error: float = 0.05,
    classes: str | Path | Sequence[str] | None = None,
    groups: str | Path | Mapping[str, str] | None = None,
    detections: str | Path | Detections | None = None,
    min_detection: float | None = None,
    bursts: Bursts = "auto",
    batch_size: int = 32,
    to_teach: bool = False,
) -> Site:
    """Embed the images, find their bursts, and take in the labels. The other arguments are those of `assess`.

    Args:
        model: A model.
        images: Files, folders, videos, or images in memory.
        folder: The site's, where labels are kept. Without one they are kept in memory, and nothing is written.
        to_teach: Whether the tables that `labels` names are meant to teach: even an audit, or images outside the pile.
    """
    check_max_error(max_error)
    check_bursts(bursts)
    task = with_groups(model.task, groups, new_classes)
    excluded = excluded_classes(model.task, classes, new_classes)
    if isinstance(detections, str | Path):
        detections = Detections(detections, min_detection)
    inputs = find_images(images, videos=True)
    pile = Images(observe(inputs, detections))
    with ExitStack() as on_failure:
        store = Store(None if folder is None else output_folder(folder))
        on_failure.callback(store.close)
        intake = Intake(store, pile, [*model.task.classes, *new_classes])
        intake.read(labels)
        if to_teach and intake.elsewhere:
            pile = intake.images = Images(observe([*inputs, *intake.elsewhere], detections))
        intake.check_pile()
        guesses = model.guesses(model.pile(pile.observations, bursts, batch_size), max_error, task, excluded)
        _check_readable(guesses.pile.observations)
        intake.finish(guesses.table(1, None) if intake.needs_guesses else None, model.task.classes)
        site = Site(model, guesses, pile, store)
        if to_teach:
            site.also_teaching = intake.named
        on_failure.pop_all()
    return site


def lacking_reference(model: Model, held_out: bool = True) -> tuple[str, str] | None:
    """If the model has no sample of its sources, or none that was held out: that cause, and the remedy."""
    reference = model.reference
    ckpt = model.checkpoint_file or "model.ckpt"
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


def explain_audit(site: Site) -> None:
    """Say why labels that a user may have meant to measure the model do not."""
    _, labels, _, _ = site.bursts()
    gaps = int((labels.drawn & ~labels.labelled).sum())
    taught = int((labels.drawn & labels.learned).sum())
    chosen = site.labels()["chosen"]
    if gaps:
        log.warning("%d images of the audit were skipped or added since, and widen its intervals until labelled", gaps)
    if taught:
        log.info("the model has learned from %d images of the audit, so those do not measure it", taught)
    elif labels.learned.all() and len(labels.learned):
        log.warning("the model has learned from all of these images, so none of them can measure it")
    if labels.measuring.any() or taught:
        return
    if (chosen == RANDOM).any():
        log.warning("the audit has too many gaps to measure these images; `fgdg assess` lists what is to be labelled")
    elif (chosen == PICKED).any() and not labels.learned.any():
        log.warning(
            "labels of your own choice teach, and do not measure; if you drew the images at random, "
            "give the table a column chosen that says: at random"
        )


def _check_readable(observations: pd.DataFrame) -> None:
    """Refuse images of which none can be read, and warn if some cannot."""
    problems = observations.dropna(subset="error").drop_duplicates("path")["error"]
    files = observations["path"].nunique()
    if observations["error"].notna().all():
        cause = f"none of the {files} images could be read" if files > 1 else "the image could not be read"
        raise FgdgError(cause, problems.iloc[0])
    if len(problems):
        log.warning("%d of %d files could not be read: %s", len(problems), files, problems.iloc[0])
