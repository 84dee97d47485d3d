"""Whether a site's images could be taken for more of the held-out source images.

A test that finds no difference proves nothing, least of all on a few images. So each difference must be shown to be
small: even its estimate plus two standard errors stays below a limit.
"""

import math

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fgdg.evaluation.answers import Answerer, is_unknown
from fgdg.evaluation.discriminant import class_means, covariance
from fgdg.evaluation.outputs import random_rows

_FEWEST_IMAGES = 30
"""The standard errors of fewer are not to be trusted."""
_MOST_IMAGES = 4000
_STANDARD_ERRORS = 2
_MOST_DISPLACEMENT = 0.06
_MOST_STRANGENESS = 0.7
_MOST_NOVEL = 0.05
"""Of the sources, 1% are too novel to answer. More than this share show that part of the site is of another kind."""


def like_sources(answerer: Answerer, features: Tensor, evidence: pd.DataFrame) -> bool:
    """Whether the images that get an answer are shown to be like the sources, whatever their classes' shares.

    `features` (B, D) and `evidence` have a row for each burst. An adapted head has no held-out images to compare with.
    """
    if answerer.task.adapted_to or answerer.reference.head is not None:
        return False
    if (evidence["novelty"][~evidence["aside"]] > answerer.thresholds.novelty).mean() > _MOST_NOVEL:
        return False
    displacement, strangeness = differences(answerer, features, evidence)
    return displacement <= _MOST_DISPLACEMENT and strangeness <= _MOST_STRANGENESS


def differences(answerer: Answerer, features: Tensor, evidence: pd.DataFrame) -> tuple[float, float]:
    """Upper bounds on the `displacement` of the site's classes, and on how often its images are the more novel."""
    threshold = answerer.thresholds.novelty
    rows = np.flatnonzero(~is_unknown(evidence, threshold))
    rows = rows[random_rows(len(rows), _MOST_IMAGES).numpy()]
    held_out = answerer.independent & (answerer.held_out_novelty <= threshold)
    if min(len(rows), held_out.sum()) < _FEWEST_IMAGES:
        return math.inf, math.inf
    sources = answerer.reference.features[answerer.held_out.rows["row"].to_numpy()[held_out]]
    site = answerer.novelty.whiten(features[rows]), torch.from_numpy(evidence["predicted"].to_numpy()[rows])
    source = answerer.novelty.whiten(sources), answerer.held_out.predicted[held_out]
    moved = displacement(site, source, len(answerer.allowed))
    stranger = _exceeding(evidence["novelty"].to_numpy()[rows], answerer.held_out_novelty[held_out])
    return moved[0] + _STANDARD_ERRORS * moved[1], stranger[0] + _STANDARD_ERRORS * stranger[1]


def displacement(site: tuple[Tensor, Tensor], source: tuple[Tensor, Tensor], classes: int) -> tuple[float, float]:
    """The squared distance between a class's two means, over that of an image from its mean; and its standard error.

    Each side gives points (N, D) and their classes (N). The classes weigh as at the site. What chance adds to the
    distance is taken off, so it is 0 on average if nothing has moved.
    """
    (here, count), (there, source_count) = class_means(*site, classes), class_means(*source, classes)
    compared = (count >= 2) & (source_count >= 2)
    if not compared.any():
        return math.inf, math.inf
    residuals = site[0] - here[site[1]], source[0] - there[source[1]]
    distance = (here - there).square().sum(1)
    scatter = torch.zeros(classes)
    for own, fine, size in zip(residuals, (site[1], source[1]), (count, source_count), strict=True):
        squares = torch.zeros(classes).index_add_(0, fine, own.square().sum(1))
        distance -= squares / (size * (size - 1))
        scatter += squares
    spread = scatter[compared].sum() / (count + source_count - 2)[compared].sum()
    within = covariance(torch.cat(residuals))
    here_size, there_size = count[compared], source_count[compared]
    weights = here_size / here_size.sum()
    pairs = 2 / (here_size * (here_size - 1)) + 2 / (there_size * (there_size - 1)) + 4 / (here_size * there_size)
    error = within.norm() / within.trace() * (weights.square() @ pairs).sqrt()
    return float(weights @ distance[compared] / spread), float(error)


def _exceeding(here: np.ndarray, there: np.ndarray) -> tuple[float, float]:
    """The chance that one of the first values exceeds one of the second, and its standard error (Mann and Whitney)."""
    chance = np.searchsorted(np.sort(there), here).mean() / len(there)
    return float(chance), math.sqrt((1 / len(here) + 1 / len(there)) / 12)
