"""Taking a model out of fgdg, with all that is known of its site."""

import copy
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fgdg.errors import FgdgError, require, setting
from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.bursts import Bursts
from fgdg.formats.destinations import output_file
from fgdg.images.detections import Detections
from fgdg.images.observations import observe
from fgdg.model.export import describe, write_onnx
from fgdg.model.export_graph import Answers, Classifier
from fgdg.model.export_int8 import measure_loss, rounded
from fgdg.model.loading import open_model
from fgdg.model.model import Model, check_max_error
from fgdg.site.class_names import excluded_classes, with_groups
from fgdg.site.labels import Tables
from fgdg.site.opening import explain_audit, lacking_reference, open_site

log = logging.getLogger(__name__)


class Exported(NamedTuple):
    """An ONNX file, and the largest difference between its outputs and torch's."""

    file: Path
    difference: float


def export(
    model: Model | str | Path,
    output: str | Path = "model.onnx",
    *,
    precision: Literal["float32", "int8"] = "float32",
    images: str | Path | Sequence[Any] | None = None,
    labels: Tables | None = None,
    new_classes: Sequence[str] = (),
    max_error: float = 0.05,
    classes: str | Path | Sequence[str] | None = None,
    groups: str | Path | Mapping[str, str] | None = None,
    detections: str | Path | None = None,
    min_detection: float | None = None,
    bursts: Bursts = "auto",
) -> Exported:
    """Write a model or a checkpoint as ONNX, after checking that ONNX Runtime gives torch's results.

    Args:
        model: A model, or its checkpoint.
        output: The ONNX file to write. Its metadata also goes into a JSON file beside it.
        precision: float32, or int8 for weights of a quarter the size.
        images: The site's files or folders. `labels` needs them, and int8 is checked on them.
        labels: The folder of `assess`, or tables of labels. The file then holds the thresholds that the audit earns.
        new_classes: Labels that are meant, though they look like a misspelt class.
        max_error: The share of the answers that may be wrong.
        classes: Those that occur at the site, as a list or a file.
        groups: A group for each class, as a dict or a table with the columns label and group.
        detections: MegaDetector's JSON file, if the audit was of its boxes.
        min_detection: The least confidence of such a box. By default the file's own threshold, or else 0.2.
        bursts: auto, off, or the longest pause between the frames of one burst, in seconds.
    """
    require(precision in ("float32", "int8"), "precision", precision, "float32 or int8")
    check_max_error(max_error)
    if labels is not None and images is None:
        raise FgdgError(
            "an audit's thresholds depend on the images that it was drawn from",
            f"name those too, as in {setting('images', 'photos')}",
        )
    model = open_model(model, "cpu")
    file = output_file(output, ".onnx")
    output_file(file.with_suffix(".json"), ".json", inputs=[labels, detections])
    task = with_groups(model.task, groups, new_classes)
    excluded = excluded_classes(model.task, classes, new_classes)
    found = Detections(detections, min_detection) if detections else None
    inputs = [] if images is None else observe(images, found)["input"].dropna().tolist()
    if model.temperature is None:
        log.warning("these weights were not validated on source images, so the probabilities are not calibrated")

    answers = None
    lack = lacking_reference(model)
    if lack and (labels is not None or excluded is not None):
        raise FgdgError(*lack)
    if lack:
        log.warning("%s, so the file gives no status or novelty; %s", *lack)
    else:
        assert model.reference is not None
        answerer = Answerer(task, model.reference, model.temperature or 1, max_error, excluded)
        earned = None
        if labels is not None:
            options: dict[str, Any] = {"new_classes": new_classes, "classes": classes, "groups": groups}
            options |= {"max_error": max_error, "detections": found, "bursts": bursts}
            with open_site(model, images, labels=labels, **options) as site:
                explain_audit(site)
                earned = site.thresholds(alone=True)
        answers = Answers(answerer, earned or answerer.thresholds)

    # Tracing may leave its own tensors in a backbone's caches, so the caller's model is copied.
    exact = copy.deepcopy(model).cpu().eval()
    exact.task = task
    exact.asked_precision = "float32"
    classifier = Classifier(rounded(exact) if precision == "int8" else exact, answers).eval()
    metadata = describe(classifier) | {"precision": precision}
    if precision == "int8":
        loss = measure_loss(exact, classifier, inputs)
        advice = "" if inputs else f"; expect more at a new site, which {setting('images', 'FOLDER')} measures"
        log.info("%s%s", loss, advice)
        metadata["changed_by_int8"] = loss._asdict()
    return Exported(file, write_onnx(classifier, file, metadata))
