"""Group DRO: Sagawa, Koh, Hashimoto and Liang, ICLR 2020."""

from typing import Any

import torch
from torch import Tensor

from fgdg.data import Batch, Needs
from fgdg.losses.risks import domain_risks
from fgdg.methods.base import Step
from fgdg.methods.base.domains_apart import WithDomainsApart


class GroupDRO(WithDomainsApart):
    """Shift weight to the source domains whose loss is highest (Sagawa et al., 2020).

    Args:
        dro_rate: The η by which a domain's loss raises the logarithm of its weight.
    """

    own_needs = Needs(erm_on_one_domain=True)
    log_weights: Tensor

    def __init__(self, dro_rate: float = 0.01, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_ranges(dro_rate="[0, inf)")
        self.dro_rate = dro_rate
        self.register_buffer("log_weights", torch.zeros(len(self.task.sources)))

    def step(self, batch: Batch) -> Step:
        """The weighted cross-entropy. A domain that the batch lacks keeps its weight, and sits the step out."""
        pooled = self.features_by_domain(batch.images, batch.domain)
        risks, present = domain_risks(self.head(pooled), batch.fine, batch.domain, len(self.log_weights))
        before = self.log_weights.where(present, -torch.inf)
        shares = (before + self.dro_rate * risks.detach()).log_softmax(0)
        self.log_weights.copy_((shares + before.logsumexp(0)).where(present, self.log_weights))
        stats = {"dro/largest_weight": self.log_weights.softmax(0).max()}
        return Step({"cls": (shares.exp() * risks).sum()}, pooled, batch.fine, batch.ids, stats)
