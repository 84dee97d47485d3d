"""A model's accuracy on a collection of new images, estimated without labels."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.audit import Accuracy
from fgdg.evaluation.intervals import accuracy_interval
from fgdg.evaluation.neighbours import nearest, nearest_others
from fgdg.evaluation.outputs import Outputs, random_rows

TRUSTED = 0.75
"""Trust is high if even the low end of the range is at least this accuracy."""
_MOST_IMAGES = 4000
_VOTERS = 5
_CROWD = 10
"""An image's nearest neighbour is expected to share its class only if there are about this many of that class."""
_LEAST_MARGIN = 0.05


def source_accuracy(answerer: Answerer) -> float:
    """On the held-out source images."""
    return _share(answerer.held_out.predicted == answerer.held_out.fine)


def signals(answerer: Answerer, outputs: Outputs, evidence: pd.DataFrame) -> dict[str, float]:
    """Estimates of the accuracy. Each gives the held-out source images their true one, and none assumes class shares.

    `confidence` is the share of images above the probability that as many held-out images pass as are right (ATC; Garg
    et al., ICLR 2022). The others scale the source accuracy by how much less often two opinions agree: the head and the
    nearest `sources`, and an image and its nearest among its new `neighbours`.
    """
    held_out, reference, accuracy = answerer.held_out, answerer.reference, source_accuracy(answerer)
    confidence = (held_out.logits() / answerer.temperature).softmax(1).amax(1).numpy()
    found = {"confidence": float((evidence["probability"] >= np.quantile(confidence, 1 - accuracy)).mean())}

    def compare(name: str, here: float, there: float) -> None:
        if there > 0:
            found[name] = min(1.0, accuracy * here / there)

    rows, own = random_rows(len(outputs), _MOST_IMAGES), torch.tensor(held_out.rows["row"].to_numpy())
    features, predicted = outputs.features[rows], torch.tensor(evidence["predicted"].to_numpy())[rows]
    voters, centre = answerer.allowed[reference.fine], reference.features.mean(0)
    bank, classes = reference.features[voters] - centre, reference.fine[voters]
    groups = reference.groups[own], reference.groups[voters]
    count = min(_VOTERS, len(bank))
    here = _majority(classes[nearest(features - centre, bank, count)])
    there = _majority(classes[nearest(reference.features[own] - centre, bank, count, groups)])
    compare("sources", _share(here == predicted), _share(there == held_out.predicted))

    if torch.bincount(predicted)[predicted].median() >= _CROWD:
        here = predicted[nearest_others(features, 1)[:, 0]]
        there = held_out.predicted[nearest_others(reference.features[own], 1, groups[0])[:, 0]]
        compare("neighbours", _share(here == predicted), _share(there == held_out.predicted))
    return found


def estimated_accuracy(estimates: dict[str, float], unknown: float, images: int) -> Accuracy:
    """The lowest of the `signals`: each is blind to some errors, and so errs on the high side.

    The range is a rule of thumb. It widens by half of their spread and by the sampling error, and reaches down to what
    is left if every `unknown` image, a share from 0 to 1, is wrong.
    """
    estimate = min(estimates.values())
    margin = _LEAST_MARGIN + (max(estimates.values()) - estimate) / 2
    low, high = accuracy_interval(estimate, min(images, _MOST_IMAGES))
    return Accuracy(estimate, max(0, min(low - margin, estimate * (1 - unknown))), min(1, high + margin), "no labels")


def trust(accuracy: Accuracy, alike: bool) -> str:
    """`high` or `low`. An estimate without labels counts only at a site that is `alike` the sources."""
    return "high" if accuracy.low >= TRUSTED and (alike or accuracy.basis == "audit") else "low"


def _majority(votes: Tensor) -> Tensor:
    """The commonest value of each row, and the first of equals."""
    return votes.gather(1, (votes[:, :, None] == votes[:, None]).sum(2).argmax(1, keepdim=True))[:, 0]


def _share(mask: Tensor) -> float:
    return int(mask.sum()) / len(mask)
