"""Conditional DANN: Li, Tian, Gong, Liu, Liu, Zhang and Tao, ECCV 2018, in DomainBed's form."""

from typing import Any

from torch import Tensor, nn

from fgdg.data import Batch
from fgdg.methods.alternating_dann import AlternatingDANN
from fgdg.ops.ranks import gather


class CDANN(AlternatingDANN):
    """DANN whose discriminator is told the class, and weighs the classes equally (Li et al., 2018)."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.class_embeddings = nn.Embedding(len(self.task.classes), self.backbone.num_features)

    def critic_layers(self) -> list[nn.Module]:
        """The embeddings learn with the discriminator."""
        return [self.discriminator, self.class_embeddings]

    def critic_input(self, pooled: Tensor, batch: Batch) -> Tensor:
        """The feature plus its class's embedding."""
        return pooled + self.class_embeddings(batch.fine)

    def image_weights(self, batch: Batch) -> Tensor:
        """(B). Each class of the global batch gets 1 / C of the loss, where DomainBed's C is its largest label + 1."""
        everyone = gather(batch.fine)
        classmates = (batch.fine[:, None] == everyone).sum(1)
        return len(everyone) / (classmates * (everyone.max() + 1))
