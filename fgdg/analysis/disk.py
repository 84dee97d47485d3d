"""The classes in the Poincaré disk."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor

from fgdg.analysis.drawing import (
    MARKERS,
    PALETTE,
    Drawing,
    NothingToDraw,
    figure_style,
    legend_entry,
    rounded,
    shortened,
)
from fgdg.analysis.study import Study
from fgdg.losses.hyperbolic import HyperbolicConsistency
from fgdg.ops.poincare import exp0, pairwise_tangent_distance

_MOST_LABELS = 48
_MOST_CLASSES = 1000


@figure_style()
def poincare_disk(*studies: Study) -> Drawing:
    """Each class's mean on HSSH's ball, placed in the disk so as to keep the distances, coloured by coarse group."""
    if not all(study.model.backbone.offers.stages for study in studies):
        raise NothingToDraw("the backbone has no stages")
    figure = Figure((9 * len(studies), 6.6), layout="constrained")
    figure.suptitle("Class means of the last stage in the Poincaré disk")
    panels = zip(figure.subplots(1, len(studies), squeeze=False)[0], studies, strict=True)
    models = [_draw(axes, study) for axes, study in panels]
    groups = sorted({group for group in models[0]["groups"] if group is not None})
    if 0 < len(groups) <= 16 and len(models[0]["classes"]) <= _MOST_LABELS:
        handles = [legend_entry(shortened(group, 20), *_symbol(place)) for place, group in enumerate(groups)]
        figure.legend(handles=handles, loc="outside lower center", ncols=min(len(groups), 5 * len(studies)))
    return Drawing("poincare_disk", figure, {"models": models})


def place_in_disk(tangents: Tensor, c: float) -> Tensor:
    """Tangent vectors (N, 2) whose distances on the ball are as near as can be to those of `tangents` (N, D)."""
    with torch.inference_mode(False), torch.enable_grad():
        tangents = tangents.double().clone()
        wanted, centred = pairwise_tangent_distance(tangents, c), tangents - tangents.mean(0)
        flat = (centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T).contiguous().requires_grad_()
        optimizer = torch.optim.LBFGS([flat], max_iter=40, line_search_fn="strong_wolfe")

        def stress() -> Tensor:
            optimizer.zero_grad()
            loss = (pairwise_tangent_distance(flat, c) - wanted).square().sum() / wanted.square().sum()
            loss.backward()
            return loss

        optimizer.step(stress)
    return flat.detach()


def _symbol(place: int) -> tuple[str, str]:
    return PALETTE[place % len(PALETTE)], MARKERS[place % len(MARKERS)]


def _measured(study: Study) -> dict[str, Any]:
    rows, task = study.sample.rows, study.task
    # Other methods are drawn on the ball that HSSH uses by default.
    ball = getattr(study.model, "consistency", None)
    ball = ball if isinstance(ball, HyperbolicConsistency) else HyperbolicConsistency(0.1)
    vectors, c = ball.embed(study.sample.styles[-1].mu[..., None, None]), ball.curvature
    members = dict(list(rows.groupby("fine").indices.items())[:_MOST_CLASSES])
    means = torch.stack([vectors[own].mean(0) for own in members.values()]).double()
    distances = pairwise_tangent_distance(means, c)
    if not distances.any():
        raise NothingToDraw("no two classes have different features")
    flat = place_in_disk(means, c)
    groups = [task.levels[task.coarse_level][fine] if task.coarse_level else None for fine in members]
    pairs, same = (
        ~torch.eye(len(means), dtype=torch.bool),
        torch.from_numpy(np.array(groups)[:, None] == np.array(groups)),
    )
    within, between = distances[pairs & same], distances[~same]
    return {
        "name": study.name,
        "curvature": c,
        "distortion": rounded((pairwise_tangent_distance(flat, c) - distances).norm() / distances.norm()),
        "within_groups": rounded(within.mean()) if len(within) and len(between) else None,
        "between_groups": rounded(between.mean()) if len(within) and len(between) else None,
        "classes": [task.classes[fine] for fine in members],
        "groups": groups,
        "points": (c**0.5 * exp0(flat, c)).tolist(),
    }


def _draw(axes: Axes, study: Study) -> dict[str, Any]:
    numbers = _measured(study)
    points, groups = np.array(numbers["points"]), np.array([group or "" for group in numbers["groups"]])
    radius = min(1, 1.1 * np.linalg.norm(points, axis=1).max())
    axes.add_patch(Circle((0, 0), radius, fc="#f6f6f6", ec="grey", ls="-" if radius == 1 else ":"))
    symbols = {group: _symbol(place) for place, group in enumerate(sorted(set(groups)))}
    for group, (colour, marker) in symbols.items():
        axes.plot(*points[groups == group].T, marker, color=colour, ms=7 if len(points) < 60 else 5, mew=0, zorder=3)
    if len(points) <= _MOST_LABELS:
        labels = list(zip(numbers["classes"], points, (symbols[group][0] for group in groups), strict=True))
    else:  # A group's line leads to the class that is nearest to its middle.
        labels = []
        for group, _ in Counter(groups[groups != ""]).most_common(_MOST_LABELS):
            own = points[groups == group]
            labels.append((group, own[np.linalg.norm(own - own.mean(0), axis=1).argmin()], symbols[group][0]))
    _label_at_the_sides(axes, labels, radius)

    # The whole disk, and the part of it that is shown.
    corner = (1.75 * radius, -1.07 * radius)
    axes.add_patch(Circle(corner, 0.11 * radius, fc="white", ec="black", lw=0.8))
    axes.add_patch(Circle(corner, 0.11 * radius * radius, fc="lightgrey", ec="grey", lw=0.5))
    note = f"shown: the inner {radius:.0%} of the disk's radius"
    axes.text(1.6 * radius, corner[1], note, ha="right", va="center", size=8, color="dimgrey")
    facts = f"c = {numbers['curvature']:g}; distances are drawn with an error of {numbers['distortion']:.0%}"
    if numbers["within_groups"] is not None:
        facts += (
            f"\nmean distance {numbers['within_groups']:.3g} inside a group, {numbers['between_groups']:.3g} between"
        )
    axes.set_title(f"{study.name}: {facts}")
    axes.set(xlim=(-1.9 * radius, 1.9 * radius), ylim=(-1.2 * radius, 1.05 * radius), aspect="equal")
    axes.set_axis_off()
    return numbers


def _label_at_the_sides(axes: Axes, labels: list[tuple[str, np.ndarray, str]], radius: float) -> None:
    """Two evenly spaced columns, so that no name covers another or a point."""
    labels = sorted(labels, key=lambda label: label[1][0])
    for side, half in ((-1, labels[: len(labels) // 2]), (1, labels[len(labels) // 2 :])):
        heights = np.linspace(-0.95 * radius, 0.98 * radius, 2 * len(half) + 1)[1::2]
        for height, (name, (x, y), colour) in zip(heights, sorted(half, key=lambda label: label[1][1]), strict=True):
            axes.plot([x, side * 1.04 * radius], [y, height], color=colour, lw=0.5, alpha=0.5)
            axes.text(
                side * 1.06 * radius, height, shortened(name), ha="left" if side > 0 else "right", va="center", size=8
            )
