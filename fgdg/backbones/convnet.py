"""The four-layer network of Digits-DG (Zhou et al., AAAI 2020)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from fgdg.backbones.base import Backbone, Features
from fgdg.backbones.weights import load_exactly, read_state_dict
from fgdg.errors import FgdgError, require, setting

_WIDTH = 64


class ConvNet(Backbone):
    """Four stages of a 3 x 3 convolution, ReLU and max-pooling. A 32-pixel image ends as 64 x 2 x 2 features."""

    stem_gives_map = False

    def __init__(self) -> None:
        super().__init__([_WIDTH] * 4, _WIDTH * 2 * 2, mean=[0.5] * 3, std=[0.5] * 3)
        layers = [nn.Conv2d(inputs, _WIDTH, 3, padding=1) for inputs in (3, _WIDTH, _WIDTH, _WIDTH)]
        for layer in layers:
            assert layer.bias is not None
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.layers = nn.ModuleList(layers)

    def stem(self, normalised: Tensor) -> Features:
        """Only a change to channels-last memory, where convolutions and pooling run fastest."""
        return Features(normalised.contiguous(memory_format=torch.channels_last))

    def stage(self, index: int, features: Features) -> Features:
        """ReLU and the maximum commute, so pooling first gives the same map for a quarter of the work."""
        return Features(max_pool2d(self.layers[index](features.map), 2).relu())

    def pool(self, features: Features) -> Tensor:
        """The flattened map. Other image sizes are first averaged to 2 x 2."""
        maps = features.map
        if maps.shape[2:] == (2, 2):
            return maps.flatten(1)
        # Adaptive pooling, written out: Apple's GPUs refuse it for odd maps, and CUDA's is not deterministic.
        quarters = [maps[:, :, rows, columns] for rows in _halves(maps.shape[2]) for columns in _halves(maps.shape[3])]
        return torch.stack([quarter.mean((2, 3)) for quarter in quarters], 2).flatten(1)


def _halves(length: int) -> tuple[slice, slice]:
    """They share the middle of an odd length."""
    return slice((length + 1) // 2), slice(length // 2, None)


def create_convnet(pretrained: bool | str, image_size: int) -> ConvNet:
    """The network with random weights, or with those in a file."""
    require(image_size >= 16, "data.image_size", image_size, "at least 16 for convnet, which halves it four times")
    if pretrained is True:
        raise FgdgError("convnet has no released weights", f"set {setting('model.pretrained')} to false or to a file")
    model = ConvNet()
    if pretrained:
        remedy = f"give a saved `model.backbone.state_dict()`, or start from a checkpoint with {setting('init_from')}"
        load_exactly(model, read_state_dict(pretrained), pretrained, remedy)
    return model
