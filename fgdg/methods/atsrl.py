"""Adversarial teacher-student representation learning: Yang, Cheng, Shiau and Wang, NeurIPS 2021."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from fgdg.backbones.norms import frozen_statistics, in_evaluation_mode
from fgdg.data import Batch, Needs
from fgdg.losses.pairs import distances_between
from fgdg.methods.base import Part, Phase, Update
from fgdg.methods.base.generators import Perturber, generator_width
from fgdg.methods.base.side_networks import SideNetwork, WithSideNetworks
from fgdg.ops.ranks import gather


class ATSRL(WithSideNetworks):
    """A generator pulls a student's features away from its teacher's, and the student pulls back (Yang et al., 2021).

    The backbone is the teacher, which predicts.

    Args:
        atsrl_warmup: The share of the run in which the teacher and the head learn as in ERM. The head then stays.
        atsrl_momentum: The share of the teacher that each later step keeps. The rest is the student's.
        atsrl_width: The generator's channels. By default 32 for images of up to 32 pixels, and otherwise 64.
    """

    own_needs = Needs(domains=2, batches="per_domain")

    def __init__(
        self, atsrl_warmup: float = 0.5, atsrl_momentum: float = 0.999, atsrl_width: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(atsrl_warmup="(0, 1)", atsrl_momentum="[0, 1]", atsrl_width="[1, inf)")
        self.erm_share, self.teacher_momentum = atsrl_warmup, atsrl_momentum
        self.student = SideNetwork(self.backbone)
        self.perturber = Perturber(generator_width(atsrl_width, self.task.image_size))

    def parts(self) -> dict[str, Part]:
        """The three networks."""
        teacher = Part(self.backbone, self.head)
        return {"teacher": teacher, "student": Part(self.student), "generator": Part(self.perturber)}

    def phases(self) -> dict[str, Phase]:
        """The teacher's optimiser works only in the first."""
        return {"warm-up": Phase(0), "adversarial": Phase(self.erm_share)}

    def on_phase_start(self, name: str) -> None:
        """The student starts as the teacher."""
        self.student.backbone.load_state_dict(self.backbone.state_dict())

    def updates(self, batch: Batch) -> Iterator[Update]:
        """The student closes the gap Δ, and the generator opens it again, as far as the margin."""
        if self.current_phase == "warm-up":
            pooled = self.backbone(batch.images)
            yield Update("teacher", {"cls": cross_entropy(self.head(pooled), batch.fine)}, pooled)
            return
        with in_evaluation_mode(self.backbone):
            taught = normalize(self.backbone(batch.images).float(), dim=1)
        novel = batch.images + self.perturber(batch.images)

        pooled = self.student(novel.detach())
        terms = {"cls": cross_entropy(self.head(pooled), batch.fine), "gap": _gaps(taught, pooled).mean()}
        yield Update("student", terms, pooled)

        with frozen_statistics(self.student):
            pooled = self.student(novel)
        terms = {
            "generator_cls": cross_entropy(self.head(pooled), batch.fine),
            "generator_gap": (self.margin(taught, batch.domain) - _gaps(taught, pooled)).relu().mean(),
        }
        yield Update("generator", terms)

    def margin(self, taught: Tensor, domain: Tensor) -> Tensor:
        """The mean distance between the domains' centroids of the teacher's unit features (B, d)."""
        taught, domain = gather(taught), gather(domain)
        centroids = torch.stack([taught[domain == each].mean(0) for each in domain.unique()])
        return distances_between(centroids, centroids).sum() / max(1, len(centroids) * (len(centroids) - 1))

    @torch.no_grad()
    def after_step(self, done: int) -> None:
        """The teacher follows the student, with BatchNorm's statistics."""
        if (done - 1) / self.total_steps >= max(self.erm_share, self.hparams["head_first"]):
            student = self.student.backbone.state_dict()
            for name, values in self.backbone.state_dict().items():
                if values.is_floating_point():
                    values.lerp_(student[name], 1 - self.teacher_momentum)


def _gaps(taught: Tensor, pooled: Tensor) -> Tensor:
    """Δ (B): the squared distances between unit features."""
    return (taught - normalize(pooled.float(), dim=1)).square().sum(1)
