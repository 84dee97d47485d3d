"""Fishr: Rame, Dancette and Cord, ICML 2022, in DomainBed's form."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from fgdg.data import Batch, Needs
from fgdg.methods.base import Method, Phase, Step
from fgdg.methods.base.optimisers import Wait
from fgdg.ops.domains import mean_of, members_of
from fgdg.ops.ranks import gather, gather_all

_STEPS = 1500


class Fishr(Method):
    """Match between source domains how much the head's gradient varies from image to image (Rame et al., 2022).

    Args:
        fishr_weight: The λ of the penalty.
        fishr_steps: The steps in which λ is 0. The optimiser then starts afresh.
        fishr_start: A share of the run, in place of those steps.
        fishr_decay: The share of the running variances that each batch keeps.
    """

    own_needs = Needs(erm_on_one_domain=True, batches="per_domain")
    running_variances: Tensor

    def __init__(
        self,
        fishr_weight: float = 1000.0,
        fishr_start: float | None = None,
        fishr_decay: float = 0.95,
        fishr_steps: int = _STEPS,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(fishr_weight="[0, inf)", fishr_start="[0, inf)", fishr_steps="[0, inf)", fishr_decay="[0, 1)")
        self.fishr_weight, self.fishr_decay = fishr_weight, fishr_decay
        self.wait = Wait.checked("fishr", fishr_steps, fishr_start, _STEPS)
        shape = len(self.task.sources), len(self.task.classes), self.backbone.num_features + 1
        self.register_buffer("running_variances", torch.zeros(shape))

    def phases(self) -> dict[str, Phase]:
        """Adam's moments do not suit the jump in the loss. With one source there is none."""
        later = Phase(self.wait.share_of(self.total_steps), fresh_optimiser=len(self.task.sources) > 1)
        return {"plain": Phase(0), "penalty": later}

    def step(self, batch: Batch) -> Step:
        """The cross-entropy, and the mean squared gap between a domain's running variances and their mean."""
        pooled, read = self.backbone(batch.images), list[Tensor]()
        with self.head.register_forward_hook(lambda _, inputs, __: read.extend(inputs)):  # As `dropout` leaves them.
            logits = self.head(pooled)
        variances, present = self.gradient_variances(read[0], logits, batch)
        # Divided by 1 − decay, so that this batch's variances have their full gradient.
        smoothed = variances + self.fishr_decay / (1 - self.fishr_decay) * self.running_variances
        running = (1 - self.fishr_decay) * smoothed.detach()
        self.running_variances.copy_(running.where(present[:, None, None], self.running_variances))
        penalty = mean_of((smoothed - mean_of(smoothed, present)).square(), present).mean()
        weight = self.fishr_weight if self.current_phase == "penalty" else 0
        return Step(
            {"cls": cross_entropy(logits, batch.fine), "fishr": weight * penalty}, pooled, batch.fine, batch.ids
        )

    def gradient_variances(self, pooled: Tensor, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The variance (sources, classes, d + 1) of each image's gradient (p − onehot) ⊗ [f, 1], and who is present."""
        with torch.autocast(self.device.type, enabled=False):
            errors = logits.float().softmax(1) - members_of(batch.fine, logits.shape[1]).T.float()
            errors, inputs = gather_all(errors, pad(pooled.float(), (0, 1), value=1))
            members = members_of(gather(batch.domain), len(self.task.sources))
            shares = (members / members.sum(1, keepdim=True).clamp_min(1))[:, None]
            # As products over the batch, so that no image's own gradient is built.
            mean, square = (shares * errors.T) @ inputs, (shares * errors.T.square()) @ inputs.square()
            return square - mean.square(), members.any(1)
