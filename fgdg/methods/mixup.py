"""Mixup across domains: Zhang, Cisse, Dauphin and Lopez-Paz, ICLR 2018, in DomainBed's form."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgdg.data import Batch, Needs
from fgdg.methods.base import Step
from fgdg.methods.base.domains_apart import WithDomainsApart
from fgdg.ops.draws import symmetric_beta
from fgdg.ops.ranks import gather, own_rows


class Mixup(WithDomainsApart):
    """Blend each image, and its label, with one from another source domain (Zhang et al., 2018).

    Args:
        mixup_alpha: The share of each pair of domains is drawn from Beta(α, α).
    """

    own_needs = Needs(erm_on_one_domain=True)

    def __init__(self, mixup_alpha: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_ranges(mixup_alpha="(0, inf)")
        self.alpha = mixup_alpha

    def step(self, batch: Batch) -> Step:
        """The cross-entropy with both labels."""
        partner, share = map(own_rows, self.pairs(gather(batch.domain)))
        blends = gather(batch.images)[partner].lerp(batch.images, share[:, None, None, None])
        pooled = self.features_by_domain(blends, batch.domain)
        logits = self.head(pooled).float()
        own, other = (cross_entropy(logits, y, reduction="none") for y in (batch.fine, gather(batch.fine)[partner]))
        return Step({"cls": other.lerp(own, share).mean()}, pooled, batch.fine, batch.ids)

    def pairs(self, domain: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's partner (B), from the next domain of a random cycle, and its own share (B)."""
        present = domain.unique()
        cycle = [
            (domain == index).nonzero()[:, 0]
            for index in present[torch.randperm(len(present), generator=self.generator)]
        ]
        drawn = symmetric_beta(torch.rand(len(cycle), generator=self.generator), self.alpha)
        partner, share = torch.empty_like(domain), torch.empty(len(domain), device=domain.device)
        # An image keeps the larger share, so that the plug-in may take the blend for an image of its class.
        for rows, others, value in zip(cycle, cycle[1:] + cycle[:1], drawn.maximum(1 - drawn).tolist(), strict=True):
            partner[rows], share[rows] = others[torch.arange(len(rows)) % len(others)], value
        return partner, share
