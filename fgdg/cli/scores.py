"""The table of scores that ends `fit`, `validate` and `test`."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fgdg.evaluation.intervals import accuracy_interval, sample_size
from fgdg.formats.results import Results

_COLUMNS = {"top1": "top-1", "top5": "top-5", "mean_class": "per class", "coarse": "coarse"}
_IF_CHOSEN_BY = {"macro_f1": "macro F1", "worst_group": "worst group"}
_RULES = {
    "source_val": "chosen on source validation",
    "last": "the last, trained on every source image",
    "oracle": "chosen on the target (oracle)",
}
_ADAPTED = {
    "adapted": "adapted to a site after training, so its score there is not one on unseen data",
    "unlabelled_targets": "trained with the targets' unlabelled images, so their scores are not on unseen data",
}


def print_table(results: dict[str, Any]) -> None:
    """Print the scores as percentages."""
    table = Table("images of", box=box.SIMPLE_HEAD)
    chosen_by = Results(results).selection_metric
    columns = {chosen_by: _IF_CHOSEN_BY[chosen_by], "coarse": "coarse"} if chosen_by in _IF_CHOSEN_BY else _COLUMNS
    for heading in ("n", *columns.values()):
        table.add_column(heading, justify="right")
    folds = results["val"].get("held_out_by", "split") != "split"
    apart = results["val"]["domains"].keys().isdisjoint(results["sources"])
    validation = "cross-validation" if folds else "validation" if apart else "source validation"
    rows = [(validation, results["val"])] if results["val"]["n"] else []
    rows += [(f"{name} (source test)", scores) for name, scores in results["source_test"].items()]
    rows += [(f"{name} (target)", scores) for name, scores in results["targets"].items()]
    for name, scores in rows:
        cells = ("-" if scores[metric] is None else f"{100 * scores[metric]:.1f}" for metric in columns)
        table.add_row(Text(name), str(scores["n"]), *cells)
        table.add_row("  95% interval", "", *(_interval(scores, metric) for metric in columns), style="dim")
    console = Console(markup=False, highlight=False, emoji=False)
    solved = results["method"] == "LinearProbe" and results["selection"] != "oracle"
    chosen = "" if solved else f", epoch {results['epoch']}: {_RULES[results['selection']]}"
    console.print(f"\n{results['method']} on {results['backbone']}{chosen}", soft_wrap=True)
    if (protocol := Results(results).protocol) != "generalization":
        console.print(_ADAPTED[protocol], soft_wrap=True)
    if rows:
        console.print(table)
    for reason, counts in results["skipped"].items():
        for domain, count in counts.items():
            console.print(f"left out: {count} images of {domain} ({reason.replace('_', ' ')})", soft_wrap=True)


def _interval(scores: dict[str, Any], metric: str) -> str:
    n = scores.get("mean_class_n") if metric == "mean_class" else sample_size(scores)
    if metric not in _COLUMNS or scores[metric] is None or n is None:
        return ""
    return "-".join(f"{100 * bound:.1f}" for bound in accuracy_interval(scores[metric], n))
