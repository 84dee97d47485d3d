"""What the audit says of a site. `report.html` and the labelling page show the same results."""

from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from fgdg.evaluation.audit import UNKNOWN, Accuracy, Labels, audited_accuracy, class_accuracy, mistakes
from fgdg.formats.assessment import Assessment
from fgdg.formats.pages import render
from fgdg.site.differences import Differences
from fgdg.site.labels import LABELLED, NO_CLASS
from fgdg.site.site import Site

COUNTS = "counts.csv"
ALL = "all"
_NOT_KNOWN = "not known"
_OTHER = np.iinfo(np.int32).max
"""A class number that no model gives."""
_MOST_CLASSES = 60
_MOST_COLUMNS = 8
_MOST_SUBSETS = 60
_MOST_FAILURES = 12
_MOST_CONFUSIONS = 3


class Standing(NamedTuple):
    """How far an audit has got.

    Args:
        audited: The labelled bursts that measure the model.
        skipped: Those of the audit that a person has passed over.
        accuracy: None before the first label.
        sure: The share of the images without a person's label that have that status.
        likely: How many have that one.
        labels_needed: As `Site.labels_needed`.
        outlook: A number of further labels, and the width of the accuracy's interval if they go as the others did.
    """

    audited: int
    skipped: int
    accuracy: Accuracy | None
    sure: float
    likely: int
    labels_needed: int | None
    outlook: tuple[int, float] | None


def standing(site: Site) -> Standing:
    """The figures of `assess` that each audit label changes, without the slower ones."""
    bursts = site.bursts()
    statuses = site.table(top_k=1)["status"].iloc[site.pile.rows]
    statuses = statuses[statuses != LABELLED]
    predicted = site.predicted()
    return Standing(
        audited=int(bursts.labels.measuring.sum()),
        skipped=int((bursts.skipped & bursts.labels.drawn).sum()),
        accuracy=audited_accuracy(predicted, bursts.labels),
        sure=float(statuses.eq("sure").sum() / max(1, len(statuses))),
        likely=int(statuses.eq("likely").sum()),
        labels_needed=site.labels_needed(),
        outlook=_outlook(predicted, bursts.labels),
    )


def count_table(site: Site) -> pd.DataFrame | None:
    """`Site.counts` of `all` bursts, and `by` camera and by week where there are several. None if that is."""
    whole = site.counts()
    if whole is None:
        return None
    tables = [whole.assign(by=ALL, subset=ALL)]
    for by, subsets in _subsets(site.observations).items():
        if subsets.iloc[site.pile.rows].nunique() > 1:
            table = site.counts(subsets.fillna(_NOT_KNOWN))
            assert table is not None
            tables.append(table.assign(by=by))
    table = pd.concat(tables, ignore_index=True)
    return table[["by", "subset", "label", "estimate", "low", "high", "predicted"]]


def render_results(site: Site, assessment: Assessment, counts: pd.DataFrame | None, differences: Differences) -> Markup:
    """The sections of a page. `counts` is the site's `count_table`."""
    classes = _classes(assessment, counts)
    columns = [row["label"] for row in classes[:_MOST_COLUMNS]]
    text = render(
        files(__package__).joinpath("results.html").read_text(encoding="utf-8"),
        a=assessment,
        classes=classes[:_MOST_CLASSES],
        all_classes=len(classes),
        columns=columns,
        grids={} if counts is None else {by: _grid(own, columns) for by, own in counts.groupby("by") if by != ALL},
        most_subsets=_MOST_SUBSETS,
        failures=_failures(site),
        differences=differences,
    )
    return Markup(text)


def _outlook(predicted: np.ndarray, labels: Labels) -> tuple[int, float] | None:
    """Imagine the audit twice as long, with the same share of mistakes."""
    right = (predicted == labels.fine)[labels.measuring]
    further = np.flatnonzero(~(labels.labelled | labels.drawn | labels.learned))[: len(right)]
    if not len(further):
        return None
    fine = labels.fine.copy()
    drawn = labels.drawn.copy()
    fine[further] = np.where(np.arange(len(further)) < round(len(further) * right.mean()), predicted[further], _OTHER)
    drawn[further] = True
    imagined = audited_accuracy(predicted, Labels(fine, drawn, labels.learned))
    assert imagined is not None
    return len(further), imagined.high - imagined.low


def _subsets(observations: pd.DataFrame) -> dict[str, pd.Series]:
    """Each observation's camera, and the Monday of its week."""
    times = observations["time"]
    mondays = (times - pd.to_timedelta(times.dt.day_of_week, "D")).to_numpy().astype("datetime64[D]")
    weeks = pd.Series(mondays.astype(str).astype(object), dtype=object).where(times.notna())
    return {"camera": observations["camera"], "week": weeks}


def _classes(assessment: Assessment, counts: pd.DataFrame | None) -> list[dict[str, Any]]:
    """Those that the model or a person has seen here, the commonest first."""
    seen = assessment["classes"]
    if counts is None:
        return [{"label": name, **sizes} for name, sizes in seen.items()]
    whole = counts[(counts["by"] == ALL) & (counts["label"].isin(seen) | (counts["predicted"] + counts["low"] > 0))]
    return whole.sort_values("estimate", ascending=False, kind="stable").to_dict("records")


def _grid(counts: pd.DataFrame, columns: list[str]) -> dict[str, list[dict[str, Any]]]:
    """For each subset, the counts of those classes."""
    shown = counts[counts["label"].isin(columns)]
    shown = shown.assign(shade=shown["estimate"] / max(1, shown["estimate"].max()))
    return {subset: own.set_index("label").loc[columns].to_dict("records") for subset, own in shown.groupby("subset")}


def _failures(site: Site) -> list[dict[str, Any]]:
    """The classes of which the audit has found mistakes, the most mistakes first, and what they were taken for."""
    labels = site.bursts().labels
    if not labels.measuring.any():
        return []
    predicted = site.predicted()
    classes = site.classes

    def name_of(fine: int) -> str:
        return NO_CLASS if fine == UNKNOWN else classes[fine]

    accuracies = class_accuracy(predicted, labels).to_dict("index")
    failures = []
    for fine, own in mistakes(predicted, labels).groupby("fine"):
        failures.append(
            {
                "label": name_of(fine),
                "audited": int(np.sum(labels.fine[labels.measuring] == fine)),
                "wrong": int(own["bursts"].sum()),
                "accuracy": accuracies.get(fine),
                "taken_for": [(name_of(row.predicted), row.bursts) for row in own.head(_MOST_CONFUSIONS).itertuples()],
            }
        )
    return sorted(failures, key=lambda failure: (-failure["wrong"], failure["audited"]))[:_MOST_FAILURES]
