"""Saying how far a model can be trusted on new images."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fgdg.errors import FgdgError, require
from fgdg.evaluation.bursts import Bursts
from fgdg.formats.assessment import FILE, Assessment
from fgdg.formats.destinations import remove_output, write_output
from fgdg.formats.tables import write_csv
from fgdg.model.loading import open_model
from fgdg.model.model import Model
from fgdg.site.assessment_page import PAGE, render_page
from fgdg.site.differences import find_differences
from fgdg.site.folder import AUDIT, TO_LABEL, close_round, write_table
from fgdg.site.labels import Tables
from fgdg.site.opening import explain_audit, lacking_reference, open_site
from fgdg.site.results import COUNTS, count_table
from fgdg.site.site import Site
from fgdg.site.store import ASKED, RANDOM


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
    detections: str | Path | None = None,
    min_detection: float | None = None,
    bursts: Bursts = "auto",
    batch_size: int = 32,
    device: str = "auto",
) -> Assessment:
    """Say how far a model can be trusted on new images, and which of them to label. This is `fgdg assess`.

    ```python
    fgdg.assess(run.model, "new_site", output="assessed")["accuracy"]
    ```

    Args:
        model: A model, or its checkpoint.
        images: An image or video, a folder to search, a PIL image or an array, or a list of those.
        output: The site's folder, which keeps its labels, tables and report. By default nothing is written.
        ask: How many images to propose for `adapt`.
        audit: How many to draw at random for the audit.
        labels: Tables of labels, or a site's folder. If that is `output`, a filled to_label.csv makes way for the next.
        new_classes: Labels that are meant, though they look like a misspelt class.
        max_error: The share of the answers that may be wrong.
        classes: Those that occur at the site, as a list or a file.
        groups: A group for each class, as a dict or a table with the columns label and group.
        detections: MegaDetector's JSON file. Each animal's box is then judged, in place of the whole image.
        min_detection: The least confidence of such a box. By default the file's own threshold, or else 0.2.
        bursts: auto, off, or the longest pause between the frames of one burst, in seconds.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.

    Returns:
        The content of assessment.json.
    """
    require(ask >= 0, "ask", ask, "at least 0")
    require(audit >= 0, "audit", audit, "at least 0")
    model = open_model(model, device)
    lack = lacking_reference(model)
    if lack:
        raise FgdgError(*lack)
    options: dict[str, Any] = {"max_error": max_error, "classes": classes, "groups": groups, "bursts": bursts}
    options |= {"detections": detections, "min_detection": min_detection}
    with open_site(
        model, images, folder=output, labels=labels, new_classes=new_classes, batch_size=batch_size, **options
    ) as site:
        explain_audit(site)
        if site.store.folder is None:
            return site.assessment(ask, audit)
        return write_folder(site, ask, audit, options, renew=_names_folder(labels, site.store.folder))


def write_folder(site: Site, ask: int, audit: int, options: Mapping[str, Any], renew: bool) -> Assessment:
    """Write the tables, assessment.json, report.html, and after an audit counts.csv.

    Args:
        site: One that has a folder.
        ask: The length of to_label.csv.
        audit: The least length of audit.csv.
        options: The other arguments of `assess`, which the page's commands repeat.
        renew: Whether tables that have been filled in make way for new ones.
    """
    folder = site.store.folder
    assert folder is not None
    if renew:
        close_round(site.store)
    assessment = site.assessment(ask, audit)
    given = site.labels()["label"]
    write_table(site.store, TO_LABEL, site.images, site.next_round(ask, audit), given, ASKED, renew)
    write_table(site.store, AUDIT, site.images, site.audit(audit), given, RANDOM, renew)
    write_output(folder / FILE, json.dumps(assessment, indent=1) + "\n")
    counts = count_table(site)
    if counts is None:
        remove_output(folder / COUNTS)
    else:
        write_csv(counts, folder / COUNTS)
    options = {**options, "ask": ask, "audit": audit}
    write_output(folder / PAGE, render_page(site, assessment, counts, find_differences(site), options))
    return assessment


def _names_folder(labels: Tables | None, folder: Path) -> bool:
    given = labels if isinstance(labels, list | tuple) else [labels]
    paths = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
    return any(path.is_dir() and path.samefile(folder) for path in paths)
