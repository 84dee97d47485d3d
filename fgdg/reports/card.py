"""A report as HTML: a model card for one run or for many, and bare tables for a notebook."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.resources import files
from statistics import fmean
from typing import Any

from fgdg.errors import listing
from fgdg.evaluation.intervals import accuracy_interval, sample_size
from fgdg.formats.ledger import without_paths
from fgdg.formats.pages import render
from fgdg.formats.results import Results
from fgdg.reports.comparison import METRICS, Table
from fgdg.reports.layout import PROTOCOLS, RULES, lay_out, name_of

_MOST_CLASSES = 40


def as_fragment(tables: Sequence[Table]) -> str:
    """The tables and their notes, with no style of their own."""
    return render(_template("tables.html"), layouts=[lay_out(table) for table in tables])


def as_html(tables: Sequence[Table]) -> str:
    """A page that holds all it shows. It names no folder of the machine, since it is made to be sent on."""
    found = list({id(table.runs): table.runs for table in tables}.values())
    everything = [record.results for runs in found for record in runs.records if not record.run.validates]
    alone = everything[0] if len(everything) == 1 and not found[0].plan else None
    first, *others = [without_paths(results.settings) for results in everything] or [{}]
    return render(
        _template("card.html"),
        title=f"{alone['method']} on {alone['backbone']}"
        if alone
        else _distinct(runs.title or "runs" for runs in found),
        summary=_about_run(alone) if alone else [line for table in tables for line in _about_table(table)],
        cautions=_cautions(tables, everything),
        run=alone and _run(alone),
        tables=as_fragment(tables),
        training=_training(everything),
        settings={name: value for name, value in first.items() if all(one.get(name) == value for one in others)},
    )


def _about_run(results: Results) -> list[str]:
    classes = f" {len(results['classes'])} classes" if "classes" in results.content else " its classes"
    lines = [f"This model tells{classes} apart. It was trained on {listing(results['sources'])}."]
    if results["val"]["n"]:
        lines[0] += f" On its validation images, it is right {results['val']['top1']:.1%} of the time."
    if not (targets := results["targets"]):
        return [*lines, "It was not tested on another domain, so nothing here says how well it carries over to one."]
    scores = listing(f"{one['top1']:.1%} on the target {name}" for name, one in targets.items())
    return [*lines, f"Its accuracy is {scores}."]


def _about_table(table: Table) -> list[str]:
    means = [(fmean(row.average.values()), row) for row in table.rows if row.average]
    caption = lay_out(table).caption
    if not means:
        return [f"{caption}. No method has finished every task yet."]
    mean, best = max(means, key=lambda pair: pair[0])
    line = f"{caption}. The highest average is {mean:.1f}, by {name_of(best)}."
    differences = [(name_of(row), table.difference(row)) for row in table.rows]
    # An interval from one seed leaves out too much to call a difference.
    intervals = {name: one.interval for name, one in differences if one and one.interval and one.n > 1}
    above = [name for name, (low, _) in intervals.items() if low > 0]
    below = [name for name, (_, high) in intervals.items() if high < 0]
    for names, side in ((above, "Above"), (below, "Below")):
        line += f" {side} {table.question.baseline} over the whole 95% interval: {listing(names)}." * bool(names)
    if intervals and not above + below:
        line += f" No method differs clearly from {table.question.baseline}: every 95% interval includes 0."
    return [line]


def _cautions(tables: Sequence[Table], everything: list[Results]) -> list[str]:
    protocols = {results.protocol for results in everything}
    lines = [
        f'Scores marked "{mark}" are not domain generalization: {meaning}.'
        for protocol, (mark, meaning) in PROTOCOLS.items()
        if protocol in protocols
    ]
    if any(row.selection == "oracle" for table in tables for row in table.rows):
        lines.append(f"With oracle selection, {RULES['oracle'][1]}.")
    if missing := sum({id(table.runs): len(table.runs.missing) for table in tables}.values()):
        lines.append(f"The sweep is unfinished: {missing} run{'s are' if missing > 1 else ' is'} missing.")
    return lines


def _run(results: Results) -> dict[str, Any]:
    mark = f", {PROTOCOLS[results.protocol][0]}" if results.protocol in PROTOCOLS else ""
    parts = {f"{name} (target{mark})": scores for name, scores in results["targets"].items()}
    parts |= {f"{name} (source test)": scores for name, scores in results.content.get("source_test", {}).items()}
    parts |= {"source validation": results["val"]} if results["val"]["n"] else {}
    metrics = [name for name in list(METRICS)[1:] if any(scores.get(name) is not None for scores in parts.values())]
    lines = []
    for name, scores in parts.items():
        low, high = accuracy_interval(scores["top1"], sample_size(scores))
        lines.append(scores | {"name": name, "low": low, "high": high, "others": [scores.get(key) for key in metrics]})
    classes = _by_class(results)
    pictures = sorted(results.folder.glob("figures/*.png")) if results.folder else []
    return {
        "scores": lines,
        "metrics": [_capitalised(METRICS[name].removesuffix(" accuracy")) for name in metrics],
        "classes": classes[:_MOST_CLASSES],
        "more_classes": max(0, len(classes) - _MOST_CLASSES),
        "figures": {path.stem.replace("_", " "): path.read_bytes() for path in pictures},
    }


def _by_class(results: Results) -> list[dict[str, Any]]:
    if not (rows := results.predictions):
        return []
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    for domain, label, predicted in zip(rows.domain, rows.label, rows.predicted, strict=True):
        if domain in results["targets"] or not results["targets"]:
            answers[label][predicted] += 1
    lines = []
    for name, counts in answers.items():
        mistake = next((f"{other} ({count})" for other, count in counts.most_common(2) if other != name), "")
        lines.append({"name": name, "n": counts.total(), "right": counts[name] / counts.total(), "mistake": mistake})
    return sorted(lines, key=lambda line: (line["right"], line["name"]))


def _training(everything: list[Results]) -> dict[str, str]:
    contents = [results.content for results in everything]
    skipped = [
        f"{count} images of {domain} ({reason.replace('_', ' ')})"
        for one in contents
        for reason, counts in one.get("skipped", {}).items()
        for domain, count in counts.items()
    ]
    facts = {
        "Method": _distinct(one["method"] for one in contents),
        "Backbone": _distinct(one["backbone"] for one in contents),
        "Sources": _distinct(" + ".join(one["sources"]) for one in contents),
        "Classes": _distinct((name for one in contents for name in one.get("classes", [])), _MOST_CLASSES),
        "Left out": _distinct(skipped),
        "Selection": _distinct(RULES[one["selection"]][1] for one in contents),
        "Seed": _distinct(one["seed"] for one in contents),
        "Hardware": _distinct(one["hardware"] for one in contents if one.get("hardware")),
        "Software": _distinct(
            f"{name} {number}" for one in contents for name, number in one.get("versions", {}).items()
        ),
        "Commit": _distinct(one["commit"] for one in contents if one.get("commit")),
    }
    return {name: text for name, text in facts.items() if text}


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _distinct(values: Iterable[object], most: int = 20) -> str:
    return listing(dict.fromkeys(values), most)


def _template(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
