"""From runs to a table of figures: what is pooled, what is picked, and what is compared with what."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fgdg.errors import listing
from fgdg.formats.earlier_runs import CHANGED_SETTINGS
from fgdg.formats.makeup import Makeup
from fgdg.reports.intervals import Column, Difference, Scores, over_seeds, over_seeds_and_images
from fgdg.reports.runs import Record, Runs, grouped
from fgdg.reports.selection import Candidate, select

_OWN_COLUMNS = ("model.backbone", "data.selection")
METRICS = {
    "top1": "top-1 accuracy",
    "top5": "top-5 accuracy",
    "mean_class": "mean per-class accuracy",
    "coarse": "coarse accuracy",
    "macro_f1": "macro F1",
    "worst_group": "worst-group accuracy",
}


@dataclass(frozen=True)
class Question:
    """What a table shows.

    Args:
        metric: A key of `METRICS`.
        on_targets: Show the scores on the targets, and not those on source validation.
        baseline: The method that the others are compared with.
        pick: Settings whose value the rule of selection chooses. By default those of a sweep's grid.
    """

    metric: str = "top1"
    on_targets: bool = True
    baseline: str = "ERM"
    pick: Sequence[str] | None = None

    @property
    def measure(self) -> str:
        """The figures, in words."""
        return f"{METRICS[self.metric]} (%) on {'the targets' if self.on_targets else 'source validation'}"


@dataclass
class Row:
    """One method with one set of settings."""

    method: str
    backbone: str = ""
    selection: str = ""
    protocol: str = "generalization"
    variant: dict[str, str] = field(default_factory=dict)
    """The settings that tell it from other rows."""
    chosen: list[Candidate] = field(default_factory=list, repr=False)
    cells: dict[str, Scores] = field(default_factory=dict)
    validation: dict[str, Scores] = field(default_factory=dict)
    average: Scores = field(default_factory=dict)
    picked: dict[str, str] = field(default_factory=dict)
    """For each task, the values that the rule of selection chose."""
    baseline: "Row | None" = field(default=None, repr=False)
    unmatched: dict[str, str] = field(default_factory=dict)
    """If it has no baseline because of its method's batches: the settings that would give both the same."""

    @property
    def records(self) -> dict[str, Record]:
        """One of its runs for each task."""
        return {one.record.run.task: one.record for one in self.chosen}

    def differences(self) -> list[str]:
        """The settings, shared by both methods, in which it differs from a baseline of another class."""
        found = []
        for ours, theirs in _on_same_tasks(self, self.baseline) if self.baseline else ():
            same = ("data.batches", "data.images_per_class") if _makeup(ours) == _makeup(theirs) else ()
            shared = ours.settings.keys() & theirs.settings.keys() - {*same, *ours.run.point}
            if ours.results["method"] != theirs.results["method"]:
                found += sorted(name for name in shared if ours.settings[name] != theirs.settings[name])
        return _distinct(found)


@dataclass
class Table:
    """Rows of scores under one rule of selection, with a column for each task's target."""

    runs: Runs = field(repr=False)
    question: Question
    rule: str
    places: dict[str, tuple[str, str]]
    """Each column's task and target."""
    rows: list[Row]

    @property
    def columns(self) -> list[str]:
        """Their names."""
        return list(self.places)

    @property
    def published(self) -> list[dict[str, Any]]:
        """The published rows that can stand below ours."""
        comparable = self.question.on_targets and self.question.metric == "top1"
        return self.runs.plan.published if self.runs.plan and comparable else []

    @property
    def spread(self) -> str:
        """What follows a ±: `deviation` or `standard_error`."""
        return self.runs.plan.spread if self.runs.plan else "deviation"

    def difference(self, row: Row, column: str | None = None) -> Difference | None:
        """The row less its baseline, in one column or on average. The interval uses the images if they are known."""
        if row.baseline is None:
            return None
        ours, theirs = (one.cells.get(column, {}) if column else one.average for one in (row, row.baseline))
        seeds = [seed for seed in ours if seed in theirs]
        if not (seeds and self.question.on_targets and self.question.metric == "top1"):
            return over_seeds(ours, theirs)
        columns = []
        for task, target in [self.places[column]] if column else self.places.values():
            runs = [
                [next(one for one in side.chosen if _is_at(one, task, target, seed)) for seed in seeds]
                for side in (row, row.baseline)
            ]
            found = [[one.correct[target] for one in side if target in one.correct] for side in runs]
            if sum(map(len, found)) < 2 * len(seeds) or len({one.images for side in found for one in side}) > 1:
                return over_seeds(ours, theirs)
            columns.append(Column(tuple(runs[0][0].record.results["sources"]), *found))
        return over_seeds_and_images(columns)


