"""How the learning rate changes over a run."""

import math
from collections.abc import Sequence
from typing import Literal

Schedule = Literal["constant", "cosine", "step"]


def rate_factor(schedule: Schedule, progress: float, drops: Sequence[float], warmup: float) -> float:
    """What the rate is multiplied by when the share `progress` of the steps is done."""
    rise = min(1.0, progress / warmup) if warmup else 1.0
    if schedule == "cosine":
        return rise * (1 + math.cos(math.pi * progress)) / 2
    if schedule == "step":
        return rise * 0.1 ** sum(progress >= drop for drop in drops)
    return rise
