"""The self-distilled vision transformer: Sultana, Naseer, Khan, Khan and Khan, ACCV 2022."""

from typing import Any

import torch
from torch.nn.functional import cross_entropy

from fgdg.data import Batch, Needs
from fgdg.losses.teacher import consistency
from fgdg.methods.base import Method, Step
from fgdg.methods.base.layer_outputs import outputs_of_layers, refuse_compiling


class SDViT(Method):
    """Have a random block of a transformer predict what the last one does (Sultana et al., 2022).

    Args:
        sdvit_weight: The λ of that term.
        sdvit_temperature: The T that softens both predictions.
    """

    own_needs = Needs(tokens=True)

    def __init__(self, sdvit_weight: float = 0.5, sdvit_temperature: float = 3.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check_ranges(sdvit_weight="[0, inf)", sdvit_temperature="(0, inf)")
        refuse_compiling("SDViT", self.hparams["compile"])
        self.weight, self.softening = sdvit_weight, sdvit_temperature

    def step(self, batch: Batch) -> Step:
        """The cross-entropy, and λ (T² / C) KL(last ‖ drawn), whose gradient reaches both sides."""
        blocks = self.backbone.transformer_blocks()
        drawn = blocks[int(torch.randint(len(blocks), (), generator=self.generator))]
        with outputs_of_layers([drawn]) as tokens:
            pooled = self.backbone(batch.images)
        logits, early = self.head(pooled), self.head(self.backbone.pool_tokens(tokens[0]))
        weight = self.weight * self.softening**2 / len(self.task.classes)
        terms = {
            "cls": cross_entropy(logits, batch.fine),
            "distillation": weight * consistency(early, logits, self.softening),
        }
        return Step(terms, pooled, batch.fine, batch.ids)
