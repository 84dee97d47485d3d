"""Looking at the data that `fit` would be given, without training."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from PIL import Image
from tabulate import SEPARATING_LINE, tabulate

from fgdg.data import DomainData
from fgdg.data.contact_sheet import MOST_CLASSES, MOST_DOMAINS, Tile, case_sheets, contact_sheets
from fgdg.data.survey import Survey, survey
from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.destinations import new_output, remove_output, write_output
from fgdg.formats.tables import write_csv

if TYPE_CHECKING:
    from fgdg.training.suspects import Suspects

log = logging.getLogger(__name__)

_WIDTH = 120
_SHOWN_CLASSES, _SHOWN_DOMAINS, _SHOWN_CASES = 70, 20, 5


@dataclass(repr=False)
class Check(Survey):
    """What `fgdg check` finds. As text it is the report, with long lists cut short.

    Args:
        files: What was written: the whole report, its tables and the contact sheets.
        wrong_labels: If the labels were checked, the `path`, `label`, `suggested` class, `probability` of the label
            and `domain` of each one that is probably wrong.
        near_duplicates: Likewise `path`, `other_path`, `where` they are and their `similarity`.
    """

    files: list[Path] = field(default_factory=list)
    wrong_labels: pd.DataFrame | None = None
    near_duplicates: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return self.report(whole=False)

    def report(self, whole: bool = True) -> str:
        """The counts, the findings and whether the data can be trained on."""
        counts, cases = self.counts, None if whole else _SHOWN_CASES
        lines = [f"{counts.to_numpy().sum():,} images in {len(counts):,} classes under {self.root}", ""]
        table = self._by_class(None if whole else _SHOWN_CLASSES) if len(counts.columns) < _WIDTH / 3 else ""
        if not table or (max(map(len, table.splitlines())) > _WIDTH and len(counts.columns) > 2):
            table = f"{self._by_domain(None if whole else _SHOWN_DOMAINS)}\n\n{self._class_totals(whole)}"
        lines.append(table)
        for kind, found in self.findings.items():
            lines += ["", f"{kind} ({len(found):,}):", *(f"  {line}" for line in found[:cases])]
            lines += ["  ..."] * (len(found[:cases]) < len(found))
        verdict = "cannot be trained on as it is" if self.refusal else "can be trained on"
        lines += ["", f"{'' if self.findings or self.refusal else 'no faults found; '}this data {verdict}"]
        return "\n".join(lines).encode(errors="backslashreplace").decode()

    def _by_class(self, most: int | None) -> str:
        """A column for each domain."""
        domains = self.counts.columns
        head = ["", *(f"{domain}\n{self.roles.get(domain, '-')}" for domain in domains)]
        foot = [[name, *(_count(numbers.get(domain)) for domain in domains)] for name, numbers in self.totals.items()]
        return _aligned(head, _rows(self.counts, most), foot)

    def _by_domain(self, most: int | None) -> str:
        """A row for each domain, the targets first, for when there are too many to stand side by side."""
        table = pd.DataFrame({"classes": (self.counts > 0).sum(), **self.totals}, index=self.counts.columns)
        total = [[f"{len(table):,} domains", "", f"{len(self.counts):,}", *map(_count, table.iloc[:, 1:].sum())]]
        table = table.loc[sorted(table.index, key=lambda domain: self.roles.get(domain) != "target")]
        body = _rows(table, most)
        body = [[name, self.roles.get(name, "-" if cells[0] else ""), *cells] for name, *cells in body]
        return _aligned(["domain", "role", *table.columns], body, total)

    def _class_totals(self, whole: bool) -> str:
        table = pd.DataFrame({"images": self.counts.sum(axis=1), "domains": (self.counts > 0).sum(axis=1)})
        return _aligned(["class", *table.columns], _rows(table, None if whole else _SHOWN_DOMAINS))


def check_data(
    data: DomainData, output: Path | None = None, labels: bool = False, model: Mapping[str, Any] | None = None
) -> Check:
    """Count and decode the images, and list their faults. The arguments are those of `fgdg.check`."""
    if output is not None:
        try:
            output.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            remedy = f"set {setting('output')} to a writable folder"
            raise FgdgError(f"cannot write to {output}: {error.strerror}", remedy) from error
    found = Check(**vars(survey(data)))
    suspects = None
    if labels and len(found.rows):
        from fgdg.training.suspects import find_suspects

        _add_suspects(found, suspects := find_suspects(data, found.rows, model or {}))
    if output is not None:
        _write(output, data, found, suspects)
    return found


def _count(number: Any) -> str:
    return "-" if pd.isna(number) else f"{int(number):,}"


def _rows(table: pd.DataFrame, most: int | None) -> list[list[str]]:
    rows = [[name, *map(_count, numbers)] for name, *numbers in table.iloc[:most].itertuples(name=None)]
    if len(rows) < len(table):
        rows.append([f"({len(table) - len(rows):,} more)", *[""] * len(table.columns)])
    return rows


def _aligned(header: list[str], body: list[list[str]], totals: list[list[str]] | None = None) -> str:
    rows = [*body, SEPARATING_LINE, *totals] if totals else body
    sides = ["left", *["right"] * (len(header) - 1)]
    return tabulate(rows, header, disable_numparse=True, colalign=sides if body else None)


def _add_suspects(found: Check, suspects: "Suspects") -> None:
    found.wrong_labels, found.near_duplicates = suspects.label_table(), suspects.duplicate_table()
    lines = [
        f"{path} is labelled {label}, and looks like {other}"
        for path, label, other, *_ in found.wrong_labels.to_numpy()
    ]
    if lines:
        found.findings["labels that are probably wrong"] = lines
    for path, other, where, _ in found.near_duplicates.to_numpy():
        found.findings.setdefault(f"near-duplicates {where}", []).append(f"{path} ~ {other}")


def _write(output: Path, data: DomainData, found: Check, suspects: "Suspects | None") -> None:
    write_output(report := output / "check.txt", f"{found.report()}\n{found.refusal or ''}".rstrip() + "\n")
    counts, roles = found.counts, found.roles
    # With too many domains for a page, the targets are the ones to see.
    domains = sorted(
        counts.columns, key=lambda name: len(counts.columns) > MOST_DOMAINS and roles.get(name) != "target"
    )
    titles = {name: f"{name} ({roles[name]})" if name in roles else name for name in domains}
    labels = counts.index[counts[domains[:MOST_DOMAINS]].any(axis=1)].tolist()
    sheets = {"contact_sheet": contact_sheets(data.index, labels, titles, data.views, list(data.problems or ()))}
    tables = {"counts": counts.rename_axis("").reset_index()}
    if suspects is not None:
        sheets |= _suspect_sheets(data, suspects)
        tables |= {"wrong_labels": suspects.label_table(), "near_duplicates": suspects.duplicate_table()}
    found.files = [report]
    for name, table in tables.items():
        write_csv(table, file := output / f"{name}.csv")
        found.files.append(file)
    for name, pages in sheets.items():
        for number, sheet in enumerate(pages, 1):
            with new_output(file := output / f"{name}_{number:02}.png") as partial:
                sheet.save(partial, "PNG", compress_level=1)
            found.files.append(file)
        for stale in set(output.glob(f"{name}_[0-9][0-9].png")) - set(found.files):
            remove_output(stale)
    if len(labels) > MOST_CLASSES or len(titles) > MOST_DOMAINS:
        log.info("the contact sheets show up to %d classes and %d domains", MOST_CLASSES, MOST_DOMAINS)
    log.info("the whole report is in %s, beside %s", report, listing((file.name for file in found.files[1:]), 5))


def _suspect_sheets(data: DomainData, suspects: "Suspects") -> dict[str, Iterator[Image.Image]]:
    rows, images = suspects.rows.to_dict("records"), data.inputs(suspects.rows)

    def tile(number: int, note: str | None = None) -> Tile:
        row = rows[number]
        place = ", ".join(filter(None, [row["domain"], row["split"]]))
        return images[number], [note, row["label"]] if note else [row["path"].rpartition("/")[2], row["label"], place]

    labels = [
        [tile(row), tile(own, "its label, typically:"), tile(other, "it looks like:")]
        for row, own, other in suspects.labels[["row", "typical_of_label", "typical_of_suggested"]].to_numpy()
    ]
    pairs = [[tile(first), tile(second)] for first, second in suspects.duplicates[["first", "second"]].to_numpy()]
    return {
        "wrong_labels": case_sheets("Labels that are probably wrong, the least likely first", labels, data.views),
        "near_duplicates": case_sheets("Near-duplicates, the most alike first", pairs, data.views),
    }
