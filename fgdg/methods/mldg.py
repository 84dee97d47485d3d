"""MLDG, meta-learning for domain generalization: Li, Yang, Song and Hospedales, AAAI 2018, in DomainBed's form."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgdg.backbones.norms import frozen_statistics
from fgdg.data import Batch, Needs
from fgdg.methods.base import Method, Step
from fgdg.methods.base.batches import concatenate


class MLDG(Method):
    """Ask that a step on one domain also lowers the loss on another (Li et al., 2018). It is first order.

    With one source, the two halves of the batch stand in for two domains.

    Args:
        mldg_weight: The β of the meta-test loss.
        mldg_held_out: How many domains are meta-test in a step. One is always left to be meta-train.
        mldg_rate: The rate of the inner step. By default `lr`.
        mldg_decays: Whether the inner step has the run's `weight_decay`. That of `adamw` is left to the outer step.
    """

    own_needs = Needs(batches="per_domain")

    def __init__(
        self,
        mldg_weight: float = 1.0,
        mldg_held_out: int = 1,
        mldg_rate: float | None = None,
        mldg_decays: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(mldg_weight="[0, inf)", mldg_held_out="[1, inf)", mldg_rate="[0, inf)")
        self.weight, self.held_out = mldg_weight, mldg_held_out
        self.rate = self.hparams["lr"] if mldg_rate is None else mldg_rate
        self.decay = self.hparams["weight_decay"] if mldg_decays and self.hparams["optimizer"] != "adamw" else 0

    def step(self, batch: Batch) -> Step:
        """(1/K) Σ [L_i(θ) + β L_j(θ')] over the pairs of a meta-train domain i and a meta-test domain j."""
        train, test = self.episode(batch, self.held_out)
        before, after, features, tested = [], [], [], []
        for inner, outer in zip(train, cycle(test)):
            loss = cross_entropy(self(inner.images), inner.fine)
            with self.fast_weights(loss, self._inner_rates, decay=self.decay) as loss, frozen_statistics(self.backbone):
                features.append(self.backbone(outer.images))
                after.append(cross_entropy(self.head(features[-1]), outer.fine))
            before.append(loss)
            tested.append(outer)
        domains, seen = len(train) + len(test), concatenate(tested)
        terms = {
            "cls": torch.stack(before).sum() / domains,
            "meta_test": self.weight * torch.stack(after).sum() / domains,
        }
        return Step(terms, torch.cat(features), seen.fine, seen.ids)

    def _inner_rates(self, gradient: list[Tensor]) -> float | Sequence[Tensor]:
        """The first step of a new optimiser of the run's kind. Adam's moves each weight by the whole rate."""
        return self.rate if self.hparams["optimizer"] == "sgd" else [self.rate / (g.abs() + 1e-8) for g in gradient]
