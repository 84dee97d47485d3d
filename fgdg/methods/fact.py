"""FACT: Xu, Zhang, Zhang, Wang and Tian, CVPR 2021. `docs/fact_dml.md` maps its equations to this code."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fgdg.data import Batch, Needs
from fgdg.losses.teacher import Teacher, consistency
from fgdg.methods.base import Method, Step
from fgdg.ops.fourier import mix_amplitudes


class FACT(Method):
    """Fourier augmented co-teacher (Xu et al., CVPR 2021).

    Args:
        amplitude_mix: The η: the partner's share of an image's amplitude is drawn from 0 to this.
        teacher_weight: The β of the two consistency terms.
        teacher_ramp: Share of the run over which β rises.
        teacher_temperature: Softens the logits that are compared.
        teacher_momentum: The share of the teacher that each optimiser step keeps.
    """

    own_needs = Needs(pairs_neighbours=True)

    def __init__(
        self,
        amplitude_mix: float = 1.0,
        teacher_weight: float = 2.0,
        teacher_ramp: float = 0.1,
        teacher_temperature: float = 10.0,
        teacher_momentum: float = 0.9995,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(amplitude_mix="[0, 1]", teacher_ramp="[0, 1]", teacher_momentum="[0, 1]")
        self.check_ranges(teacher_weight="[0, inf)", teacher_temperature="(0, inf)")
        self.amplitude_mix, self.teacher_weight, self.teacher_ramp = amplitude_mix, teacher_weight, teacher_ramp
        self.teacher_temperature, self.teacher_momentum = teacher_temperature, teacher_momentum
        self.teacher = Teacher(self.backbone, self.head)

    def step(self, batch: Batch) -> Step:
        """The terms of FACT-DML's Eq. 17, with the cross-entropies halved as in FACT's code."""
        views = torch.cat([batch.images, self.mix(batch.images)])
        self.teacher.batch_statistics = not self.statistics_frozen
        taught_original, taught_mixed = self.teacher(views).chunk(2)
        pooled = self.backbone(views)
        original, mixed = self.head(pooled).chunk(2)
        terms = {
            "cls": cross_entropy(original, batch.fine) / 2,
            "cls_mixed": cross_entropy(mixed, batch.fine) / 2,
            "teacher": self.beta * consistency(original, taught_mixed, self.teacher_temperature),
            "teacher_mixed": self.beta * consistency(mixed, taught_original, self.teacher_temperature),
        }
        return Step(terms, pooled, batch.fine.repeat(2), batch.ids.repeat(2))

    def mix(self, images: Tensor) -> Tensor:
        """Mix rows 0 and 1, 2 and 3 and so on, with one share a pair. An odd row out takes row 0's amplitude."""
        rows = torch.arange(len(images), device=images.device)
        share = self.amplitude_mix * self.uniform(len(images))[rows - rows % 2]
        return mix_amplitudes(images, None, share)

    @property
    def beta(self) -> float:
        """The consistency weight now: β · exp(−5 (1 − t)²), where t goes from 0 to 1 over the ramp."""
        done = min(1, self.progress / self.teacher_ramp) if self.teacher_ramp else 1
        return self.teacher_weight * math.exp(-5 * (1 - done) ** 2)

    def on_train_start(self) -> None:
        """The student may have been given other weights since it was built."""
        super().on_train_start()
        if self.global_step == 0:
            self.teacher.restart(self.backbone, self.head)

    def after_step(self, done: int) -> None:
        """The teacher is the plain mean of the students so far, until the momentum is the slower of the two."""
        self.teacher.follow(self.backbone, self.head, momentum=min(1 - 1 / (done + 1), self.teacher_momentum))
