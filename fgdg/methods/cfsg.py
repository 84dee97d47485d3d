"""CFSG: Wang and others, AAAI 2026, arXiv 2601.03056, with one backbone for all levels."""

from typing import Any

import torch
from torch import Tensor, nn

from fgdg.backbones import Features
from fgdg.losses.structure import segment_widths
from fgdg.methods.fsdg import FSDG


class CFSG(FSDG):
    """FSDG with other weights, and a head that leans on the common channels when it predicts (Wang et al., 2026).

    Args:
        fsdg_decorrelation: Weight of L_dec, which keeps the three segments apart.
        fsdg_levels: Weight of S_cs. The authors' code multiplies it by 0.
        fsdg_siblings: Weight of S_cd, which makes the common segments of sibling classes alike.
        cfsg_shares: What the common, the specific and the confounding channels count for in a prediction.
    """

    channel_shares: Tensor

    def __init__(
        self,
        fsdg_decorrelation: float = 0.1,
        fsdg_levels: float = 0.0,
        fsdg_siblings: float = 0.5,
        cfsg_shares: tuple[float, float, float] = (0.75, 0.2, 0.05),
        **kwargs: Any,
    ) -> None:
        super().__init__(fsdg_decorrelation, fsdg_levels, fsdg_siblings, **kwargs)
        self.check_ranges(cfsg_shares="[0, inf)")
        widths = torch.tensor(segment_widths(self.backbone.num_features))
        self.register_buffer("channel_shares", torch.tensor(cfsg_shares).repeat_interleave(widths), persistent=False)
        # The bias serves in training alone.
        self.training_head = nn.ParameterDict({"bias": self.head.bias.detach().clone()})
        self.head.bias.requires_grad_(False).zero_()

    def on_train_start(self) -> None:
        """A head that came from a checkpoint may have a bias."""
        super().on_train_start()
        if self.global_step == 0 and self.head.bias.any():
            self.training_head["bias"].detach().copy_(self.head.bias)
            self.head.bias.zero_()

    def training_logits(self, pooled: Tensor) -> Tensor:
        """Those of the plain head."""
        return self.head(pooled) + self.training_head["bias"]

    def pool(self, features: Features) -> Tensor:
        """FSDG's feature, with each segment at its share."""
        return self.channel_shares * super().pool(features)
