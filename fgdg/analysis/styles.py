"""The style space (HSSH Fig. 1)."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from fgdg.analysis.drawing import BLUE, ORANGE, Drawing, NothingToDraw, figure_style, legend_entry, rounded
from fgdg.analysis.study import BATCH, Study
from fgdg.methods import HSSH
from fgdg.model.passes import evaluating
from fgdg.ops import style
from fgdg.ops.style import Style

_POINTS = 600
_RESTYLED = 4 * BATCH
_REACHED = 0.95
_FEWEST = 8
"""With fewer images on either side, coverage would say nothing."""
_KINDS = {"hallucinated": (ORANGE, "^"), "source": (BLUE, "o"), "target": ("black", "x")}


@figure_style()
def style_space(*studies: Study) -> Drawing:
    """For each stage, the (μ, σ) points of source, hallucinated and target images, with their slope lines.

    Above each panel is the `coverage` of the target, by the source's styles and by the hallucinated ones.
    """
    if not (count := max(len(study.model.backbone.widths) for study in studies)):
        raise NothingToDraw("the backbone has no stages")
    figure = Figure((2.7 * count, 2.8 * len(studies) + 0.8), layout="constrained")
    figure.suptitle("Style space: a point is one channel of one image")
    models: list[dict[str, Any]] = []
    for study, row in zip(studies, figure.subplots(len(studies), count, squeeze=False), strict=True):
        stages = _measured(study)
        models.append({"name": study.name, "stages": stages})
        for axes, stage in zip(row, stages, strict=False):
            _draw(axes, stage)
            axes.set_title(_title(study.name, stage))
        row[0].set_ylabel("deviation σ")
        for axes in row[len(stages) :]:
            axes.remove()
    shown = {kind for model in models for stage in model["stages"] for kind in stage}
    handles = [legend_entry(kind, *_KINDS[kind]) for kind in ("source", "hallucinated", "target") if kind in shown]
    handles.append(Line2D([], [], color="grey", label="pooled slope"))
    if any("widened" in stage.get("hallucinated", ()) for model in models for stage in model["stages"]):
        handles.append(Line2D([], [], color=ORANGE, linestyle="--", label="ends of the widened range of slopes"))
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))
    return Drawing("style_space", figure, {"models": models})


def hallucinated(model: HSSH, images: Tensor, generator: torch.Generator) -> dict[int, tuple[Style, dict[str, Tensor]]]:
    """For each stage that HSSH restyles, a batch's new styles, and the figures that training logs about them.

    The batch stands for the global one, since one rank alone must not wait for the others.
    """
    found = {}

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator).to(model.device)

    def restyle(index: int, maps: Tensor) -> Tensor:
        if index + 1 not in model.stages:
            return maps
        own = style.style_of(maps)
        new, figures = model.draw_styles(own, own, uniform)
        found[index + 1] = Style(new.mu.cpu(), new.sigma.cpu()), {name: value.cpu() for name, value in figures.items()}
        return style.restyle(maps, own, new)

    with evaluating(model):
        model.backbone(images.to(model.device), restyle)
    return found


def coverage(source: Style, made: Style, held_out: Style) -> float:
    """The share of a held-out domain's images whose style the `made` ones reach, in the direction of that domain.

    Styles are projected on the line from the source's mean to the held-out mean. An image is reached if it lies no
    further along it than the furthest twentieth of `made` begins, so a domain like the made styles scores 0.95. The
    line is fitted on one half of the images and the other half is scored, in both ways: with many more channels than
    images, any two sets would look apart along their own line.

    Args:
        source: (N, C), of at least two images.
        made: (N, C), from the same images in the same order. Give `source` again to see what it covers alone.
        held_out: (M, C), of at least two images.
    """
    own, new, other = (torch.cat(styles, 1).double() for styles in (source, made, held_out))
    # At random, because the rows may take turns by class.
    ours, theirs = (torch.randperm(len(rows), generator=torch.Generator().manual_seed(0)) % 2 for rows in (own, other))
    reached = []
    for half in (0, 1):
        line = other[theirs == half].mean(0) - own[ours == half].mean(0)
        reached.append(other[theirs != half] @ line <= (new[ours != half] @ line).quantile(_REACHED))
    return float(torch.cat(reached).double().mean())


def _measured(study: Study) -> list[dict[str, Any]]:
    rows, generator = study.sample.rows, torch.Generator().manual_seed(0)
    target = torch.tensor(rows["target"].to_numpy())
    files, batches = rows["file"][~rows["target"]].tolist()[:_RESTYLED], []
    if isinstance(study.model, HSSH):
        parts = (files[start : start + BATCH] for start in range(0, len(files), BATCH))
        batches = [hallucinated(study.model, study.images(part), generator) for part in parts]
    stages = []
    for number, styles in enumerate(study.sample.styles, 1):
        stage: dict[str, Any] = {"stage": number}
        kinds = {"source": _rows(styles, ~target), "target": _rows(styles, target)}
        if restyled := [batch[number] for batch in batches if number in batch]:
            kinds["hallucinated"] = Style(*map(torch.cat, zip(*(new for new, _ in restyled), strict=True)))
        stage |= {kind: _cloud(own, generator) for kind, own in kinds.items() if len(own.mu)}
        if restyled:
            figures = restyled[0][1]
            stage["hallucinated"]["reach"] = rounded(figures["reach"])
            if "widened_min" in figures:
                stage["hallucinated"]["widened"] = [rounded(figures[end]) for end in ("widened_min", "widened_max")]
        held_out, source = kinds.pop("target"), _rows(kinds["source"], slice(_RESTYLED))
        if min(len(source.mu), len(held_out.mu)) >= _FEWEST:
            for kind, made in (kinds | {"source": source}).items():
                stage[kind]["coverage"] = round(coverage(source, made, held_out), 4)
        stages.append(stage)
    return stages


def _rows(styles: Style, rows: Tensor | slice) -> Style:
    return Style(styles.mu[rows], styles.sigma[rows])


def _title(name: str, stage: dict[str, Any]) -> str:
    kinds = [kind for kind in ("source", "hallucinated") if "coverage" in stage.get(kind, ())]
    shares = ", ".join(f"{kind} {stage[kind]['coverage']:.0%}" for kind in kinds)
    return f"{name}, stage {stage['stage']}" + (f"\ntarget covered by:\n{shares}" if shares else "")


def _cloud(styles: Style, generator: torch.Generator) -> dict[str, Any]:
    slopes, shown = style.slope(styles), torch.randperm(styles.mu.numel(), generator=generator)[:_POINTS]
    return {
        "images": len(slopes),
        "slope": rounded(style.slope(styles, pooled=True)),
        "slope_range": rounded(torch.stack(slopes.aminmax())),
        "centre": [rounded(values.mean()) for values in styles],
        "mu": rounded(styles.mu.flatten()[shown]),
        "sigma": rounded(styles.sigma.flatten()[shown]),
    }


def _draw(axes: Axes, stage: dict[str, Any]) -> None:
    clouds = {kind: stage[kind] for kind in _KINDS if kind in stage}
    for kind, cloud in clouds.items():
        colour, marker = _KINDS[kind]
        edge = 0.5 if marker == "x" else 0
        axes.plot(cloud["mu"], cloud["sigma"], marker, color=colour, ms=2.8, mew=edge, alpha=0.5, rasterized=True)
        axes.axline(cloud["centre"], slope=cloud["slope"], color=colour, linewidth=1.1, zorder=3)
        for slope in cloud.get("widened", ()):
            axes.axline(cloud["centre"], slope=slope, color=colour, linewidth=1, linestyle="--", zorder=3)
    for name, axis, set_limits in (("mu", axes.xaxis, axes.set_xlim), ("sigma", axes.yaxis, axes.set_ylim)):
        # A few outlying channels would squeeze all the others into a corner.
        low, high = np.quantile(np.concatenate([cloud[name] for cloud in clouds.values()]), (0.005, 0.995))
        margin = 0.08 * (high - low) or 1e-3
        set_limits(low - margin, high + margin)
        axis.set_major_locator(MaxNLocator(4))
    axes.set_xlabel("mean μ")
