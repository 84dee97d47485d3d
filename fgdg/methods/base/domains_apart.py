"""Methods that compare domains, and so must not let BatchNorm mix them first."""

from typing import Any

import torch
from torch import Tensor

from fgdg.backbones.norms import batch_norms
from fgdg.methods.base.method import Method
from fgdg.ops import ranks
from fgdg.ops.domains import members_of


class WithDomainsApart(Method, register=False):
    """Each domain's images are normalised by their own statistics, as in DomainBed.

    Args:
        domains_apart: Pass each domain through the backbone alone, if it has live BatchNorm and the batch has two
            images of every domain.
    """

    def __init__(self, domains_apart: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.domains_apart = domains_apart

    def features_by_domain(self, images: Tensor, domain: Tensor) -> Tensor:
        """The pooled features (B, num_features) of images (B, 3, H, W), in their order."""
        if not (self.domains_apart and any(norm.training for norm in batch_norms(self.backbone))):
            return self.backbone(images)
        counts = members_of(domain, len(self.task.sources) + bool(self.task.adapted_to)).sum(1)
        # SyncBatchNorm needs the same number of passes on every rank.
        fewest, *sizes = torch.cat([ranks.gather(counts).min()[None], counts]).tolist()
        if fewest < 2:
            return self.backbone(images)
        order = domain.argsort(stable=True)
        return torch.cat([self.backbone(part) for part in images[order].split(sizes)])[order.argsort()]
