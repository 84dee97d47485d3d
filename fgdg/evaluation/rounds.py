"""Which images to ask a person about next."""

import numpy as np
import torch

from fgdg.evaluation.neighbours import typical_rows
from fgdg.evaluation.outputs import Outputs, random_rows

_MOST_CANDIDATES = 3000


def to_teach(
    outputs: Outputs, temperature: float, labelled: np.ndarray, candidates: np.ndarray, count: int
) -> np.ndarray:
    """The rows whose labels would teach most, the best first: typical ones of those that the model is unsure of.

    Args:
        outputs: A row for each burst, with the head that has learnt the labels so far.
        temperature: The model's.
        labelled: (B), the bursts that it has learnt from.
        candidates: (B), those that may be asked for.
        count: How many are wanted.
    """
    rows = np.flatnonzero(candidates & ~labelled)
    rows = rows[random_rows(len(rows), max(_MOST_CANDIDATES, 2 * count)).numpy()]
    sample = outputs.take(rows)
    weights = torch.ones(len(rows))
    if labelled.any():
        for block, logits in sample.blocks():
            first, second = (logits / temperature).softmax(1).topk(2).values.T
            weights[block] = (1 - first + second).square() + 1e-6
    return rows[typical_rows(sample.features, count, weights).numpy()]
