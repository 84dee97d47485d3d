"""Saying how far a model can be trusted on new images."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fgdg.errors import FgdgError, require
from fgdg.evaluation.answers import STATUSES
from fgdg.evaluation.audit import UNKNOWN, UNLABELLED, Labels, audited_accuracy
from fgdg.evaluation.estimates import estimated_accuracy, signals, source_accuracy, trust
from fgdg.evaluation.likeness import like_sources
from fgdg.evaluation.neighbours import typical_rows
from fgdg.evaluation.outputs import Outputs, random_rows
from fgdg.formats.assessment import FILE, Assessment
from fgdg.formats.destinations import output_folder
from fgdg.formats.files import FORMATS, write_json, write_text
from fgdg.formats.spreadsheets import read_table
from fgdg.formats.tables import write_csv
from fgdg.model.loading import open_model
from fgdg.model.model import Model
from fgdg.site.assessment_page import PAGE, next_steps, render_page
from fgdg.site.class_names import excluded_classes, with_groups
from fgdg.site.labels import AUDIT, RANDOM, TO_LABEL, TYPICAL, Tables, read_labels
from fgdg.site.site import class_numbers, lacking_reference, run_on_site, warn_if_never_sure, without_learned

log = logging.getLogger(__name__)


def assess(
    model: Model | str | Path,
    images: Any,
    *,
    output: str | Path | None = None,
    ask: int = 30,
    audit: int = 100,
    labels: Tables | None = None,
    new_classes: Sequence[str] = (),
    max_error: float = 0.05,
    classes: str | Path | Sequence[str] | None = None,
    groups: str | Path | Mapping[str, str] | None = None,
    batch_size: int = 32,
    device: str = "auto",
) -> Assessment:
    """Say how far a model can be trusted on new images, and which of them to label. This is `fgdg assess`.

    ```python
    fgdg.assess(run.model, "new_site", output="assessed")["accuracy"]
    ```

    Args:
        model: A model, or its checkpoint.
        images: A file, a folder to search, a PIL image or an array, or a list of those.
        output: A folder for report.html, assessment.json, to_label.csv and audit.csv. By default nothing is written.
        ask: How many images to propose for `adapt`.
        audit: How many to draw at random for the audit.
        labels: The audit's table, filled in. The accuracy is then measured, and the thresholds are set anew.
        new_classes: Labels that are meant, though they look like a misspelt class.
        max_error: The share of the answers that may be wrong.
        classes: Those that occur at the site, as a list or a file.
        groups: A group for each class, as a dict or a table with the columns label and group.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.

    Returns:
        The content of assessment.json.
    """
    require(ask >= 0, "ask", ask, "at least 0")
    require(audit >= 0, "audit", audit, "at least 0")
    model = open_model(model, device)
    if lack := lacking_reference(model):
        raise FgdgError(*lack)
    task = with_groups(model.task, groups, new_classes)
    answerer = model.answerer(max_error, task, excluded_classes(model.task, classes, new_classes))
    assert answerer is not None
    if not len(answerer.held_out):
        raise FgdgError("no held-out source image shows one of the listed classes", "list more of them")
    filled = None if labels is None else read_labels(labels, model.task.classes, new_classes)
    folder = None if output is None else output_folder(output)
    outputs, inputs, unreadable = run_on_site(model, images, filled, batch_size)

    rows, evidence = outputs.rows, answerer.evidence(outputs)
    drawn, typical = _proposed(outputs, audit, ask)
    audited = without_learned(model, outputs, _audited(rows, typical, drawn))
    estimates, unknown = signals(answerer, outputs, evidence), evidence["novelty"] > answerer.thresholds.novelty
    accuracy = estimated_accuracy(estimates, float(unknown.mean()), len(rows))
    fine = class_numbers(rows["label"], model.task.classes)
    said = Labels(np.select([~audited, fine < 0], [UNLABELLED, UNKNOWN], fine), audited, np.zeros_like(audited))
    accuracy = audited_accuracy(evidence["predicted"].to_numpy(), said) or accuracy
    alike = like_sources(answerer, outputs.features, evidence)
    answerer.thresholds = answerer.earned(evidence, alike, said)
    warn_if_never_sure(answerer)
    names = np.array(model.task.classes, object)[evidence["predicted"]]
    table = answerer.answers(evidence).assign(path=rows["path"], label=names, probability=evidence["probability"])
    counts = table["status"].eq("sure")[table["status"] != "unknown"].groupby(table["label"]).agg(["size", "sum"])
    assessment = Assessment(
        format=FORMATS["assessment"],
        images=len(rows),
        unreadable=unreadable,
        source_val=source_accuracy(answerer),
        trust=trust(accuracy, alike),
        accuracy=accuracy._asdict(),
        signals=estimates,
        audited=int(audited.sum()),
        max_error=max_error,
        thresholds={name: None if cut == math.inf else cut for name, cut in answerer.thresholds._asdict().items()},
        statuses={status: int((table["status"] == status).sum()) for status in STATUSES},
        classes={
            name: {"images": size, "sure": sure}
            for name, size, sure in counts.sort_values("size", ascending=False, kind="stable").itertuples()
        },
        adapted_to=model.task.adapted_to,
        to_label=rows["path"].iloc[typical].tolist(),
        audit=rows["path"].iloc[drawn].tolist(),
    )
    if folder is not None:
        write_json(folder / FILE, assessment)
        _write_unless_filled(assessment["to_label"], TYPICAL, folder / TO_LABEL)
        _write_unless_filled(assessment["audit"], RANDOM, folder / AUDIT)
        site = {"classes": classes, "groups": groups, "max_error": None if max_error == 0.05 else max_error}
        steps = next_steps(model, images, folder, labels, site)
        shown = table.assign(input=[inputs[place] for place in rows["input"]], strange=unknown)
        write_text(folder / PAGE, render_page(assessment, shown, answerer, model, steps))
    return assessment


def _proposed(outputs: Outputs, audit: int, ask: int) -> tuple[np.ndarray, np.ndarray]:
    """A random sample, and typical images among the rest, so that the audit can judge a model adapted on those."""
    # Shuffled, so that the first rows are a random sample too, for someone who stops half-way.
    drawn = np.random.default_rng(0).permutation(random_rows(len(outputs), audit).numpy())
    rest = np.setdiff1d(np.arange(len(outputs)), drawn if len(outputs) >= 2 * (audit + ask) else [])
    rest = rest[random_rows(len(rest), max(10_000, 2 * ask)).numpy()]
    return drawn, rest[typical_rows(outputs.features[rest], ask).numpy()]


def _audited(rows: pd.DataFrame, typical: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The labelled rows that count as a random sample. Typical images are easier than the rest."""
    labelled = rows["labelled"].to_numpy()
    if labelled.all() or not labelled.any():
        return labelled
    chosen = (rows["chosen"] == TYPICAL).to_numpy()
    # A table that has lost its column `chosen` is known by its images: no random sample holds so many of them.
    unmarked = labelled & (rows["chosen"] == "").to_numpy()
    if not (unmarked & ~rows.index.isin(typical)).any():
        chosen = chosen | unmarked
    elif len(proposed := np.setdiff1d(typical, drawn)) and unmarked[proposed].all():
        chosen = chosen | rows.index.isin(proposed)
    audited = labelled & ~chosen
    if not audited.any():
        log.warning("those labels are of typical images, which are for adapting; only an audit measures the accuracy")
    elif (answered := int(labelled[drawn].sum())) < len(drawn) and answered == audited.sum():
        blank = len(drawn) - answered
        log.warning("the audit lacks %d of its labels; if the hard images were skipped, the result is too high", blank)
    return audited


def _write_unless_filled(paths: list[str], chosen: str, file: Path) -> None:
    try:
        filled = file.exists() and (read_table(file, ["path", "label"], [])["label"] != "").any()
    except FgdgError:
        filled = True
    if filled:
        log.info("%s has been filled in, so it is left as it is", file)
    else:
        write_csv(pd.DataFrame({"path": paths, "label": "", "chosen": chosen}, dtype=object), file)
