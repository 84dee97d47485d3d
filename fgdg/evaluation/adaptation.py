"""A new linear head for the images of one site, from few labels or none, and the reference that goes with it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fgdg.evaluation.audit import UNKNOWN, UNLABELLED
from fgdg.evaluation.neighbours import same_rows
from fgdg.evaluation.outputs import Head, random_rows
from fgdg.evaluation.self_training import Sources, site_head
from fgdg.formats.reference import Reference

_MOST_UNLABELLED = 3000
_MOST_LABELLED = 3000


class AdaptedHead(NamedTuple):
    """The head, its reference, and the share in it that was fitted to the site. The rest is the old head."""

    head: Head
    reference: Reference
    weight: float


def adapt_head(
    head: Head,
    reference: Reference,
    features: Tensor,
    fine: Tensor,
    classes: int,
    temperature: float,
    bursts: np.ndarray | None = None,
) -> AdaptedHead:
    """Fit a head to a sample of a site. An adapted model starts again from its first head, and keeps its lessons.

    Args:
        head: The model's, for the first of the classes.
        reference: The model's.
        features: (N, D), of at least two images of the site.
        fine: (N), their classes, `UNKNOWN` or `UNLABELLED`.
        classes: How many there are, with those that only the labels have.
        temperature: The model's. The new head is scaled to suit it.
        bursts: (N) numbers. Only one image of a burst is used for each label that it has.
    """
    rows = _sample(fine, bursts, classes)
    features = features[rows]
    fine = fine[rows]
    if reference.head is not None:
        head = Head(reference.head[:, :-1], reference.head[:, -1])
    earlier, earlier_fine = reference.lessons(UNKNOWN)
    places = same_rows(earlier, features)
    here = places >= 0
    fine[places[here]] = fine[places[here]].where(fine[places[here]] != UNLABELLED, earlier_fine[here])
    labelled = fine != UNLABELLED
    lessons = torch.cat([earlier[~here], features[labelled]]), torch.cat([earlier_fine[~here], fine[labelled]])

    # What is to be set aside is learnt as one more class.
    sets_aside = bool((lessons[1] == UNKNOWN).any())
    sources = reference.untaught()
    source_features = torch.cat([sources.features, earlier[~here]])
    source_fine = torch.cat([sources.fine, earlier_fine[~here]])
    source_fine = source_fine.where(source_fine != UNKNOWN, classes)
    counts = pad(sources.counts, (0, classes + sets_aside - len(sources.counts)))
    kept = Sources(source_features, source_fine, counts, _skill(sources))
    fitted, weight = site_head(head, kept, features, fine.where(fine != UNKNOWN, classes), temperature)
    aside = torch.cat([fitted.weight[-1], fitted.bias[-1:]]) if sets_aside else None
    first = torch.cat([head.weight, head.bias[:, None]], 1)
    taught = replace(sources.with_lessons(*lessons, classes), aside=aside, head=first)
    return AdaptedHead(Head(fitted.weight[:classes].clone(), fitted.bias[:classes].clone()), taught, weight)


def learned(reference: Reference, features: Tensor) -> np.ndarray:
    """(N): whether a model with this reference was taught with each of the images (N, D)."""
    return (same_rows(features, reference.lessons(UNKNOWN)[0]) >= 0).numpy()


def _skill(reference: Reference) -> float:
    """The held-out accuracy, from near 0 for chance to 1. Without held-out images the model is taken at its word."""
    if not len(reference.logits):
        return 1.0
    accuracy = float((reference.logits.argmax(1) == reference.fine[: len(reference.logits)]).float().mean())
    chance = 1 / max(2, int((reference.counts > 0).sum()))
    return max(0.05, (accuracy - chance) / (1 - chance))


def _sample(fine: Tensor, bursts: np.ndarray | None, classes: int) -> Tensor:
    """The rows to learn from: labelled ones, of which the classes take turns, and unlabelled ones at random."""
    rows = torch.arange(len(fine))
    if bursts is not None:
        first = np.unique(np.asarray(bursts) * (classes - UNKNOWN) + fine.numpy() - UNKNOWN, return_index=True)[1]
        rows = torch.from_numpy(np.sort(first)) if len(first) > 1 else rows
    labelled = rows[fine[rows] != UNLABELLED]
    unlabelled = rows[fine[rows] == UNLABELLED]
    labelled = labelled[Reference.balanced(fine[labelled])[: max(_MOST_LABELLED, classes)]]
    return torch.cat([labelled, unlabelled[random_rows(len(unlabelled), _MOST_UNLABELLED)]]).sort().values
