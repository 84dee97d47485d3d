"""A score against the values of one flag, as in FACT-DML's Fig. 5."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fgdg.formats.destinations import new_output
from fgdg.reports.comparison import Row, Table, describe
from fgdg.reports.intervals import Scores, summarise
from fgdg.reports.layout import PROTOCOLS

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's.
_MARKERS = "os^Dv"
_DASHED = {"linestyle": "--", "alpha": 0.6, "fillstyle": "none"}


def draw(table: Table, flag: str) -> Figure:
    """A panel for each column and a line for each method. Values are evenly spaced, since grids often hold 0."""
    lines: dict[str, dict[str, Row]] = {}
    rows = [row for row in table.rows if flag in row.variant]
    for row in rows:
        others = {name: value for name, value in row.variant.items() if name != flag}
        several = flag != "model.backbone" and len({row.backbone for row in rows}) > 1
        details = [row.backbone * several, describe(others), row.selection * (row.selection != "source_val")]
        details.append(PROTOCOLS[row.protocol][0] if row.protocol in PROTOCOLS else "")
        lines.setdefault(", ".join(filter(None, [row.method, *details])), {})[row.variant[flag]] = row
    values = _in_order(list(dict.fromkeys(row.variant[flag] for row in rows)))

    across = min(3, len(table.columns))
    down = math.ceil(len(table.columns) / across)
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(max(6, 4 * across), 3 * down + 1), layout="constrained")
        handles = {}
        for place, column in enumerate(table.columns):
            axes = figure.add_subplot(
                down, across, place + 1, title=column, xlabel=flag, xlim=(-0.4, len(values) - 0.6)
            )
            for number, (name, line) in enumerate(lines.items()):
                style = {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}
                points = [line.get(value, Row("")) for value in values]
                handles[name] = _line(axes, [row.cells.get(column, {}) for row in points], style)
                if table.question.on_targets and any(row.validation for row in points):
                    dashed = [row.validation.get(column, {}) for row in points]
                    handles[f"{name} (source validation)"] = _line(axes, dashed, style | _DASHED)
            if not any(row.cells.get(column) for row in rows):
                axes.set(yticks=[], title=f"{column}: no finished run")
            axes.set_xticks(range(len(values)), values, rotation=30 * (sum(map(len, values)) > 36))
            axes.set_ylabel("accuracy (%)")
            axes.grid(axis="y", alpha=0.3)
        figure.suptitle(f"{table.question.measure}\nmean ± sample deviation over seeds", fontsize="medium")
        figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=2, frameon=False)
    return figure


def save(figure: Figure, stem: Path) -> list[Path]:
    """Write a PNG and a PDF."""
    paths = [stem.with_name(f"{stem.name}.{kind}") for kind in ("png", "pdf")]
    for path in paths:
        with new_output(path) as partial:
            figure.savefig(partial, format=path.suffix[1:], dpi=150)
    return paths


def _line(axes: Axes, scores: Sequence[Scores], style: dict) -> Line2D:
    points = [(place, summary) for place, one in enumerate(scores) if (summary := summarise(one))]
    errors = [math.nan if summary.spread is None else summary.spread for _, summary in points]
    means = [summary.mean for _, summary in points]
    return axes.errorbar([place for place, _ in points], means, errors, capsize=3, **style).lines[0]


def _in_order(values: list[str]) -> list[str]:
    try:
        return sorted(values, key=float)
    except ValueError:
        return values
