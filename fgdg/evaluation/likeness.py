"""Whether a site's images could be taken for more of the held-out source images."""

import math

import numpy as np
import pandas as pd
from torch import Tensor

from fgdg.evaluation.answers import Answerer, is_unknown


def like_sources(answerer: Answerer, features: Tensor, evidence: pd.DataFrame) -> bool:
    """Whether the site is shown to be near the sources. `features` (B, D) and `evidence` have a row for each burst."""
    if answerer.task.adapted_to or answerer.reference.head is not None:
        return False
    here = evidence["novelty"].to_numpy()[~is_unknown(evidence, answerer.thresholds.novelty)]
    there = np.sort(answerer.held_out_novelty[answerer.held_out_novelty <= answerer.thresholds.novelty])
    if min(len(here), len(there)) < 30:
        return False
    stranger = np.searchsorted(there, here).mean() / len(there)
    return bool(stranger + 2 * math.sqrt((1 / len(here) + 1 / len(there)) / 12) < 0.65)