def tabulate(runs: Runs, question: Question, apart: str | None = None) -> list[Table]:
    """A table for each rule of selection. The setting `apart` is shown for every row, and never picked."""
    return [_table(runs, question, rule, apart) for rule in (runs.plan.select_by if runs.plan else ["source_val"])]


def describe(settings: dict[str, str]) -> str:
    """Settings and their values, on one line."""
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _shortened(task: str) -> str:
    """A heading has no room for hundreds of sources."""
    sources = task.split(" + ")
    return task if len(sources) <= 6 else f"{sources[0]} + {len(sources) - 1} more"


def _table(runs: Runs, question: Question, rule: str, apart: str | None) -> Table:
    planned = [run for run in runs.plan.runs if not run.validates] if runs.plan else []
    chosen = select(runs, rule)
    by_task = grouped(chosen, lambda one: one.record.run.task)
    columns: dict[tuple[str, str], str] = {}
    for task in _distinct([run.task for run in planned] or sorted(by_task)):
        parts = _distinct(part for one in by_task.get(task, []) for part in _scores(one, question))
        for part in parts or ([""] if runs.plan else []):
            named = task if len(parts) < 2 else f"{task}: {part}"
            columns[task, part] = named if runs.plan or not question.on_targets else f"{_shortened(task)} → {part}"

    rows = []
    by_method = grouped(chosen, lambda one: one.record.run.method)
    for method in _distinct(
        [run.method for run in planned] or sorted(by_method, key=lambda m: (m != question.baseline, m))
    ):
        own = by_method.get(method, [])
        grid = _distinct(name for run in planned if run.method == method for name in run.point)
        # A sweep's names stand for its methods' and tasks' settings. Single runs have only their settings.
        cells = grouped((one.record for one in own), lambda record: (record.run.task, *record.run.point.items()))
        varied = [name for group in (cells.values() if runs.plan else [runs.records]) for name in _varied(group)]
        varied += [name for name in _varied([one.record for one in own]) if name in CHANGED_SETTINGS]
        to_pick = [name for name in (grid if question.pick is None else question.pick) if name != apart]
        shown = _distinct([*grid, *varied, *([apart] if apart else [])])
        rows += _rows(own, shown, to_pick, apart) or [Row(method)]
    for row in rows:
        _fill(row, columns, question)
        _give_baseline(row, _baselines(row, rows, question.baseline))
    return Table(runs, question, rule, {name: place for place, name in columns.items()}, rows)


def _fill(row: Row, columns: dict[tuple[str, str], str], question: Question) -> None:
    for one in row.chosen:
        run = one.record.run
        for part, score in _scores(one, question).items():
            row.cells.setdefault(columns[run.task, part], {})[run.seed] = score
            if (validated := one.val.get(question.metric)) is not None:
                row.validation.setdefault(columns[run.task, part], {})[run.seed] = 100 * validated
    full = [row.cells.get(column, {}) for column in columns.values()]
    seeds = [seed for seed in (full[0] if full else {}) if all(seed in cell for cell in full)]
    row.average = {seed: statistics.fmean(cell[seed] for cell in full) for seed in seeds}


def _is_at(one: Candidate, task: str, target: str, seed: int) -> bool:
    return (one.record.run.task, one.record.run.seed) == (task, seed) and target in one.targets


