"""DANN in DomainBed's form, in which the discriminator and the classifier take turns."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fgdg.data import Batch, Needs
from fgdg.methods.base import MultiStepMethod, Part, Update


class AlternatingDANN(MultiStepMethod):
    """A step trains either a discriminator between the domains, or the classifier against it (Ganin et al., 2016).

    Args:
        dann_weight: The λ of the discriminator's loss in the classifier's.
        critic_lr: The discriminator's rate. By default `lr`.
        critic_weight_decay: The discriminator's.
        critic_steps: Steps of the discriminator for each of the classifier.
        critic_penalty: Weight of the squared gradient of the discriminator's loss with respect to its input.
        critic_width: Of its hidden layers.
        critic_depth: How many linear layers it has.
        critic_dropout: In its hidden layers.
    """

    own_needs = Needs(domains=2)

    def __init__(
        self,
        dann_weight: float = 1.0,
        critic_lr: float | None = None,
        critic_weight_decay: float = 0.0,
        critic_steps: int = 1,
        critic_penalty: float = 0.0,
        critic_width: int = 256,
        critic_depth: int = 3,
        critic_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(dann_weight="[0, inf)", critic_weight_decay="[0, inf)", critic_penalty="[0, inf)")
        self.check_ranges(critic_steps="[1, inf)", critic_width="[1, inf)", critic_depth="[2, inf)")
        self.check_ranges(critic_lr="(0, inf)", critic_dropout="[0, 1)")
        self.dann_weight = dann_weight
        self.critic_steps = critic_steps
        self.critic_penalty = critic_penalty
        self.critic_settings: dict[str, Any] = {
            "lr": critic_lr or self.hparams["lr"],
            "weight_decay": critic_weight_decay,
        }
        self.discriminator = nn.Sequential()
        for width in [self.backbone.num_features, *[critic_width] * (critic_depth - 2)]:
            self.discriminator.extend([nn.Linear(width, critic_width), nn.Dropout(critic_dropout), nn.ReLU()])
        self.discriminator.append(nn.Linear(critic_width, len(self.task.sources)))

    def parts(self) -> dict[str, Part]:
        """Two optimisers."""
        critic = Part(*self.critic_layers(), **self.critic_settings)
        return {"classifier": Part(self.backbone, self.head), "critic": critic}

    def updates(self, batch: Batch) -> Iterator[Update]:
        """One update: that of the classifier after every `critic_steps` of the discriminator."""
        critic_s_turn = (self.global_step + 1) % (self.critic_steps + 1) < self.critic_steps
        with torch.set_grad_enabled(not critic_s_turn):
            pooled = self.backbone(batch.images)
        domain = self.domain_loss(pooled, batch)
        if critic_s_turn:
            yield Update("critic", {"domain": domain})
        else:
            terms = {"cls": cross_entropy(self.head(pooled), batch.fine), "against": -self.dann_weight * domain}
            yield Update("classifier", terms, pooled)

    def domain_loss(self, pooled: Tensor, batch: Batch) -> Tensor:
        """The discriminator's cross-entropy, with its gradient penalty."""
        inputs = self.critic_input(pooled, batch).float().requires_grad_()
        with torch.autocast(self.device.type, enabled=False):
            losses = cross_entropy(self.discriminator(inputs), batch.domain, reduction="none")
            loss = (self.image_weights(batch) * losses).mean()
            if not self.critic_penalty:
                return loss
            (gradient,) = torch.autograd.grad(losses.sum(), inputs, create_graph=True)
            return loss + self.critic_penalty * gradient.square().sum(1).mean()

    def critic_layers(self) -> list[nn.Module]:
        """Those that the discriminator's optimiser trains."""
        return [self.discriminator]

    def critic_input(self, pooled: Tensor, batch: Batch) -> Tensor:
        """What the discriminator sees (B, num_features)."""
        return pooled

    def image_weights(self, batch: Batch) -> Tensor | float:
        """Of each image in the discriminator's mean loss."""
        return 1.0
