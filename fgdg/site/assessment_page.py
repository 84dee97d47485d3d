"""`report.html`: an assessment in plain words and pictures."""

import io
import os
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fgdg.errors import command
from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.estimates import TRUSTED
from fgdg.formats.assessment import Assessment
from fgdg.formats.pages import render
from fgdg.images.inputs import open_image
from fgdg.images.reading import UnreadableImage
from fgdg.images.rendering import Rendering
from fgdg.model.model import Model
from fgdg.site.labels import AUDIT, TO_LABEL

PAGE = "report.html"
_PICTURES, _SIDE, _CLASSES, _BINS = 16, 176, 60, 30


def verdict(assessment: Assessment) -> tuple[str, str]:
    """The advice, and the accuracy that it rests on, as two sentences."""
    estimate, low, high = (f"{assessment['accuracy'][key]:.0%}" for key in ("estimate", "low", "high"))
    if assessment["audited"]:
        found = f"On {assessment['audited']:,} audited images, {estimate} of its labels are right"
        found += f" (95% interval {low} to {high})."
    else:
        found = f"About {estimate} of its labels are probably right, and the truth may lie between {low} and {high}."
        found += " This is an estimate made without labels, and it can be wrong."
    if assessment["trust"] == "high":
        return "The model can be trusted on most of these images.", found
    return "Do not rely on the model for these images yet.", found


def next_steps(model: Model, images: Any, folder: Path, labels: Any, site: Mapping[str, Any]) -> dict[str, str]:
    """The commands that the page proposes, and the tables that they read."""
    given = list(images) if isinstance(images, list | tuple) else [images]
    named = len(given) <= 5 and all(isinstance(each, str | os.PathLike) for each in given)
    ckpt, paths = model.checkpoint_file or "model.ckpt", given if named else ["IMAGES"]
    audit = labels if isinstance(labels, str | os.PathLike | list) else None
    audit = audit[0] if isinstance(audit, list) and len(audit) == 1 else audit
    return {
        "audit_file": str(folder / AUDIT),
        "to_label_file": str(folder / TO_LABEL),
        "assess": command("assess", ckpt, paths, output=folder, labels=folder / AUDIT, **site),
        "adapt": command("adapt", ckpt, paths, output="adapted.ckpt", labels=folder / TO_LABEL),
        "predict": command("predict", ckpt, paths, output="predictions.csv", labels=audit, **site),
    }


def render_page(
    assessment: Assessment, table: pd.DataFrame, answerer: Answerer, model: Model, steps: Mapping[str, str]
) -> str:
    """The page. `table` has predict's columns, each image's `input`, and whether it is `strange` beside the sources."""
    status, rendering = table["status"], Rendering.stored(model.task.rendering)
    sure = table[status == "sure"].sort_values("novelty")
    doubtful = table[status.isin(["group", "unsure"])].sort_values("probability")
    galleries = {
        "typical": sure.iloc[sure.groupby("label").cumcount().argsort(kind="stable")].head(_PICTURES),
        "unsure": doubtful.iloc[
            np.unique(np.linspace(0, len(doubtful) - 1, min(_PICTURES, len(doubtful))).astype(int))
        ],
        "unknown": table[status == "unknown"].nlargest(_PICTURES, "novelty"),
    }
    return render(
        files(__package__).joinpath("assessment.html").read_text(encoding="utf-8"),
        a=assessment,
        verdict=verdict(assessment),
        trusted=TRUSTED,
        galleries={name: _pictures(rows, rendering) for name, rows in galleries.items()},
        classes=list(assessment["classes"].items())[:_CLASSES],
        shift=_histograms(answerer, table["novelty"].to_numpy()) | {"strange": table["strange"].mean()},
        model={"method": model.method_name, "backbone": model.backbone.name, "task": model.task},
        steps=steps,
    )


def _pictures(rows: pd.DataFrame, rendering: Rendering) -> list[dict[str, Any]]:
    pictures = []
    for row in rows.to_dict("records"):
        try:
            image = open_image(row["input"], _SIDE, rendering).copy()
        except UnreadableImage:  # It has gone since the pass.
            continue
        image.thumbnail((_SIDE, _SIDE))
        image.info.clear()  # A mailed page must not give a photograph's place away.
        image.save(stream := io.BytesIO(), "JPEG", quality=80)
        pictures.append(row | {"jpeg": stream.getvalue(), "name": Path(row["path"]).name})
    return pictures


def _histograms(answerer: Answerer, novelty: np.ndarray) -> dict[str, Any]:
    """Bars from 0 to 1 for the sources' novelty and the site's, and where the threshold lies among them."""
    source = answerer.held_out_novelty[~np.isnan(answerer.held_out_novelty)]
    edges = np.histogram_bin_edges(np.concatenate([source, novelty]), _BINS)
    counts = {name: np.histogram(values, edges)[0] for name, values in {"source": source, "site": novelty}.items()}
    bars = {name: (values / max(1, values.max())).tolist() for name, values in counts.items()}
    return bars | {"threshold": float(np.clip((answerer.thresholds.novelty - edges[0]) / np.ptp(edges), 0, 1))}
