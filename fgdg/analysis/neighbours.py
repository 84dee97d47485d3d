"""Which images lie near each other in feature space: t-SNE (Fig. 4 of both papers) and TensorBoard's projector."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn.functional import normalize

from fgdg.analysis.drawing import (
    BLUE,
    GREEN,
    MARKERS,
    ORANGE,
    PALETTE,
    PURPLE,
    SKY,
    VERMILION,
    Drawing,
    NothingToDraw,
    figure_style,
    legend_entry,
    rounded,
    shortened,
)
from fgdg.analysis.study import Study

_NEIGHBOURS = 10
_SOURCE_COLOURS, _TARGET_COLOURS = (BLUE, GREEN, SKY, "black"), (VERMILION, ORANGE, PURPLE)


@figure_style()
def tsne(*studies: Study) -> Drawing:
    """The pooled features in two dimensions, with a marker for each class and a colour for each domain.

    With one domain, the colours too stand for the classes.
    """
    rows = studies[0].outputs.rows
    if len(rows) < 4:
        raise NothingToDraw("t-SNE needs four images")
    present = rows["fine"].drop_duplicates().sort_values().tolist()
    # Filled and hollow markers tell 24 classes apart. Among more, a dozen stand out better.
    marked = present if len(present) <= 2 * len(MARKERS) else present[:: len(present) // len(MARKERS)][: len(MARKERS)]
    if rows["domain"].nunique() > 1:
        of_domain, handles = _domain_colours(rows)
        colours, inks = rows["domain"].map(of_domain), ["dimgrey"] * len(marked)
        note = ". Domain mixing is 0 if the domains lie apart, and 1 at chance"
    else:
        inks, handles, note = [PALETTE[place % len(PALETTE)] for place in range(len(marked))], [], ""
        colours = rows["fine"].map(dict(zip(marked, inks, strict=True))).fillna("grey")
    figure = Figure((5.6 * len(studies) + 2.4, 6), layout="constrained")
    figure.suptitle(f"t-SNE of {len(rows)} images{note}")
    panels = zip(figure.subplots(1, len(studies), squeeze=False)[0], studies, strict=True)
    models = [_draw(axes, study, marked, colours.to_numpy()) for axes, study in panels]
    names = [shortened(studies[0].task.classes[fine]) for fine in marked]
    handles += [legend_entry(name, inks[place], *_marker(place)) for place, name in enumerate(names)]
    if len(marked) < len(present):
        handles.append(legend_entry(f"{len(present) - len(marked)} other classes", "darkgrey", "."))
    figure.axes[-1].legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), labelspacing=0.35)
    return Drawing("tsne", figure, {"models": models})


def neighbour_shares(features: Tensor, domains: pd.Series, fine: pd.Series) -> tuple[float | None, float]:
    """Among each image's nearest by cosine: the share from other domains over its chance, and the share of its class.

    The first is None if there is only one domain.
    """
    unit, count = normalize(features.double()), len(features)
    nearest = (unit @ unit.T).fill_diagonal_(-torch.inf).topk(min(_NEIGHBOURS, count - 1)).indices.numpy()
    domain, label = domains.factorize()[0], fine.to_numpy()
    chance = (domain[:, None] != domain).sum() / (count * (count - 1))
    mixing = float((domain[nearest] != domain[:, None]).mean() / chance) if chance else None
    return mixing, float((label[nearest] == label[:, None]).mean())


def to_projector(study: Study, writer: Any, step: int) -> None:
    """Give the features that `tsne` draws to a TensorBoard `SummaryWriter`."""
    rows, task = study.outputs.rows, study.task
    table = {"class": rows["label"], "domain": rows["domain"]}
    table |= {f"{level} group": [groups[fine] for fine in rows["fine"]] for level, groups in task.levels.items()}
    # The projector reads tab-separated lines.
    cells = pd.DataFrame(table).replace(r"[\t\r\n]", " ", regex=True).to_numpy().tolist()
    header, tag = list(table), "".join(letter if letter.isalnum() else "_" for letter in study.name)
    writer.add_embedding(np.array(rounded(study.outputs.features)), cells, None, step, tag, metadata_header=header)


def _marker(place: int) -> tuple[str, bool]:
    return MARKERS[place % len(MARKERS)], place < len(MARKERS)


def _domain_colours(rows: pd.DataFrame) -> tuple[dict[str, str], list[Any]]:
    """Cool colours for the sources and warm ones for the targets. If there are too many, they share one."""
    colours: dict[str, str] = {}
    handles = []
    for role, palette in (("source", _SOURCE_COLOURS), ("target", _TARGET_COLOURS)):
        domains = sorted(set(rows["domain"][rows["target"] == (role == "target")]))
        if len(domains) <= len(palette):
            colours |= dict(zip(domains, palette, strict=False))
            handles += [legend_entry(f"{shortened(domain, 24)} ({role})", colours[domain], "s") for domain in domains]
        else:
            colours |= dict.fromkeys(domains, palette[0])
            handles.append(legend_entry(f"{len(domains)} {role} domains", palette[0], "s"))
    return colours, [*handles, legend_entry("", "none")]


def _draw(axes: Axes, study: Study, marked: list[int], colour: np.ndarray) -> dict[str, Any]:
    from sklearn.manifold import TSNE

    rows, pooled = study.outputs.rows, study.outputs.features
    embedding = TSNE(perplexity=min(30, (len(rows) - 1) / 3), max_iter=500, random_state=0)
    points = embedding.fit_transform(normalize(pooled).numpy())
    x, y = points.T
    others = ~rows["fine"].isin(marked).to_numpy()
    axes.scatter(x[others], y[others], s=7, c=colour[others], alpha=0.3, linewidths=0)
    for place, fine in enumerate(marked):
        (marker, filled), own = _marker(place), (rows["fine"] == fine).to_numpy()
        face = colour[own] if filled else "none"
        axes.scatter(x[own], y[own], s=28, marker=marker, facecolors=face, edgecolors=colour[own], lw=0.9, alpha=0.8)
    mixing, same_class = neighbour_shares(pooled, rows["domain"], rows["fine"])
    mixed = "one domain" if mixing is None else f"domain mixing {mixing:.2f}"
    axes.set_title(f"{study.name}\n{mixed}; {same_class:.0%} of neighbours share the class")
    axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    shown = {column: rows[column].tolist() for column in ("file", "domain", "label")}
    return {"name": study.name, "domain_mixing": mixing, "same_class": same_class, **shown, "points": rounded(points)}
