"""Which classes are taken for which."""

from itertools import zip_longest
from statistics import median_low
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from fgdg.analysis.drawing import VERMILION, Drawing, NothingToDraw, Tile, figure_style, image_grid, shortened, wrapped
from fgdg.analysis.study import Study
from fgdg.evaluation.intervals import with_interval

_MOST_TICKS = 45
_MOST_CELLS = 400
"""Along a side. The picture has no room for more, so neighbouring classes then share a cell."""
_PAIRS, _EXAMPLES = 6, 4


@figure_style()
def confusion_matrix(*studies: Study) -> Drawing:
    """The confusion matrix with each coarse group's classes together, and the share of errors inside a group."""
    figure = Figure((7.6 * len(studies) + 0.9, 8), layout="constrained")
    boxes = "; a box is a coarse group" if studies[0].task.coarse_level else ""
    figure.suptitle(f"Confusions on {studies[0].scored_on}{boxes}")
    panels = figure.subplots(1, len(studies), squeeze=False)[0]
    models = [_draw(axes, study) for axes, study in zip(panels, studies, strict=True)]
    label, ticks = "share of the true class's images", (0, 0.05, 0.2, 0.5, 1)
    figure.colorbar(panels[-1].images[0], shrink=0.5, label=label, ticks=ticks, format=PercentFormatter(1, 0))
    return Drawing("confusion_matrix", figure, {"images": studies[0].scored_on, "models": models})


@figure_style()
def confused_pairs(*studies: Study) -> Drawing:
    """The commonest mistakes, between a source image of the true class and one of the predicted class."""
    commonest = [_commonest_mistakes(study) for study in studies]
    if not any(commonest):
        raise NothingToDraw("there is no mistake to show")
    # As many columns as most rows can fill.
    examples = min(_EXAMPLES, median_low(pair["n"] for pairs in commonest for pair in pairs))
    blocks = [
        [_tiles(study, pair, examples) for pair in pairs] for study, pairs in zip(studies, commonest, strict=True)
    ]
    blank: list[Any] = [None] * (examples + 2)
    lines = zip_longest(*blocks, fillvalue=blank)
    rows = [(f"pair {place}", [tile for tiles in line for tile in tiles]) for place, line in enumerate(lines, 1)]
    headings = []
    for study in studies:
        headings += ["true class", f"{shortened(study.name, 12)}'s mistakes", *[""] * (examples - 1), "predicted class"]
    title = f"The most confused pairs on {studies[0].scored_on}, between source images of both classes"
    models = [{"name": study.name, "pairs": pairs} for study, pairs in zip(studies, commonest, strict=True)]
    return Drawing(
        "confused_pairs", image_grid(title, rows, headings), {"images": studies[0].scored_on, "models": models}
    )


def _measured(study: Study) -> dict[str, Any]:
    task, true, predicted = study.task, study.scored["fine"].to_numpy(), study.scored["predicted"].to_numpy()
    count, wrong = len(task.classes), true != predicted
    names = task.levels[task.coarse_level] if task.coarse_level else None
    # By the coarse group, and inside it by each finer level.
    levels = list(task.levels.values())[: list(task.levels).index(task.coarse_level) + 1] if task.coarse_level else []
    order = sorted(range(count), key=lambda fine: [level[fine] for level in reversed(levels)])
    places = np.argsort(order)
    cells, counts = np.unique(places[true] * count + places[predicted], return_counts=True)
    inside = chance = None
    if names and wrong.any():
        _, group, sizes = np.unique(names, return_inverse=True, return_counts=True)
        inside = float((group[true] == group[predicted])[wrong].mean())
        chance = float((sizes[group[true[wrong]]] - 1).mean() / (count - 1))
    return {
        "name": study.name,
        "n": len(true),
        "top1": study.top1,
        "errors_inside_group": inside,
        "errors_inside_group_by_chance": chance,
        "classes": [task.classes[fine] for fine in order],
        "groups": names and [names[fine] for fine in order],
        "cells": np.stack([*np.divmod(cells, count), counts], 1).tolist(),
    }


