"""`report.html`: an assessment in plain words and pictures. It is meant to be mailed, so it names no folder."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.estimates import TRUSTED
from fgdg.formats.assessment import Assessment
from fgdg.formats.pages import render
from fgdg.images.reading import UnreadableImage
from fgdg.images.rendering import Rendering
from fgdg.site.differences import Differences
from fgdg.site.next_steps import Step, next_steps
from fgdg.site.results import render_results
from fgdg.site.site import Site
from fgdg.site.thumbnails import thumbnail

PAGE = "report.html"
_PICTURES = 16
_SIDE = 176
_BINS = 30


def verdict(assessment: Assessment) -> tuple[str, str]:
    """The advice, and the accuracy that it rests on."""
    estimate, low, high = (f"{assessment['accuracy'][key]:.0%}" for key in ("estimate", "low", "high"))
    if assessment["audited"]:
        found = f"On {assessment['audited']:,} audited images, {estimate} of its labels are right"
        found += f" (95% interval {low} to {high})."
    else:
        found = f"About {estimate} of its labels are probably right, and the truth may lie between {low} and {high}."
        found += " This is an estimate made without labels, and it can be wrong."
    if assessment["trust"] == "high":
        return "The model can be trusted on most of these images.", found
    if assessment["accuracy"]["low"] >= TRUSTED:
        found += " Nothing shows that these images are like the model's sources, so only an audit can bear it out."
    return "Do not rely on the model for these images yet.", found


def settling(labels_needed: int | None, likely: int) -> str:
    """What it would take to make that many `likely` images `sure`."""
    if labels_needed is None:
        return "The audit finds the likely images too often wrong to become sure, so teach the model first."
    if labels_needed == 0:
        return "The likely images become sure once an audit bears them out."
    text = f"About {labels_needed:,} more labels in the audit would settle whether the likely images are sure."
    if labels_needed >= likely:
        text += " It is less work to check those images themselves."
    return text


def render_page(
    site: Site,
    assessment: Assessment,
    counts: pd.DataFrame | None,
    differences: Differences,
    options: Mapping[str, Any] | None = None,
) -> str:
    """The page. `counts` is the `count_table`. With the `options` of `assess`, it gives the commands to run next."""
    answerer = site.current.guesses.answerer
    assert answerer is not None
    model = site.model
    table = site.table(top_k=1).assign(input=site.observations["input"]).loc[site.pile.rows[site.bursts().shown]]
    status = table["status"]
    confident = table[status.isin(["sure", "likely"])].sort_values("novelty")
    doubtful = table[status.isin(["group", "unsure"])].sort_values("probability")
    spread = np.unique(np.linspace(0, len(doubtful) - 1, min(_PICTURES, len(doubtful))).astype(int))
    galleries = {
        "typical": confident.iloc[confident.groupby("label").cumcount().argsort(kind="stable")].head(_PICTURES),
        "unsure": doubtful.iloc[spread],
        "unknown": table[status == "unknown"].nlargest(_PICTURES, "novelty"),
    }
    novelty = table["novelty"].to_numpy()
    shift = _histograms(answerer, novelty, assessment["thresholds"]["novelty"] or np.inf)
    rendering = Rendering.stored(model.task.rendering)
    return render(
        files(__package__).joinpath("assessment.html").read_text(encoding="utf-8"),
        a=assessment,
        verdict=verdict(assessment),
        settling=settling(assessment["labels_needed"], assessment["statuses"]["likely"]),
        trusted=TRUSTED,
        galleries={name: _pictures(rows, rendering) for name, rows in galleries.items()},
        results=render_results(site, assessment, counts, differences),
        shift=shift | {"strange": (novelty > answerer.thresholds.novelty).mean()},
        model={"method": model.method_name, "backbone": Path(model.backbone.name).name, "task": model.task},
        steps=[] if options is None else _steps(assessment, options),
    )


def _steps(assessment: Assessment, options: Mapping[str, Any]) -> list[Step]:
    hidden = {name: name.upper() for name in ("detections", "classes", "groups") if options.get(name) is not None}
    return next_steps(assessment, "CKPT", "IMAGES", "FOLDER", {**options, **hidden})


def _pictures(rows: pd.DataFrame, rendering: Rendering) -> list[dict[str, Any]]:
    pictures = []
    for row in rows.to_dict("records"):
        try:
            jpeg = thumbnail(row["input"], _SIDE, rendering)
        except UnreadableImage:  # It has gone since the pass.
            continue
        pictures.append(row | {"jpeg": jpeg, "name": Path(row["path"]).name})
    return pictures


def _histograms(answerer: Answerer, novelty: np.ndarray, threshold: float) -> dict[str, Any]:
    """Bars from 0 to 1 for the sources' novelty and the site's, and where the threshold lies among them."""
    source = answerer.held_out_novelty[~np.isnan(answerer.held_out_novelty)]
    edges = np.histogram_bin_edges(np.concatenate([source, novelty]), _BINS)
    counts = {name: np.histogram(values, edges)[0] for name, values in {"source": source, "site": novelty}.items()}
    bars = {name: (values / max(1, values.max())).tolist() for name, values in counts.items()}
    return bars | {"threshold": float(np.clip((threshold - edges[0]) / np.ptp(edges), 0, 1))}
