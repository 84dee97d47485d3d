"""`assessment.json`: how far a model can be trusted on a collection of new images."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from fgdg.formats.stored_json import read_stored

FILE = "assessment.json"


class Assessment(TypedDict):
    """The content of the file. Shares and accuracies run from 0 to 1."""

    format: int
    images: int
    """The observations that could be read: files, boxes and frames of videos."""
    unreadable: int
    bursts: int
    """Of those that the model was shown. Accuracies and counts are of bursts."""
    source_val: float
    """The accuracy on held-out source images."""
    like_sources: bool
    """Whether the images cannot be told from the held-out source images."""
    trust: str
    """`high` or `low`."""
    accuracy: dict[str, Any]
    """`estimate`, `low`, `high`, and their `basis`, which is `no labels` or `audit`."""
    signals: dict[str, float]
    """The estimates that need no labels."""
    audited: int
    """How many labelled bursts measured the accuracy."""
    audit_gaps: int
    """How many among them lack a label, which widens the intervals."""
    audit_open: int
    """How many of `audit` lack a label."""
    labels_needed: int | None
    """About how many more audit labels would make the `likely` images `sure`. None if they are too often wrong."""
    max_error: float
    thresholds: dict[str, float | None]
    """None is one that no image can pass."""
    statuses: dict[str, int]
    classes: dict[str, dict[str, int]]
    """For each class in the table, the `images` that are not unknown, and those that are `sure` or `labelled`."""
    adapted_to: list[str]
    to_label: list[str]
    audit: list[str]
    counts: NotRequired[dict[str, dict[str, float]]]
    """After an audit, the bursts of each class: the `estimate`, and the `low` and `high` of its 95% interval."""


def read_assessment(file: Path) -> Assessment:
    """Open the file."""
    required = "images", "source_val", "trust", "accuracy"
    return cast(Assessment, read_stored(file, "assessment", required, "assess the images again"))
