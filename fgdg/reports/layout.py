"""A table as plain text in the papers' layout, with its notes, and as one line of figures for each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from fgdg.errors import listing, setting
from fgdg.reports.comparison import Row, Table, describe
from fgdg.reports.intervals import Difference, Summary, summarise

RULES = {
    "source_val": ("source val", "the checkpoint is chosen on source validation"),
    "last": ("last", "the last epoch is taken, trained on every source image"),
    "oracle": ("oracle", "the choice is made on the target, so the score is not on unseen data"),
    "leave_one_domain_out": (
        "leave one domain out",
        "the settings are chosen on each source in turn, held out of training",
    ),
}
PROTOCOLS = {
    "unlabelled_targets": ("saw unlabelled targets", "the targets' images were used in training, without their labels"),
    "adapted": ("adapted", "the trained model was then fitted to the targets' images"),
}
_SPREADS = {
    "deviation": "Figures are the mean ± sample deviation over n seeds; one seed has no deviation.",
    "standard_error": "Figures are the mean ± standard error over n seeds (the population deviation over root n).",
}
BASES = {
    "seeds": "Its interval is Student's, over the seeds alone.",
    "seeds and images": "Its interval allows for other seeds and for other images of the same targets.",
    "images": "With one seed, its interval allows only for other images, and so is too narrow.",
}
_MOST_MISSING, _MOST_EMPTY_ROWS = 20, 3
_NONE = "–"


class Layout(NamedTuple):
    """A table as plain text."""

    caption: str
    header: list[str]
    labels: int
    """How many of the columns hold names."""
    blocks: list[tuple[str, list[list[str]]]]
    """Our rows, and then those of each published source under its heading."""
    notes: list[str]


def lay_out(table: Table) -> Layout:
    """The text of each cell."""
    table = _without_empty_rows(table)
    rows, baseline = table.rows, table.question.baseline
    rules = list(dict.fromkeys(row.selection for row in rows if row.selection))
    labels = {"Method": [_marked(row) for row in rows], "Backbone": [row.backbone or _NONE for row in rows]}
    if any(row.variant for row in rows):
        labels["Settings"] = [describe(row.variant) for row in rows]
    if set(rules) - {"source_val"}:
        labels["Selection"] = [RULES[row.selection][0] if row.selection else _NONE for row in rows]
    averaged, compared = len(table.columns) > 1, any(row.baseline for row in rows)
    header = [*labels, *table.columns, *["Avg"] * averaged, "n", *[f"Δ {baseline} [95% CI]"] * compared]

    ours, differences = [], [table.difference(row) for row in rows]
    for row, difference, *names in zip(rows, differences, *labels.values(), strict=True):
        cells = [row.cells.get(column, {}) for column in table.columns] + [row.average] * averaged
        n = max(map(len, cells), default=0)
        figures = [_cell(summarise(cell, table.spread), n) for cell in cells]
        ours.append([*names, *figures, str(n), *[gain_of(difference, n)] * compared])
    blocks: dict[str, list[list[str]]] = {"": ours}
    for printed in table.published:
        texts = [printed["scores"].get(column) for column in table.columns] + [printed["average"]] * averaged
        line = [f"{printed['method']} (published)", *[""] * (len(labels) - 1), *(text or _NONE for text in texts)]
        blocks.setdefault(f"Published in {printed['source']}", []).append(line + [""] * (len(header) - len(line)))

    caption = f"{table.runs.title}: " * bool(table.runs.title) + table.question.measure
    if table.runs.plan and table.runs.plan.select_by != ["source_val"]:
        caption += f", selected by {RULES[table.rule][0]}"
    return Layout(caption, header, len(labels), list(blocks.items()), _notes(table, rules, differences))


def _without_empty_rows(table: Table) -> Table:
    """A sweep of many methods is often run for a few. The others then share one note."""
    begun = {record.run.method for record in table.runs.records}
    empty = [row.method for row in table.rows if row.method not in begun]
    if not begun or len(empty) <= _MOST_EMPTY_ROWS:
        return table
    missing = [run for run in table.runs.missing if run.method in begun]
    runs = replace(table.runs, missing=missing, notes=[f"Not run: {listing(empty, 40)}.", *table.runs.notes])
    return replace(table, runs=runs, rows=[row for row in table.rows if row.method in begun])


def as_lines(table: Table) -> list[dict[str, Any]]:
    """A dict for each row, with each figure under a key of its own."""
    lines, shared = [], {"table": table.runs.title, "measure": table.question.measure}
    marked = any(row.protocol in PROTOCOLS for row in table.rows)
    for row in table.rows:
        line: dict[str, Any] = shared | {"method": row.method, "backbone": row.backbone}
        line |= {"settings": describe(row.variant), "selection": row.selection} | (
            {"protocol": row.protocol} if marked else {}
        )
        line |= {"origin": "measured", "baseline": name_of(row.baseline)}
        for column in table.columns:
            line |= _figures(table, row, column)
        line |= _figures(table, row, None)
        missing = [run.name for run in table.runs.missing if run.method == row.method]
        lines.append(
            line | {"picked": "; ".join(filter(None, [_picked(row), _drawn(row)])), "missing": "; ".join(missing)}
        )
    for printed in table.published:
        figures = {column: printed["scores"].get(column) for column in table.columns} | {"Avg": printed["average"]}
        line = shared | {"method": printed["method"], "origin": f"published: {printed['source']}"}
        lines.append(line | {f"{column} mean": figure for column, figure in figures.items()})
    return lines


def _figures(table: Table, row: Row, column: str | None) -> dict[str, Any]:
    mean, spread, n = summarise(row.cells.get(column, {}) if column else row.average, table.spread) or (None, None, 0)
    gain, pairs, interval, basis = table.difference(row, column) or (None, 0, None, "")
    low, high = interval or (None, None)
    figures: dict[str, Any] = {"mean": mean, "sd" if table.spread == "deviation" else "se": spread, "n": n}
    figures |= {"diff": gain, "diff low": low, "diff high": high, "diff n": pairs}
    figures = {name: None if value is None else round(value, 4) for name, value in figures.items()}
    if "images" in basis:
        figures["diff over"] = basis
    return {f"{column or 'Avg'} {name}": value for name, value in figures.items()}


def _notes(table: Table, rules: list[str], differences: list[Difference | None]) -> list[str]:
    rows, baseline = table.rows, table.question.baseline
    notes = [_SPREADS[table.spread], *(f"Selection ({RULES[rule][0]}): {RULES[rule][1]}." for rule in rules)]
    for protocol, (mark, meaning) in PROTOCOLS.items():
        if any(row.protocol == protocol for row in rows):
            notes.append(f'Rows marked "{mark}" are not domain generalization: {meaning}.')
    if compared := [row for row in rows if row.baseline]:
        what = "difference in Avg" if len(table.columns) > 1 else "difference"
        notes.append(f"Δ is the {what} from {baseline} on the same backbone, paired by seed.")
        if any(row.baseline and row.average and row.baseline.average.keys() - row.average.keys() for row in rows):
            notes[-1] += f" A row that lacks some of the seeds is compared with {baseline} on those that it has."
        for basis, sentence in BASES.items():
            named = [name_of(row) for row, one in zip(rows, differences, strict=True) if one and one.basis == basis]
            everyone = len(named) == sum(bool(one and one.basis) for one in differences)
            notes[-1] += "" if not named else f" {sentence}" if everyone else f" For {', '.join(named)}: {sentence}"
        notes += [
            f"{name_of(row)} is compared with {name_of(row.baseline)}."
            for row in compared
            if row.baseline and name_of(row.baseline) != baseline
        ]
    notes += [note for row in rows for note in _beside_the_method(row, baseline)]
    if len(draws := {record.run.draw for record in table.runs.records} - {None}) > 1:
        notes.append(f"Within each seed, the best of up to {len(draws)} draws of the random search is taken.")
    by = "source validation" if table.rule == "source_val" else RULES[table.rule][0]
    notes += [f"Picked by {by} for {name_of(row)}: {_picked(row)}." for row in rows if row.picked]
    if untested := sum(not record.results["targets"] for record in table.runs.records):
        notes.append(
            f"Runs with no target: {untested}. {setting('scores', 'source_val')} shows their validation scores."
        )
    return notes + _missing(table) + table.runs.notes


def _beside_the_method(row: Row, baseline: str) -> Iterator[str]:
    """What else than the method its Δ would measure."""
    if row.unmatched:
        yield f"{name_of(row)} has no Δ, since {baseline} had other batches. Run both with {describe(row.unmatched)}."
    if differences := row.differences():
        yield f"{name_of(row)} also differs from {name_of(row.baseline)} in {listing(differences, 8)}."
    if row.baseline and any(record.results.needs is None for record in row.records.values()):
        yield f"The runs of {name_of(row)} do not record their batches, which may have differed from {baseline}'s."


def _missing(table: Table) -> list[str]:
    missing: dict[str, list[str]] = {}
    for run in table.runs.missing:
        if table.rule == "leave_one_domain_out" or not run.validates:
            missing.setdefault(run.name.removesuffix(f", seed {run.seed}"), []).append(str(run.seed))
    notes = [f"Missing: {name}, seed{'s' * (len(seeds) > 1)} {', '.join(seeds)}." for name, seeds in missing.items()]
    if len(notes) > _MOST_MISSING:
        return [f"Missing: {sum(map(len, missing.values()))} runs. The table as CSV names them."]
    return notes


def _cell(summary: Summary | None, n: int) -> str:
    if summary is None:
        return _NONE
    spread = "" if summary.spread is None else f" ± {summary.spread:.2f}"
    return f"{summary.mean:.2f}{spread}" + f" (n={summary.n})" * (summary.n != n)


def gain_of(difference: Difference | None, n: int) -> str:
    """A difference and its interval, with its number of seeds if that is not `n`."""
    if difference is None:
        return _NONE
    bounds = " [{:+z.2f}, {:+z.2f}]".format(*difference.interval) if difference.interval else ""
    return f"{difference.mean:+z.2f}{bounds}".replace("-", "−") + f" (n={difference.n})" * (difference.n != n)


def _marked(row: Row) -> str:
    return f"{row.method} ({PROTOCOLS[row.protocol][0]})" if row.protocol in PROTOCOLS else row.method


def name_of(row: Row | None) -> str:
    """What notes call a row."""
    return "" if row is None else _marked(row) + f" ({describe(row.variant)})" * bool(row.variant)


def _picked(row: Row) -> str:
    return "; ".join(f"{values} on {task}" for task, values in row.picked.items())


def _drawn(row: Row) -> str:
    """The draw and the step that were chosen in each seed."""
    texts = []
    for one in row.chosen:
        run = one.record.run
        if parts := [
            f"{name} {value}" for name, value in (("draw", run.draw), ("step", one.step)) if value is not None
        ]:
            texts.append(f"{', '.join(parts)} on {run.task}, seed {run.seed}")
    return "; ".join(texts)
