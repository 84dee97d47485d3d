"""Several backbones side by side, named as `first+second`."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fgdg.backbones.base import Backbone, Features, Offers


class Joined(Backbone):
    """Each part sees the same images. Their features are brought to one length, so that none outweighs the others."""

    def __init__(self, parts: Sequence[Backbone]) -> None:
        super().__init__((), sum(part.num_features for part in parts), mean=(0.0,) * 3, std=(1.0,) * 3)
        self.parts = nn.ModuleList(parts)
        self.length = (self.num_features / len(parts)) ** 0.5
        self.offers = Offers(False, second_order=all(part.offers.second_order for part in parts), positions=False)
        if any(part.blueprint for part in parts):
            self.blueprint = {"parts": [part.blueprint for part in parts]}

    def stem(self, normalised: Tensor) -> Features:
        """All of the work, as a map of one position. Each part normalises the images in its own way."""
        features = [normalize(self.checkpointed(part, normalised).float()) for part in self.parts]
        return Features(self.length * torch.cat(features, 1)[:, :, None, None])

    def at_looks(self, images: Tensor, looks: Sequence[float]) -> Tensor:
        """(B, L, num_features). Each part takes the centre of its own map."""
        features = [normalize(cast(Backbone, part).at_looks(images, looks), dim=2) for part in self.parts]
        return self.length * torch.cat(features, 2)

    def stage(self, index: int, features: Features) -> Features:
        """There are none."""
        raise IndexError(index)

    def pool(self, features: Features) -> Tensor:
        """(B, num_features)"""
        return features.map.flatten(1)

    def check_device(self, device: torch.device) -> None:
        """That of each part."""
        for part in self.parts.children():
            assert isinstance(part, Backbone)
            part.check_device(device)
