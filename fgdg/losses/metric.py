"""FACT-DML's metric loss on semantically augmented logits. `docs/fact_dml.md` gives the reason for each default."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

from fgdg.errors import require
from fgdg.losses.isda import ClassStatistics, Covariance
from fgdg.losses.pairs import lifted_structure, triplets
from fgdg.ops.draws import to_device
from fgdg.ops.ranks import gather

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MetricSettings:
    """The settings of the metric loss.

    Args:
        weight: The α of Eq. 20.
        loss: `lifted` structure (Eq. 18-19) or `triplet` (Eq. 14).
        inputs: What the distances are taken between: `features`, `logits`, or `isda` logits (Eq. 16).
        margin: The m of Eq. 18, or the δ of Eq. 14.
        logarithms: 2 as in Eq. 18, or 1 as in the original lifted loss.
        head_weight: Weight of the cross-entropy (Eq. 15) that makes the head's rows class proxies.
        feature_length: Features are scaled to this length, and the head's rows to 1. Null leaves both free.
        isda_strength: ISDA's λ rises from 0 to this over the run.
        covariance: Of each class. `auto` is `full` if that takes at most 128 MiB, and otherwise `diagonal`.
        ramp: Share of the run over which α rises from 0.
        clip: Largest norm of the whole gradient, unless the trainer's `gradient_clip_val` is set. Null does not clip.
    """

    weight: float = 0.1
    loss: Literal["lifted", "triplet"] = "lifted"
    inputs: Literal["features", "logits", "isda"] = "isda"
    margin: float = 1.0
    logarithms: Literal[1, 2] = 2
    head_weight: float = 1.0
    feature_length: float | None = 8.0
    isda_strength: float = 0.5
    covariance: Covariance = "auto"
    ramp: float = 0.1
    clip: float | None = 5.0

    def check(self, flag: str) -> None:
        """Refuse a value that is out of range. `flag` names the settings, as in `model.dml`."""
        for name in ("weight", "margin", "head_weight", "isda_strength"):
            require(0 <= getattr(self, name) < math.inf, f"{flag}.{name}", getattr(self, name), "at least 0")
        for name, value in {"feature_length": self.feature_length, "clip": self.clip}.items():
            require(value is None or 0 < value < math.inf, f"{flag}.{name}", value, "above 0, or null")
        require(0 <= self.ramp <= 1, f"{flag}.ramp", self.ramp, "a share of the run, from 0 to 1")


class MetricLoss(nn.Module):
    """The loss with its own head and class statistics. It sees the global batch, so all ranks keep the same state."""

    def __init__(self, settings: MetricSettings, features: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.statistics = ClassStatistics(classes, features, settings.covariance)
        has_head = settings.inputs != "features" or settings.head_weight > 0
        self.head = nn.Linear(features, classes, bias=settings.feature_length is None) if has_head else None

    def embed(self, pooled: Tensor) -> Tensor:
        """Pooled features (N, d) as the head and the statistics see them."""
        length = self.settings.feature_length
        return pooled.float() if length is None else length * normalize(pooled.float(), dim=1)

    def proxies(self) -> Tensor:
        """The head's rows (classes, d), as the logits use them."""
        assert self.head is not None
        return self.head.weight if self.settings.feature_length is None else normalize(self.head.weight, dim=1)

    def forward(
        self, pooled: Tensor, labels: Tensor, ids: Tensor, progress: float, generator: torch.Generator | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The weighted terms, and figures to log. In training mode the statistics first take in the batch.

        Args:
            pooled: (V, d), for V views.
            labels: (V)
            ids: (V), equal for the views of one image.
            progress: The share of the run that is done.
            generator: Draws the shuffle of the leak measure.
        """
        settings = self.settings
        with torch.autocast(pooled.device.type, enabled=False):
            features, labels, ids = gather(self.embed(pooled)), gather(labels), gather(ids)
            if self.training:
                self.statistics.update(features, labels)
            terms: dict[str, Tensor] = {}
            points, offsets = features, features.new_zeros(())
            if self.head is not None:
                weight = self.proxies()
                logits = linear(features, weight, self.head.bias)
                isda = settings.isda_strength * progress * self.statistics.offsets(weight, labels)
                if settings.head_weight:
                    terms["dml_head"] = settings.head_weight * cross_entropy(logits + isda, labels)
                points = features if settings.inputs == "features" else logits
                offsets = isda if settings.inputs == "isda" else offsets
            loss = self.pair_loss(points + offsets, labels)
            terms["dml"] = settings.weight * (min(1, progress / settings.ramp) if settings.ramp else 1) * loss
            with torch.no_grad():
                shuffled = points[to_device(torch.randperm(len(points), generator=generator), points.device)]
                figures = {
                    "dml/loss": loss.detach(),
                    # The leak measure: a loss that the offsets satisfy alone does not rise with the wrong features.
                    "dml/loss_shuffled": self.pair_loss(shuffled + offsets, labels),
                    "dml/offset_length": offsets.norm() / points.norm().clamp_min(1e-12),
                    "dml/positive_pairs": ((labels[:, None] == labels) & (ids[:, None] != ids)).sum() / 2,
                }
        return terms, figures

    def report_leak(self, logged: Mapping[str, Tensor]) -> None:
        """Say whether the loss depends on the features, from the means of an epoch's figures."""
        if self.settings.weight and "dml/loss_epoch" in logged:
            loss, shuffled = (float(logged[f"dml/{name}_epoch"]) for name in ("loss", "loss_shuffled"))
            sound = shuffled >= max(2 * loss, loss + 1)
            verdict = "" if sound else ": it barely depends on them, so the labels leak or training was too short"
            log.info("metric loss in the last epoch: %.2f, and %.2f on shuffled features%s", loss, shuffled, verdict)

    def pair_loss(self, points: Tensor, labels: Tensor) -> Tensor:
        """Eq. 19 or Eq. 14 for points (N, k)."""
        if self.settings.loss == "triplet":
            return triplets(points, labels, self.settings.margin)
        return lifted_structure(points, labels, self.settings.margin, self.settings.logarithms)
