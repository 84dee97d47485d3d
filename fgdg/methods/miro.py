"""MIRO: Cha, Lee, Park and Chun, ECCV 2022."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from fgdg.backbones.norms import in_evaluation_mode
from fgdg.data import Batch, Needs
from fgdg.losses.teacher import Teacher
from fgdg.methods.base import Method, Step

_FLOOR, _FIRST_VARIANCE = 1e-5, 0.1


class MIRO(Method):
    """Keep the maps of the stem and of each stage near those of the pretrained backbone (Cha et al., 2022).

    Args:
        miro_weight: The λ of that term, which can be negative.
    """

    own_needs = Needs(pretrained=True)
    freezes_batch_norm = True

    def __init__(self, miro_weight: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_ranges(miro_weight="[0, inf)")
        self.miro_weight = miro_weight
        self.anchor = Teacher(self.backbone)
        with in_evaluation_mode(self.backbone):
            layers = self.backbone.trace(torch.zeros(1, 3, self.task.image_size, self.task.image_size))
        start = math.log(math.expm1(_FIRST_VARIANCE - _FLOOR))
        self.variances = nn.ParameterList(torch.full((layer.map.shape[1],), start) for layer in layers)

    def step(self, batch: Batch) -> Step:
        """The cross-entropy, and the Gaussian negative log-likelihood of the pretrained maps."""
        anchor: Any = self.anchor.layers[0]
        with in_evaluation_mode(anchor):
            before = anchor.trace(batch.images)
        now = self.backbone.trace(batch.images)
        pooled = self.backbone.pool_look(now[-1])
        layers = [_gaussian_nll(a.map, b.map, raw) for a, b, raw in zip(now, before, self.variances, strict=True)]
        terms = {
            "cls": cross_entropy(self.head(pooled), batch.fine),
            "miro": self.miro_weight * torch.stack(layers).sum(),
        }
        return Step(terms, pooled, batch.fine, batch.ids)

    def lr_scale(self, name: str) -> float:
        """The variances learn ten times as fast as the backbone."""
        return 10 if name == "variances" else super().lr_scale(name)

    def on_before_optimizer_step(self, optimizer: Any) -> None:
        """While the backbone stands still the maps are equal, and the variances would only shrink."""
        super().on_before_optimizer_step(optimizer)
        if self.backbone_frozen:
            self.variances.zero_grad()

    def on_train_start(self) -> None:
        """The backbone may have been given other weights since it was built."""
        super().on_train_start()
        if self.global_step == 0:
            self.anchor.restart(self.backbone)


def _gaussian_nll(maps: Tensor, pretrained: Tensor, raw: Tensor) -> Tensor:
    variance = softplus(raw) + _FLOOR
    return ((maps.float() - pretrained.float()).square().mean((0, 2, 3)) / variance + variance.log()).mean() / 2