def _scores(one: Candidate, question: Question) -> dict[str, float]:
    parts, metric = one.targets if question.on_targets else {"": one.val}, question.metric
    return {name: 100 * scores[metric] for name, scores in parts.items() if scores.get(metric) is not None}


def _varied(records: Sequence[Record]) -> list[str]:
    """The settings that differ among the runs that have them, or that only some runs of one method have."""
    values: dict[str, set[str | None]] = defaultdict(set)
    for group in grouped(records, lambda record: record.results["method"]).values():
        for name in {name for record in group for name in record.settings}:
            values[name] |= {record.settings.get(name) for record in group}
    return sorted(name for name, found in values.items() if len(found) > 1)


def _rows(chosen: list[Candidate], shown: list[str], to_pick: list[str], apart: str | None) -> list[Row]:
    def picked(one: Candidate) -> list[str]:
        return [] if one.merit is None else to_pick

    def key(one: Candidate) -> tuple[Any, ...]:
        settings, results = one.record.settings, one.record.results
        left_out = [*picked(one), *(name for name in _OWN_COLUMNS if name != apart)]
        variant = tuple((name, settings[name]) for name in shown if name in settings and name not in left_out)
        return "" if "model.backbone" in picked(one) else results["backbone"], one.selection, results.protocol, variant

    def values(one: Candidate) -> str:
        return describe({name: one.record.settings[name] for name in picked(one) if name in one.record.settings})

    rows = []
    for (_, selection, protocol, variant), group in grouped(chosen, key).items():
        row = Row(group[0].record.run.method, selection=selection, protocol=protocol, variant=dict(variant))
        for task, of_task in grouped(group, lambda one: one.record.run.task).items():
            text, best = max(grouped(of_task, values).items(), key=lambda item: _merit(item[1]))
            row.chosen += best
            if text:
                row.picked[task] = text
        row.backbone = listing(_distinct(one.record.results["backbone"] for one in row.chosen))
        rows.append(row)
    return rows


def _merit(seeds: list[Candidate]) -> tuple[int, float]:
    """A value with fewer finished seeds does not compete, so one lucky seed cannot win."""
    return len(seeds), statistics.fmean(one.merit or 0 for one in seeds)


def _baselines(row: Row, rows: list[Row], name: str) -> list[Row]:
    """The rows called `name`, or failing that of its class, and those that a sweep added for them, nearest first."""
    alike = [one for one in rows if one.chosen and (one.backbone, one.selection) == (row.backbone, row.selection)]
    of_class = [one for one in alike if one.chosen[0].record.results["method"] == name]
    if of_class and all(one.method != name for one in alike):
        name = of_class[0].method
    found = [one for one in alike if one.method == name]
    found += [one for one in of_class if one.method.startswith(f"{name} (") and one.method != row.method]
    found = [one for one in found if one.protocol == "generalization"] or found
    if not found or (row.method, row.protocol) == (found[0].method, found[0].protocol):
        return []
    return sorted(found, key=lambda one: len(one.variant.items() - row.variant.items()))


def _give_baseline(row: Row, candidates: list[Row]) -> None:
    """The nearest that had the same batches. Other batches will do only if the settings asked for both kinds."""
    for other in candidates:
        if all(_makeup(ours) == _makeup(theirs) for ours, theirs in _on_same_tasks(row, other)):
            row.baseline = other
            return
    for pair in _on_same_tasks(row, candidates[0]) if candidates else ():
        for own, beside in (pair, reversed(pair)):
            unasked = _makeup(own).flags_beside(Makeup.of_settings(Makeup(), own.results.settings))
            row.unmatched |= dict(unasked.items() & _makeup(own).flags_beside(_makeup(beside)).items())
    if candidates and not row.unmatched:
        row.baseline = candidates[0]


def _on_same_tasks(row: Row, other: Row) -> list[tuple[Record, Record]]:
    theirs = other.records
    return [(record, theirs[task]) for task, record in row.records.items() if task in theirs]


def _makeup(record: Record) -> Makeup:
    return Makeup.of_settings(record.results.needs or Makeup(), record.results.settings)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
