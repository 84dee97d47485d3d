"""T3A: Iwasawa and Matsuo, NeurIPS 2021. Each class's row becomes the mean of its surest images."""

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.special import entr

from fgdg.evaluation.calibration import fit_temperature
from fgdg.evaluation.outputs import Head, Outputs, row_blocks
from fgdg.formats.reference import Reference

_SUPPORTS = (2**30, 100, 50, 20, 5, 1)
"""The authors' choices for the most images that a class keeps. Of equally good ones, the first is taken."""


def t3a_head(head: Head, reference: Reference, features: Tensor, temperature: float) -> Head:
    """The head once it has seen all of a site's features (N, D), scaled to suit the model's temperature.

    The number of supports is chosen by adapting to the held-out sources, or to all of their sample if none is.
    """
    count = len(reference.logits) or len(reference.fine)
    sources, fine = reference.features[:count], reference.fine[:count]
    rows = pd.DataFrame({"fine": fine.numpy()})

    def right(supports: int) -> int:
        return int((Outputs(rows, sources, prototypes(head, sources, supports, temperature)).predicted == fine).sum())

    found = prototypes(head, features, max(_SUPPORTS, key=right), temperature)
    scale = temperature / fit_temperature(Outputs(rows, sources, found))
    return Head(scale * found.weight, found.bias)


def prototypes(head: Head, features: Tensor, supports: int, temperature: float = 1) -> Head:
    """Unit rows and no bias. A class's `supports` have the least entropy among its images and the head's rows."""
    points = torch.cat([head.weight, features])
    predicted = torch.empty(len(points), dtype=torch.long)
    entropy = torch.empty(len(points))
    for rows in row_blocks(len(points), len(head.bias)):
        logits = head(points[rows]) / temperature
        predicted[rows] = logits.argmax(1)
        entropy[rows] = entr(logits.softmax(1)).sum(1)
    order = entropy.argsort(stable=True)
    classes = pd.Series(predicted[order].numpy())
    kept = order[torch.tensor(classes.groupby(classes).cumcount().to_numpy()) < supports]
    sums = torch.zeros_like(head.weight).index_add_(0, predicted[kept], normalize(points[kept]))
    return Head(normalize(sums), torch.zeros_like(head.bias))
