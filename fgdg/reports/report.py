"""A report: finished runs as tables in the papers' layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fgdg.errors import FgdgError, listing, require, setting
from fgdg.formats.destinations import write_output
from fgdg.formats.settings import short_name
from fgdg.reports import card, table_formats
from fgdg.reports.comparison import METRICS, Question, Table, tabulate
from fgdg.reports.layout import as_lines
from fgdg.reports.runs import Runs, find_runs

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_FORMATS = {".md": "markdown", ".csv": "csv", ".tex": "latex", ".html": "html"}


@dataclass(frozen=True, repr=False)
class Report:
    """Tables of finished runs. It prints as Markdown, and a notebook shows it as tables."""

    tables: list[Table]
    """One for each sweep and rule of selection, and one for the single runs on each data set."""

    @property
    def frame(self) -> "pd.DataFrame":
        """A row for each row of the tables, with the columns of the CSV format. Figures are percentages."""
        import pandas as pd

        frame = pd.DataFrame([line for table in self.tables for line in as_lines(table)])
        return frame.astype({name: float for name in frame.columns if name.endswith(" mean")})

    def text(self, format: str = "markdown") -> str:
        """The tables as `markdown`, `csv` or `latex`, or as a model card in `html`."""
        require(format in _FORMATS.values(), "format", format, f"one of {listing(_FORMATS.values())}")
        return getattr(card if format == "html" else table_formats, f"as_{format}")(self.tables)

    def save(self, file: str | Path, format: str | None = None) -> Path:
        """Write the tables to a file, by default in the format that its suffix names."""
        path = Path(file).expanduser()
        format = format or _FORMATS.get(path.suffix.lower(), "markdown")
        text = self.text(format)
        # Without the byte-order mark, Excel reads a CSV file in the system's old code page.
        write_output(path, "\ufeff" * (format == "csv" and not text.isascii()) + text)
        return path

    def plot(self, name: str) -> list["Figure"]:
        """The score against the values of one setting, such as `model.lr`: a figure for each table that has it."""
        from fgdg.reports import sensitivity  # It imports matplotlib.

        name, found = short_name(name), list({id(table.runs): table.runs for table in self.tables}.values())
        _check_settings(found, [name])
        tables = [table for runs in found for table in tabulate(runs, self.tables[0].question, apart=name)]
        return [
            sensitivity.draw(one, name) for one in tables if any(name in row.variant and row.cells for row in one.rows)
        ]

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return card.as_fragment(self.tables)


def report(
    runs: Any,
    *,
    metric: str = "top1",
    scores: str = "targets",
    baseline: str = "ERM",
    pick: Sequence[str] | str | None = None,
) -> Report:
    """Make tables of finished runs, with their spread over seeds and their paired difference from ERM.

    Args:
        runs: What `fgdg.sweep` or `fgdg.fit` returned, any folder with runs below it, or a ledger's `.jsonl` file.
        metric: `top1`, `top5`, `mean_class`, `coarse`, `macro_f1` or `worst_group`.
        scores: The images that it is taken on: `targets` or `source_val`.
        baseline: The method that the others are compared with, by its name in the sweep or by its class.
        pick: Settings whose best value is chosen for each task. By default those of the sweep's grid; `[]` gives each
            value its own row.
    """
    require(metric in METRICS, "metric", metric, f"one of {listing(METRICS)}")
    require(scores in ("targets", "source_val"), "scores", scores, "targets or source_val")
    root = Path(getattr(runs, "folder", runs)).expanduser()
    found = find_runs(root)
    picked = None if pick is None else [short_name(name) for name in ([pick] if isinstance(pick, str) else pick)]
    _check_settings(found, picked or [])
    records = [record for one in found for record in one.records]
    methods = dict.fromkeys(name for record in records for name in (record.run.method, record.results["method"]))
    if baseline != "ERM" and baseline not in methods:
        raise FgdgError(
            f"no finished run is of the method {baseline}", f"set {setting('baseline')} to one of: {listing(methods)}"
        )
    untested = records and not any(record.results["targets"] for record in records)  # As after `fgdg fit PATH`.
    question = Question(metric, scores == "targets" and not untested, baseline, picked)
    tables = [table for one in found for table in tabulate(one, question)]
    rows = [row for table in tables for row in table.rows]
    if any(row.chosen for row in rows) and not any(row.cells for row in rows):
        raise FgdgError(
            f"no run under {root} has a {question.measure}",
            f"choose another {setting('metric')}, or set {setting('scores', 'source_val')} for runs with no target",
        )
    return Report(tables)


def _check_settings(found: list[Runs], names: list[str]) -> None:
    records = [record for runs in found for record in runs.records]
    if unknown := [name for name in names if not any(name in record.settings for record in records)]:
        swept = dict.fromkeys(name for record in records for name in record.run.point)
        raise FgdgError(
            f"no finished run has the setting {listing(unknown)}",
            f"the sweep's grid has: {listing(swept)}" if swept else "name a setting of training, such as model.lr",
        )
