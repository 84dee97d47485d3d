"""Variance risk extrapolation: Krueger and others, ICML 2021, in DomainBed's form."""

from typing import Any

from fgdg.data import Batch, Needs
from fgdg.losses.risks import domain_risks
from fgdg.methods.base import Method, Phase, Step
from fgdg.methods.base.optimisers import Wait
from fgdg.ops.domains import mean_of

_STEPS = 500


class VREx(Method):
    """Make the source domains' risks equal (Krueger et al., 2021).

    Args:
        vrex_weight: The λ of the risks' variance.
        vrex_steps: The steps in which λ is 1. The optimiser then starts afresh.
        vrex_start: A share of the run, in place of those steps.
    """

    own_needs = Needs(erm_on_one_domain=True, batches="per_domain")

    def __init__(
        self, vrex_weight: float = 10.0, vrex_start: float | None = None, vrex_steps: int = _STEPS, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(vrex_weight="[0, inf)", vrex_start="[0, inf)", vrex_steps="[0, inf)")
        self.vrex_weight = vrex_weight
        self.wait = Wait.checked("vrex", vrex_steps, vrex_start, _STEPS)

    def phases(self) -> dict[str, Phase]:
        """Adam's moments do not suit the jump in the loss. With one source there is none."""
        later = Phase(self.wait.share_of(self.total_steps), fresh_optimiser=len(self.task.sources) > 1)
        return {"mild": Phase(0), "full penalty": later}

    def step(self, batch: Batch) -> Step:
        """The mean and the population variance of the risks."""
        pooled = self.backbone(batch.images)
        risks, present = domain_risks(self.head(pooled), batch.fine, batch.domain, len(self.task.sources))
        mean, weight = mean_of(risks, present), self.vrex_weight if self.current_phase == "full penalty" else 1
        terms = {"cls": mean, "vrex": weight * mean_of((risks - mean).square(), present)}
        return Step(terms, pooled, batch.fine, batch.ids)
