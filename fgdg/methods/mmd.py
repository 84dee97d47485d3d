"""Maximum mean discrepancy between domains: Li, Pan, Wang and Kot, CVPR 2018, in DomainBed's form."""

from typing import Any

from fgdg.data import Batch, Needs
from fgdg.losses.risks import domain_risks
from fgdg.methods.base import Step
from fgdg.methods.base.domains_apart import WithDomainsApart
from fgdg.ops.domains import kernel_distance, mean_of
from fgdg.ops.ranks import gather

_RATES = [10.0**power for power in range(-3, 4)]


class MMD(WithDomainsApart):
    """Match the features' distributions between source domains, under seven Gaussian kernels (Li et al., 2018).

    Args:
        mmd_weight: The γ of the penalty.
    """

    own_needs = Needs(erm_on_one_domain=True, batches="per_domain")

    def __init__(self, mmd_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_ranges(mmd_weight="[0, inf)")
        self.mmd_weight = mmd_weight

    def step(self, batch: Batch) -> Step:
        """The mean risk, and the mean MMD² over pairs of domains."""
        pooled, sources = self.features_by_domain(batch.images, batch.domain), len(self.task.sources)
        terms = {
            "cls": mean_of(*domain_risks(self.head(pooled), batch.fine, batch.domain, sources)),
            "mmd": self.mmd_weight * kernel_distance(gather(pooled), gather(batch.domain), sources, _RATES),
        }
        return Step(terms, pooled, batch.fine, batch.ids)
