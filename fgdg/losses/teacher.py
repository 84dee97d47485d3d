"""A momentum copy of a network, and FACT's consistency with it."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import kl_div
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fgdg.backbones.norms import frozen_statistics


class Teacher(nn.Module):
    """A copy of some layers, run one after another, whose parameters trail theirs.

    Args:
        layers: The student. The same layers are later given to `restart` and `follow`.
        batch_statistics: Run in training mode. Otherwise BatchNorm uses the statistics that the student started with.
    """

    def __init__(self, *layers: nn.Module, batch_statistics: bool = True) -> None:
        super().__init__()
        self.layers = deepcopy(nn.Sequential(*layers)).requires_grad_(False)
        self.batch_statistics = batch_statistics

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        """The copy's output. Its running statistics never move, so that it stays the same on every rank."""
        self.layers.train(self.training and self.batch_statistics)
        with frozen_statistics(self):
            return self.layers(images)

    def restart(self, *layers: nn.Module) -> None:
        """Become an exact copy again."""
        self.layers.load_state_dict(nn.Sequential(*layers).state_dict())

    def follow(self, *layers: nn.Module, momentum: float) -> None:
        """θ_teacher ← momentum · θ_teacher + (1 − momentum) · θ_student."""
        get_ema_multi_avg_fn(momentum)(list(self.parameters()), list(nn.Sequential(*layers).parameters()), None)


def consistency(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """The mean KL(teacher ‖ student) of softened logits (B, classes). As in FACT's code, there is no factor T²."""
    student, teacher = ((logits.float() / temperature).log_softmax(1) for logits in (student, teacher))
    return kl_div(student, teacher, reduction="batchmean", log_target=True)