def _draw(axes: Axes, study: Study) -> dict[str, Any]:
    numbers = _measured(study)
    count, (rows, columns, values) = len(numbers["classes"]), np.array(numbers["cells"]).T
    side = min(count, _MOST_CELLS)
    counts = np.zeros((side, side), np.float32)
    np.add.at(counts, (rows * side // count, columns * side // count), values)
    # On a linear scale, a rare mistake would be as white as none.
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    extent = -0.5, count - 0.5, count - 0.5, -0.5
    axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none", extent=extent)
    if count <= _MOST_TICKS:
        size = min(10, 620 / count / max(2.5, len(str(values.max()))))
        for row, column, value in numbers["cells"]:
            ink = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, str(value), ha="center", va="center", size=size, color=ink, in_layout=False)
    groups, starts, sizes = np.unique(numbers["groups"] or [], return_index=True, return_counts=True)
    boxes = [Rectangle((start - 0.5, start - 0.5), size, size) for start, size in zip(starts, sizes, strict=True)]
    axes.add_collection(PatchCollection(boxes, facecolor="none", edgecolor=VERMILION, linewidth=0.9), autolim=False)
    ticks = dict(enumerate(numbers["classes"]))
    totals = np.bincount(rows, values, count).astype(int)
    if count > _MOST_TICKS:  # As many names of groups as there is room for, the largest first.
        wanted = [(starts[place] + (sizes[place] - 1) / 2, groups[place]) for place in np.argsort(-sizes)]
        wanted, ticks = wanted or list(ticks.items()), {}
        for position, name in wanted:
            if all(abs(position - taken) >= count / _MOST_TICKS for taken in ticks):
                ticks[position] = name
    labels = [shortened(name, 28) for name in ticks.values()]
    axes.set_xticks(list(ticks), labels, rotation=90, size=7.5)
    if count <= _MOST_TICKS:
        labels = [f"{label} ({total})" for label, total in zip(labels, totals, strict=True)]
    axes.set_yticks(list(ticks), labels, size=7.5)
    title = f"{study.name}: {with_interval(numbers['top1'], numbers['n'])} of {numbers['n']} are right"
    if numbers["errors_inside_group"] is not None:
        inside, chance = numbers["errors_inside_group"], numbers["errors_inside_group_by_chance"]
        title += f"\n{inside:.0%} of the errors stay inside a group ({chance:.0%} would by chance)"
    axes.set(title=title, xlabel="predicted class", ylabel="true class" + " (images)" * (count <= _MOST_TICKS))
    return numbers


def _commonest_mistakes(study: Study) -> list[dict[str, Any]]:
    scored, classes = study.scored, study.task.classes
    wrong = scored[scored["fine"] != scored["predicted"]]
    pairs, mistaken = [], set(wrong["file"])
    for (true, predicted), count in wrong.groupby(["fine", "predicted"]).size().nlargest(_PAIRS).items():
        files = wrong["file"][(wrong["fine"] == true) & (wrong["predicted"] == predicted)].tolist()
        # An image that the model gets wrong is no example of its class, and may be in this very row.
        others = ([file for file in study.source_files(fine) if file not in mistaken] for fine in (true, predicted))
        names = {"label": classes[true], "predicted": classes[predicted]}
        total, references = int((scored["fine"] == true).sum()), [own[0] if own else None for own in others]
        pairs.append(names | {"n": count, "of": total, "files": files, "references": references})
    return pairs


def _tiles(study: Study, pair: dict[str, Any], examples: int) -> list[Tile | None]:
    def reference(file: str | None, name: str) -> Tile:
        if file is not None and len(images := study.images([file])):
            return Tile(images[0], wrapped(name))
        return Tile(torch.full((3, 1, 1), 0.93), f"{wrapped(name)}\n(no other source image)")

    caption = f"{pair['n']} of {pair['of']} images"
    images = study.images(pair["files"][:examples])
    tiles = [Tile(image, "" if place else caption, VERMILION) for place, image in enumerate(images)]
    true, predicted = map(reference, pair["references"], (pair["label"], pair["predicted"]))
    return [true, *tiles, *[None] * (examples - len(tiles)), predicted]
