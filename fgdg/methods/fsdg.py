"""FSDG, feature structuralization: Yu, Chen, Wang and Hu, arXiv 2406.09166, with one backbone for all levels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div

from fgdg.backbones import Features
from fgdg.data import Batch, Needs
from fgdg.errors import FgdgError, setting
from fgdg.losses.granularity import progressive_target
from fgdg.losses.structure import structure_terms
from fgdg.methods.base import Method, Step


class FSDG(Method):
    """A map for each label level, whose channels are split into common, specific and confounding (Yu et al., 2024).

    Args:
        fsdg_decorrelation: Weight of L_dec, which keeps the three segments apart.
        fsdg_levels: Weight of S_cs, which makes an image's common segments alike between levels.
        fsdg_siblings: Weight of S_cd, which makes the common segments of sibling classes alike.
        fsdg_specific: Weight of S_p, which keeps the specific segments of classes apart.
        fsdg_coarse: Weight of the coarse levels' cross-entropy. The authors' code sets 1, and then discards the term.
    """

    own_needs = Needs(coarse_labels=True)
    neck = "necks.0"
    ancestors: Tensor

    def __init__(
        self,
        fsdg_decorrelation: float = 1.0,
        fsdg_levels: float = 0.05,
        fsdg_siblings: float = 0.1,
        fsdg_specific: float = 1.0,
        fsdg_coarse: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        weights = "fsdg_decorrelation", "fsdg_levels", "fsdg_siblings", "fsdg_specific", "fsdg_coarse"
        self.check_ranges(**dict.fromkeys(weights, "[0, inf)"))
        if not self.backbone.offers.positions:
            raise FgdgError(
                f"FSDG pools each position of the last map by itself, which the backbone {self.backbone.name} cannot",
                f"choose another {setting('model.backbone')}, or let your own return its map (B, C, H, W) unpooled",
            )
        self.coarse_weight = fsdg_coarse
        self.weights = {
            "decorrelation": fsdg_decorrelation,
            "levels": -fsdg_levels,
            "siblings": -fsdg_siblings,
            "specific": fsdg_specific,
        }
        self.register_buffer("ancestors", self.task.ancestors(), persistent=False)
        width = self.backbone.num_features
        groups = [len(set(names)) for names in self.task.levels.values()]
        self.necks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU())
            for _ in range(1 + len(groups))
        )
        self.coarse_heads = nn.ModuleList(nn.Linear(width, count) for count in groups)

    def step(self, batch: Batch) -> Step:
        """The fine and coarse classification terms, and the four terms of structure."""
        positions = self.positions(self.backbone.encode(batch.images))
        maps = [_through(neck, positions) for neck in self.necks]
        pooled, *coarse_pooled = (level.mean(1) for level in maps)
        coarse = [head(features) for head, features in zip(self.coarse_heads, coarse_pooled, strict=True)]
        fine = self.training_logits(pooled).float().log_softmax(1)
        terms = {
            "cls": kl_div(fine, self.smoothed(batch.fine, coarse), reduction="batchmean"),
            "cls_coarse": self.coarse_weight * torch.stack(list(map(cross_entropy, coarse, batch.coarse.T))).sum(),
        }
        structure = structure_terms(maps, [batch.fine, *batch.coarse.T])
        terms |= {name: self.weights[name] * term for name, term in structure.items()}
        return Step(terms, pooled, batch.fine, batch.ids)

    def training_logits(self, pooled: Tensor) -> Tensor:
        """Those of the fine classes (B, classes)."""
        return self.head(pooled)

    def pool(self, features: Features) -> Tensor:
        """The mean of the fine level's map."""
        return _through(self.necks[0], self.positions(features)).mean(1)

    def positions(self, features: Features) -> Tensor:
        """(B, H·W, num_features): each position pooled by itself, so that it passes the backbone's last norm."""
        maps, tokens = features
        count = maps.shape[2] * maps.shape[3]
        alone = maps.permute(0, 2, 3, 1).reshape(-1, maps.shape[1], 1, 1)
        tokens = None if tokens is None else tokens[:, None].expand(-1, count, -1, -1).flatten(0, 1)
        return self.backbone.pool(Features(alone, tokens)).reshape(-1, count, self.backbone.num_features)

    def smoothed(self, fine: Tensor, coarse: list[Tensor]) -> Tensor:
        """The target (B, classes): the label, and what the coarse heads believe, whose share falls from 0.9 to 0.1."""
        return progressive_target(fine, coarse, self.ancestors, self.progress)


def _through(neck: nn.Module, positions: Tensor) -> Tensor:
    return neck(positions.flatten(0, 1)).reshape(positions.shape)
