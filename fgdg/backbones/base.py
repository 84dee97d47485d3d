"""The stage contract: all that a method may assume about a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fgdg.backbones.norms import frozen_statistics

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Features(NamedTuple):
    """What one stage hands to the next."""

    map: Tensor
    """(B, C, H, W), in any memory format."""
    tokens: Tensor | None = None
    """(B, T, C): a token model's class and register tokens."""


class Backbone(nn.Module, ABC):
    """An image encoder whose stages can be run one at a time.

    Args:
        widths: Channels of each stage's map.
        num_features: Width of the pooled feature.
        mean: Per-channel mean that the weights expect to be taken off images in [0, 1].
        std: Per-channel deviation, likewise.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        widths: Sequence[int],
        num_features: int,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.num_features = num_features
        self.recompute = False
        """Activation checkpointing: keep only each stage's input, and run the stage again in the backward pass."""
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    @abstractmethod
    def stem(self, normalised: Tensor) -> Features:
        """Turn normalised images (B, 3, H, W) into the input of stage 0."""

    @abstractmethod
    def stage(self, index: int, features: Features) -> Features:
        """Run stage `index`, counted from 0, on the output of the stem or of the stage before."""

    @abstractmethod
    def pool(self, features: Features) -> Tensor:
        """Turn the last stage's output into (B, num_features). It must read the map, not the tokens alone."""

    def embed(self, images: Tensor) -> Features:
        """Turn RGB images (B, 3, H, W) in [0, 1] into the input of stage 0."""
        return self.stem((images - self.mean) / self.std)

    def run(self, index: int, features: Features) -> Features:
        """Run stage `index`, checkpointed if `recompute` is set. Callers use this; subclasses write `stage`."""
        if not (self.recompute and torch.is_grad_enabled()):
            return self.stage(index, features)
        return checkpoint(
            self.stage,
            index,
            features,
            use_reentrant=False,
            context_fn=lambda: (nullcontext(), frozen_statistics(self)),
        )

    def trace(self, images: Tensor) -> list[Features]:
        """The output of the stem and of each stage, for RGB images (B, 3, H, W) in [0, 1]."""
        outputs = [self.embed(images)]
        for index in range(len(self.widths)):
            outputs.append(self.run(index, outputs[-1]))
        return outputs

    def forward(self, images: Tensor) -> Tensor:
        """Turn RGB images (B, 3, H, W) in [0, 1] into pooled features (B, num_features)."""
        return self.pool(self.trace(images)[-1])
