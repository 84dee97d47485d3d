"""Invariant risk minimization: Arjovsky, Bottou, Gulrajani and Lopez-Paz, 2019, in DomainBed's form."""

from typing import Any

from torch import Tensor

from fgdg.data import Batch, Needs
from fgdg.losses.risks import domain_risks
from fgdg.methods.base import Method, Phase, Step
from fgdg.methods.base.optimisers import Wait
from fgdg.ops.domains import domain_means, mean_of, members_of
from fgdg.ops.ranks import gather

_STEPS = 500


class IRM(Method):
    """Logits that no source domain would gain by scaling (Arjovsky et al., 2019).

    Args:
        irm_weight: The λ of the penalty.
        irm_steps: The steps in which λ is 1. The optimiser then starts afresh.
        irm_start: A share of the run, in place of those steps.
    """

    own_needs = Needs(batches="per_domain")

    def __init__(
        self, irm_weight: float = 100.0, irm_start: float | None = None, irm_steps: int = _STEPS, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(irm_weight="[0, inf)", irm_start="[0, inf)", irm_steps="[0, inf)")
        self.irm_weight = irm_weight
        self.wait = Wait.checked("irm", irm_steps, irm_start, _STEPS)

    def phases(self) -> dict[str, Phase]:
        """Adam's moments do not suit the jump in the loss."""
        return {"mild": Phase(0), "full penalty": Phase(self.wait.share_of(self.total_steps), fresh_optimiser=True)}

    def step(self, batch: Batch) -> Step:
        """The mean risk, and the penalty, which can be negative."""
        pooled = self.backbone(batch.images)
        logits = self.head(pooled).float()
        risks, present = domain_risks(logits, batch.fine, batch.domain, len(self.task.sources))
        weight = self.irm_weight if self.current_phase == "full penalty" else 1
        terms = {"cls": mean_of(risks, present), "irm": weight * mean_of(self.penalties(logits, batch), present)}
        return Step(terms, pooled, batch.fine, batch.ids)

    def penalties(self, logits: Tensor, batch: Batch) -> Tensor:
        """(sources): ∂CE(s·z)/∂s at s = 1 on a domain's even rows, times the same on its odd rows."""
        slopes = (logits.softmax(1) * logits).sum(1) - logits.gather(1, batch.fine[:, None])[:, 0]
        domain, sources = gather(batch.domain), len(self.task.sources)
        place = members_of(domain, sources).cumsum(1).gather(0, domain[None])[0]
        even, odd = domain_means(gather(slopes), domain + sources * (place % 2), 2 * sources)[0].chunk(2)
        return even * odd
