"""Which classes are taken for which."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from fgdg.analysis.plates import VERMILION, NothingToDraw, Plate, Tile, look, mosaic, shortened, wrapped
from fgdg.analysis.study import Study

_MOST_TICKS = 45
_PAIRS, _EXAMPLES = 6, 4


@look()
def confusion_matrix(*studies: Study) -> Plate:
    """The confusion matrix with each coarse group's classes together, and the share of errors inside a group."""
    figure = Figure((7.6 * len(studies) + 0.9, 8), layout="constrained")
    boxes = "; a box is a coarse group" if studies[0].task.coarse_level else ""
    figure.suptitle(f"Confusions on {studies[0].scored_on}{boxes}")
    panels = figure.subplots(1, len(studies), squeeze=False)[0]
    models = [_draw(axes, study) for axes, study in zip(panels, studies, strict=True)]
    label, ticks = "share of the true class's images", (0, 0.05, 0.2, 0.5, 1)
    figure.colorbar(panels[-1].images[0], shrink=0.5, label=label, ticks=ticks, format=PercentFormatter(1, 0))
    return Plate("confusion_matrix", figure, {"images": studies[0].scored_on, "models": models})


@look()
def confused_pairs(*studies: Study) -> Plate:
    """The commonest mistakes, between a source image of the true class and one of the predicted class."""
    blocks = [_pairs(study) for study in studies]
    if not any(pairs for pairs, _ in blocks):
        raise NothingToDraw("there is no mistake to show")
    rows = []
    blanks: list[Any] = [[None] * (_EXAMPLES + 2)] * _PAIRS
    for place in range(max(len(pairs) for pairs, _ in blocks)):
        rows.append((f"pair {place + 1}", [tile for _, tiles in blocks for tile in (tiles + blanks)[place]]))
    headings = [
        heading
        for study in studies
        for heading in (
            "true class",
            f"{shortened(study.name, 16)}'s mistakes",
            *[""] * (_EXAMPLES - 1),
            "predicted class",
        )
    ]
    title = f"The most confused pairs on {studies[0].scored_on}, between source images of both classes"
    models = [{"name": study.name, "pairs": pairs} for study, (pairs, _) in zip(studies, blocks, strict=True)]
    return Plate("confused_pairs", mosaic(title, rows, headings), {"images": studies[0].scored_on, "models": models})


def _measured(study: Study) -> dict[str, Any]:
    task, true, predicted = study.task, study.scored["fine"].to_numpy(), study.scored["predicted"].to_numpy()
    count, wrong = len(task.classes), true != predicted
    names = task.levels[task.coarse_level] if task.coarse_level else None
    # By the coarse group, and inside it by each finer level.
    levels = list(task.levels.values())[: list(task.levels).index(task.coarse_level) + 1] if task.coarse_level else []
    order = sorted(range(count), key=lambda fine: [level[fine] for level in reversed(levels)])
    counts = np.bincount(true * count + predicted, minlength=count**2).reshape(count, count)[np.ix_(order, order)]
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
        "cells": [[row, column, int(counts[row, column])] for row, column in np.argwhere(counts).tolist()],
    }


def _draw(axes: Axes, study: Study) -> dict[str, Any]:
    numbers = _measured(study)
    count, (rows, columns, values) = len(numbers["classes"]), np.array(numbers["cells"]).T
    counts = np.zeros((count, count), np.float32)
    counts[rows, columns] = values
    # On a linear scale, a rare mistake would be as white as none.
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="none")
    groups, starts, sizes = np.unique(numbers["groups"] or [], return_index=True, return_counts=True)
    for start, size in zip(starts, sizes, strict=True):
        axes.add_patch(Rectangle((start - 0.5, start - 0.5), size, size, fill=False, ec=VERMILION, lw=0.9))
    ticks = dict(enumerate(numbers["classes"]))
    if count > _MOST_TICKS:  # As many names of groups as there is room for, the largest first.
        wanted = [(starts[place] + (sizes[place] - 1) / 2, groups[place]) for place in np.argsort(-sizes)]
        wanted, ticks = wanted or list(ticks.items()), {}
        for position, name in wanted:
            if all(abs(position - taken) >= count / _MOST_TICKS for taken in ticks):
                ticks[position] = name
    labels = [shortened(name, 28) for name in ticks.values()]
    axes.set_xticks(list(ticks), labels, rotation=90, size=7.5)
    axes.set_yticks(list(ticks), labels, size=7.5)
    title = f"{study.name}: {numbers['top1']:.1%} of {numbers['n']} are right"
    if numbers["errors_inside_group"] is not None:
        inside, chance = numbers["errors_inside_group"], numbers["errors_inside_group_by_chance"]
        title += f"\n{inside:.0%} of the errors stay inside a group ({chance:.0%} would by chance)"
    axes.set(title=title, xlabel="predicted class", ylabel="true class")
    return numbers


def _pairs(study: Study) -> tuple[list[dict[str, Any]], list[list[Tile | None]]]:
    scored, classes, sample = study.scored, study.task.classes, study.sample.rows
    mistakes = scored[scored["fine"] != scored["predicted"]].groupby(["fine", "predicted"])["file"]
    typical = sample[~sample["target"]].groupby("fine")["file"].first()

    def example(fine: int) -> Tile:
        images = study.images([typical[fine]]) if fine in typical else study.images(scored["file"][:1]).fill_(0.93)
        return Tile(images[0], wrapped(classes[fine]))

    pairs, rows = [], []
    for (true, predicted), count in mistakes.size().nlargest(_PAIRS).items():
        files, total = mistakes.get_group((true, predicted)).tolist(), int((scored["fine"] == true).sum())
        pairs.append({"label": classes[true], "predicted": classes[predicted], "n": count, "of": total, "files": files})
        tiles = [Tile(image) for image in study.images(files[:_EXAMPLES])]
        tiles[0] = Tile(tiles[0].image, f"{count} of {total} images", VERMILION)
        rows.append([example(true), *tiles, *[None] * (_EXAMPLES - len(tiles)), example(predicted)])
    return pairs, rows
