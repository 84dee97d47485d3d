"""Deep CORAL: Sun and Saenko, ECCV Workshops 2016, in DomainBed's form."""

from typing import Any

from fgdg.data import Batch, Needs
from fgdg.losses.risks import domain_risks
from fgdg.methods.base import Step
from fgdg.methods.base.batches import with_unlabelled
from fgdg.methods.base.domains_apart import WithDomainsApart
from fgdg.ops.domains import mean_of, moment_distance
from fgdg.ops.ranks import gather


class CORAL(WithDomainsApart):
    """Match the mean and covariance of the features between domains (Sun and Saenko, 2016).

    Under the protocol `adaptation`, the unlabelled target images are one more domain.

    Args:
        coral_weight: The γ of the penalty.
    """

    own_needs = Needs(erm_on_one_domain=True, uses_unlabelled=True)

    def __init__(self, coral_weight: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_ranges(coral_weight="[0, inf)")
        self.coral_weight = coral_weight

    def step(self, batch: Batch) -> Step:
        """The cross-entropy, in which each domain counts once, and the penalty."""
        sources = len(self.task.sources)
        images, domain = with_unlabelled(batch, sources)
        features = self.features_by_domain(images, domain)
        pooled, domains = features[: len(batch.ids)], sources + bool(self.task.adapted_to)
        terms = {
            "cls": mean_of(*domain_risks(self.head(pooled), batch.fine, batch.domain, sources)),
            "coral": self.coral_weight * moment_distance(gather(features), gather(domain), domains),
        }
        return Step(terms, pooled, batch.fine, batch.ids)
