"""How far a measured accuracy may lie from the true one."""

import math
from collections.abc import Mapping
from typing import Any

_Z = 1.959964
"""The normal quantile that leaves 2.5% on each side."""


def accuracy_interval(accuracy: float, n: float) -> tuple[float, float]:
    """Wilson's 95% interval for an accuracy, from 0 to 1, that was measured on `n` independent images."""
    if n <= 0:
        return 0.0, 1.0
    pull = _Z**2 / n
    centre = (accuracy + pull / 2) / (1 + pull)
    radius = math.sqrt(pull * accuracy * (1 - accuracy) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(accuracy, centre - radius)), min(1.0, max(accuracy, centre + radius))


def with_interval(accuracy: float, n: float) -> str:
    """An accuracy as it is printed: `84.4% (80.7 to 87.5)`."""
    low, high = accuracy_interval(accuracy, n)
    return f"{accuracy:.1%} ({100 * low:.1f} to {100 * high:.1f})"


def sample_size(scores: Mapping[str, Any]) -> int:
    """How many independent images some scores of a run are worth. That is fewer than `n` if they came in bursts."""
    return scores.get("independent_n", scores["n"])
