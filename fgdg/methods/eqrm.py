"""Empirical quantile risk minimization: Eastwood and others, NeurIPS 2022, in DomainBed's form."""

from typing import Any

from fgdg.data import Batch, Needs
from fgdg.losses.risks import domain_risks, risk_quantile
from fgdg.methods.base import Phase, Step
from fgdg.methods.base.domains_apart import WithDomainsApart
from fgdg.methods.base.optimisers import Wait
from fgdg.ops.domains import mean_of

_STEPS = 2500


class EQRM(WithDomainsApart):
    """Minimise a quantile of the distribution of the domains' risks (Eastwood et al., 2022).

    Args:
        eqrm_quantile: The share of domains that should lie below the loss.
        eqrm_steps: The steps that minimise the mean risk. The optimiser then starts afresh.
        eqrm_start: A share of the run, in place of those steps.
        eqrm_lr: Takes the place of `lr` from then on.
    """

    own_needs = Needs(domains=2, batches="per_domain")

    def __init__(
        self,
        eqrm_quantile: float = 0.75,
        eqrm_start: float | None = None,
        eqrm_lr: float = 1e-6,
        eqrm_steps: int = _STEPS,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(eqrm_quantile="(0, 1)", eqrm_start="[0, inf)", eqrm_steps="[0, inf)", eqrm_lr="(0, inf)")
        self.quantile, self.eqrm_lr = eqrm_quantile, eqrm_lr
        self.wait = Wait.checked("eqrm", eqrm_steps, eqrm_start, _STEPS)

    def phases(self) -> dict[str, Phase]:
        """The burn-in, and then the quantile at its own rate."""
        later = Phase(
            self.wait.share_of(self.total_steps), fresh_optimiser=True, lr_scale=self.eqrm_lr / self.hparams["lr"]
        )
        return {"burn_in": Phase(0), "quantile": later}

    def step(self, batch: Batch) -> Step:
        """The mean risk, and how far the quantile lies above it."""
        pooled = self.features_by_domain(batch.images, batch.domain)
        risks, present = domain_risks(self.head(pooled), batch.fine, batch.domain, len(self.task.sources))
        mean = mean_of(risks, present)
        loss = risk_quantile(risks, present, self.quantile) if self.current_phase == "quantile" else mean
        return Step({"cls": mean, "eqrm": loss - mean}, pooled, batch.fine, batch.ids)
