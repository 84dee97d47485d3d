"""Everything that `fgdg check` finds out about a data module's images."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from fgdg.data.base import DomainData
from fgdg.data.bursts import APART
from fgdg.data.plan import Plan
from fgdg.data.screening import likely_mistakes
from fgdg.errors import FgdgError, listing
from fgdg.images.rendering import Notes


@dataclass
class Survey:
    """The state of the data.

    Args:
        root: The folder that the paths start from.
        counts: The images of each class (rows) in each domain on disk (columns).
        rows: The index's rows that can be read, with the `split` and the `burst` that `fit` gives them, and a name in
            `copy` that files with the same bytes share.
        roles: `source` or `target`, for the domains in use.
        totals: For all images, each split and each reason for skipping, the images of each domain.
        findings: For each kind of fault, a line for every case.
        refusal: Why `fit` would not start.
    """

    root: Path
    counts: pd.DataFrame
    rows: pd.DataFrame
    roles: dict[str, str] = field(default_factory=dict)
    totals: dict[str, dict[str, int]] = field(default_factory=dict)
    findings: dict[str, list[str]] = field(default_factory=dict)
    refusal: FgdgError | None = None


def survey(data: DomainData) -> Survey:
    """Decode every image, look for faults, and prepare the rows as `fit` would."""
    index, table = data.index, data.index.table
    counts = table[table["label"] != ""].groupby(["label", "domain"]).size().unstack(fill_value=0)
    if table.empty:
        data.roles  # noqa: B018 - Reading it says which domain is missing, and where to get it.
    counts = counts.reindex(columns=index.domains, fill_value=0)
    counts = counts if index.taxonomy is None else counts.reindex(index.taxonomy.index, fill_value=0)
    result = Survey(index.root, counts, table)
    totals = {"all": counts.sum().to_dict(), "published": data.expected_counts}
    table = table.assign(burst=table["group"])
    notes: dict[str, Notes] = {}
    data.problems = index.unreadable(table["path"].unique().tolist(), data.views.rendering, notes)
    try:
        result.roles = dict.fromkeys(data.roles[0], "source") | dict.fromkeys(data.roles[1], "target")
        with _quiet_plan():
            planned = data.rows.drop_duplicates("path").set_index("path")
        for split in ("train", "val", "test"):
            totals[split] = data.rows["domain"][data.rows["split"] == split].value_counts().to_dict()
        totals |= {f"skipped: {reason.replace('_', ' ')}": numbers for reason, numbers in data.skipped.items()}
        table = table.assign(**{name: table["path"].map(planned[name]).fillna("") for name in ("split", "burst")})
    except FgdgError as error:
        result.refusal = error
    readable = table[~table["path"].isin(data.problems.keys())]
    paths = readable["path"].unique().tolist()
    result.rows = readable.assign(copy=readable["path"].map(dict(zip(paths, index.copies(paths), strict=True))))
    findings = {
        "unreadable images": list(data.problems.values()),
        **_by_kind(notes),
        **_absent_classes(result.counts, result.roles),
        **_copies(result.rows.drop_duplicates("path"), result.roles),
        "images that are not scored, since their burst is among the sources": _apart(result.rows),
        "groups that are both trained on and tested": _shared_groups(table),
        "counts and names": likely_mistakes(table, data.expected_counts),
    }
    result.totals = {name: numbers for name, numbers in totals.items() if numbers}
    result.findings = {kind: lines for kind, lines in findings.items() if lines}
    return result


@contextmanager
def _quiet_plan() -> Iterator[None]:
    """What the plan would warn of is in the report."""
    logger = logging.getLogger(Plan.__module__)
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before


def _by_kind(notes: dict[str, Notes]) -> dict[str, list[str]]:
    kinds = defaultdict(list)
    for path, found in notes.items():
        for kind, note in found.items():
            kinds[kind].append(f"{path} {note}")
    return kinds


def _absent_classes(counts: pd.DataFrame, roles: dict[str, str]) -> dict[str, list[str]]:
    sources, targets = ([name for name in roles if roles[name] == role] for role in ("source", "target"))
    unseen = counts[targets].any(axis=1) & ~counts[sources].any(axis=1)
    absent = {domain: counts.index[column == 0] for domain, column in counts.items()}
    return {
        "target classes that no source has": counts.index[unseen].tolist(),
        "classes missing from a domain": [
            f"{domain} lacks {len(labels)}: {listing(labels, 4)}" for domain, labels in absent.items() if len(labels)
        ],
    }


def _apart(table: pd.DataFrame) -> list[str]:
    """Those that are not listed as the same file already."""
    return table["path"][(table["split"] == APART) & (table["copy"] == "")].unique().tolist()


def _shared_groups(table: pd.DataFrame) -> list[str]:
    trained, tested = (set(table["group"][table["split"] == split].unique()) for split in ("train", "test"))
    return sorted(trained & tested - {""})


def _copies(table: pd.DataFrame, roles: dict[str, str]) -> dict[str, list[str]]:
    """Files with the same bytes, under the worst thing that each set of copies does."""
    same = defaultdict(list)
    for row in table[table["copy"] != ""].to_dict("records"):
        same[row["copy"]].append(row)
    kinds = ("in a source and a target", "in two domains", "in two splits", "under two labels")
    found: dict[str, list[str]] = {f"the same file {kind}": [] for kind in kinds}
    for rows in (rows for rows in same.values() if len(rows) > 1):
        leaks = {"source", "target"} <= {roles.get(row["domain"]) for row in rows}
        differs = [len({row[column] for row in rows}) > 1 for column in ("domain", "split", "label")]
        for lines, applies in zip(found.values(), [leaks, *differs], strict=True):
            if applies:
                lines.append(
                    " = ".join(row["path"] for row in rows[:4]) + f" and {len(rows) - 4} more" * (len(rows) > 4)
                )
                break
    return found
