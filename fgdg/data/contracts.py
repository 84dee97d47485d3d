"""What data and methods know of each other."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from torch import Tensor

from fgdg.formats.makeup import Makeup

Batches = Literal["mixed", "per_domain", "one_domain"]
"""What a batch holds: images of any sources; equally many of each source, one source after another; or of one."""


class Batch(NamedTuple):
    """Images and their labels."""

    images: Tensor
    """(B, 3, H, W), RGB in [0, 1]."""
    fine: Tensor
    """(B), indices into `Task.classes`."""
    coarse: Tensor
    """(B, levels), in the order of `Task.levels`."""
    domain: Tensor
    """(B), indices into the sources followed by the targets."""
    ids: Tensor
    """(B), row numbers in the data module's `rows`. An evaluation batch's padding has -1."""

    @property
    def unlabelled(self) -> Tensor | None:
        """(B, 3, H, W), target images without their labels. None unless the run's protocol is `adaptation`."""
        return getattr(self, "_unlabelled", None)


class _BatchWithUnlabelled(Batch):
    """Unlike a NamedTuple itself, its subclass can hold more than its fields."""

    _unlabelled: Tensor


class AdaptationBatch(NamedTuple):
    """What the training loader gives under the protocol `adaptation`.

    Lightning and DDP rebuild a tuple from its fields when they move it, so the two parts are joined only afterwards.
    """

    labelled: Batch
    unlabelled: Tensor


def joined(batch: Batch | AdaptationBatch) -> Batch:
    """What a training loader gave, as a `Batch` with its `unlabelled` images if there are any."""
    if not isinstance(batch, AdaptationBatch):
        return batch
    whole = _BatchWithUnlabelled(*batch.labelled)
    whole._unlabelled = batch.unlabelled
    return whole


@dataclass(frozen=True)
class Needs:
    """What a method asks of its data and backbone. Start-up provides it or says why it cannot.

    Args:
        images_per_class: How many images of a class should meet in a batch.
        domains: The fewest source domains.
        coarse_labels: Whether it cannot do without a coarse level.
        pretrained: Whether it cannot do without pretrained weights.
        erm_on_one_domain: Whether its own term vanishes with one source, so that a run on one is warned.
        second_order: Whether it differentiates through a gradient of the backbone.
        tokens: Whether it reads or changes a transformer's blocks and tokens.
        stages: Whether it reads or edits the backbone's feature maps.
        unlabelled: Whether it cannot do without unlabelled target images.
        uses_unlabelled: Whether it trains on unlabelled target images when a run offers them.
        batches: How its batches are made up. `one_domain` holds in evaluation too.
        pairs_neighbours: Whether it pairs each image with the next, so that the sources must not follow one another.
    """

    images_per_class: int = 1
    domains: int = 1
    coarse_labels: bool = False
    pretrained: bool = False
    erm_on_one_domain: bool = False
    second_order: bool = False
    tokens: bool = False
    stages: bool = False
    unlabelled: bool = False
    uses_unlabelled: bool = False
    batches: Batches = "mixed"
    pairs_neighbours: bool = False

    @property
    def makeup(self) -> Makeup:
        """What it asks of its batches."""
        return Makeup(self.batches, self.images_per_class)
