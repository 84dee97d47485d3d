"""What FACT-DML's two augmentations do to an image."""

import math
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from fgdg.analysis.drawing import VERMILION, Drawing, NothingToDraw, Tile, figure_style, image_grid, shortened, wrapped
from fgdg.analysis.study import Study, in_turns
from fgdg.losses.metric import MetricSettings
from fgdg.ops.fourier import mix_amplitudes

_ROWS, _DRAWS = 4, 5
_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


@figure_style()
def fourier_mixes(*studies: Study) -> Drawing:
    """Source images with more and more of a partner's amplitude spectrum. The model plays no part in it."""
    study = studies[0]
    sources = study.outputs.rows[~study.outputs.rows["target"]]
    if len(sources) < 2:
        raise NothingToDraw("it needs two source images")
    chosen = in_turns(sources, "domain").head(2 * min(_ROWS, len(sources) // 2))
    rows, pairs = [], []
    for start in range(0, len(chosen), 2):
        pair = chosen.iloc[start : start + 2]
        (image, partner), domains = study.images(pair["file"]).split(1), pair["domain"].tolist()
        tiles = [Tile(mix_amplitudes(image, partner, share)[0]) for share in _SHARES]
        rows.append((wrapped(domains[0], 20), [*tiles, Tile(partner[0], wrapped(domains[1]))]))
        pairs.append(pair["file"].tolist())
    title = "Fourier mixes: the phase of the first image, with the share λ of the amplitude from its partner"
    figure = image_grid(title, rows, [*(f"λ = {share:g}" for share in _SHARES), "partner"])
    return Drawing("fourier_mixes", figure, {"shares": list(_SHARES), "pairs": pairs})


@figure_style()
def isda_neighbours(*studies: Study) -> Drawing:
    """FACT-DML's Fig. 3: features moved along ISDA's directions, each shown by the nearest real source image.

    These are retrieved, and those of `isda_generated` are made. A method without ISDA's statistics takes each class's
    covariance from the sample.
    """
    anchors = anchors_of(studies[0])
    models = [_retrieved(study, anchors) for study in studies]
    rows: list[tuple[str, list[Tile]]] = [("", []) for _ in anchors]
    headings = []
    for study, numbers in zip(studies, models, strict=True):
        for (_, tiles), found in zip(rows, numbers["rows"], strict=True):
            tiles += [
                Tile(image, wrapped(label), "black" if label == found["labels"][0] else VERMILION)
                for image, label in zip(study.images(found["files"]), found["labels"], strict=True)
            ]
        draws = range(1, len(numbers["rows"][0]["files"]))
        headings += [f"original ({shortened(study.name, 12)})", *(f"direction {draw}" for draw in draws)]
    origins = origins_of(models)
    title = (
        f"Real source images nearest to features moved along ISDA's directions (retrieved, not generated)\n{origins}"
    )
    return Drawing("isda_neighbours", image_grid(title, rows, headings), {"models": models})


def sample_directions(features: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Draws (count, d) from N(0, Σ), where Σ is the covariance of `features` (N, d). Σ itself is never built."""
    weights = torch.randn(count, len(features), generator=generator)
    return weights @ (features - features.mean(0)) / math.sqrt(len(features))


class Moved(NamedTuple):
    """Some source images' features, moved along ISDA's directions. All are as the metric loss sees them."""

    rows: pd.DataFrame
    """The N source images of the sample."""
    features: Tensor
    """(N, d)"""
    anchors: list[int]
    """The places of the A images that were moved."""
    moved: Tensor
    """(A, draws, d)"""
    origin: dict[str, Any]
    """The model's name, ISDA's strength, and where the covariances come from."""


def moved_features(study: Study, anchors: list[str]) -> Moved:
    """Move the features of these source files. Every call draws the same directions."""
    source, metric = ~study.outputs.rows["target"].to_numpy(), study.metric
    rows, features = study.outputs.rows[source].reset_index(drop=True), study.outputs.features[source]
    if metric is not None:
        features = metric.embed(features)
    strength = (MetricSettings() if metric is None else metric.settings).isda_strength
    fine, count = torch.tensor(rows["fine"].to_numpy()), min(_DRAWS, len(rows) - 1)
    generator, places, moved = torch.Generator().manual_seed(0), list(map(rows["file"].tolist().index, anchors)), []
    for anchor in places:
        if metric is None:
            directions = sample_directions(features[fine == fine[anchor]], count, generator)
        else:
            directions = metric.statistics.sample(fine[anchor].repeat(count), generator).cpu()
        moved.append(features[anchor] + math.sqrt(strength) * directions)
    covariance = "class covariances " + ("of the sample" if metric is None else "from training")
    origin = {"name": study.name, "strength": strength, "covariance": covariance}
    return Moved(rows, features, places, torch.stack(moved), origin)


def anchors_of(study: Study) -> list[str]:
    """The files of a few source images of different classes."""
    sources = study.outputs.rows[~study.outputs.rows["target"]]
    if len(sources) < 2:
        raise NothingToDraw("it needs two source images")
    return in_turns(sources, "fine")["file"].head(_ROWS).tolist()


def origins_of(models: list[dict[str, Any]]) -> str:
    """A line for a title, from each model's `Moved.origin`."""
    return "; ".join(f"{model['name']}: λ = {model['strength']:g}, {model['covariance']}" for model in models)


def _retrieved(study: Study, anchors: list[str]) -> dict[str, Any]:
    (rows, features, places, moved, origin), found = moved_features(study, anchors), []
    for anchor, own in zip(places, moved, strict=True):
        shown = [anchor]
        for distances in torch.cdist(own, features):
            distances[shown] = torch.inf  # The nearest would nearly always be the original itself.
            shown.append(int(distances.argmin()))
        found.append({"files": rows["file"][shown].tolist(), "labels": rows["label"][shown].tolist()})
    return origin | {"rows": found}
