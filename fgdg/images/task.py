"""What a model knows of its data."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Task:
    """What a model has to know about its data. It travels in the checkpoint.

    Args:
        classes: The fine labels, in the order of the logits.
        levels: For each coarser level, finest first, the name of every class's group.
        coarse_level: The level that HSSH and the coarse accuracy use.
        sources: The domains trained on.
        image_size: The side of the model's input.
        test_crop: The central share of each side that evaluation keeps.
        untrained: Classes that keep their place in the logits, though the sources had no training image of them.
        adapted_to: Target domains whose unlabelled images the model has seen.
        rendering: The bands and the value range that its images are shown with, as `Rendering.stored` reads them.
    """

    classes: list[str]
    levels: dict[str, list[str]] = field(default_factory=dict)
    coarse_level: str | None = None
    sources: list[str] = field(default_factory=list)
    image_size: int = 224
    test_crop: float = 1.0
    untrained: list[str] = field(default_factory=list)
    adapted_to: list[str] = field(default_factory=list)
    rendering: dict[str, Any] = field(default_factory=dict)

    def ancestors(self) -> Tensor:
        """(classes, levels): each class's group at each level, numbered in the order of the groups' names."""
        table = torch.zeros(len(self.classes), len(self.levels), dtype=torch.long)
        for column, groups in enumerate(self.levels.values()):
            numbers = {name: number for number, name in enumerate(sorted(set(groups)))}
            table[:, column] = torch.tensor([numbers[name] for name in groups])
        return table

    def groups(self) -> Tensor | None:
        """(classes): each class's group at the coarse level, if there is one."""
        return None if self.coarse_level is None else self.ancestors()[:, list(self.levels).index(self.coarse_level)]
