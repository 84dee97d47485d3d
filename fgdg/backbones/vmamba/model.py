"""The VMamba classifier, and its view as a backbone."""

from typing import Any

import torch
from torch import Tensor, nn

from fgdg.backbones.base import Backbone, Features, Offers
from fgdg.backbones.vmamba import layers
from fgdg.backbones.vmamba.variants import Architecture
from fgdg.ops.scan import check_backend


class VMamba(nn.Module):
    """VMamba on normalised images. Its state dict has the keys of the official v2 files.

    Args:
        architecture: Depths, widths and the kind of block.
        classes: Outputs of the head. With 0 there is no head, and the output is the pooled feature.
        drop_path: Stochastic depth of the last block. It rises linearly from 0 in the first.
    """

    def __init__(self, architecture: Architecture, classes: int = 0, drop_path: float = 0.0) -> None:
        super().__init__()
        self.architecture = architecture
        widths, count = architecture.widths, sum(architecture.depths)
        rates = (drop_path * index / max(count - 1, 1) for index in range(count))
        self.patch_embed = layers.stem(architecture)
        self.layers: Any = nn.ModuleList()
        for width, depth in zip(widths, architecture.depths, strict=True):
            blocks = nn.Sequential(*(layers.Block(width, architecture, next(rates)) for _ in range(depth)))
            downsample = nn.Identity() if width == widths[-1] else layers.downsampling(width, architecture)
            self.layers.append(nn.ModuleDict({"blocks": blocks, "downsample": downsample}))
        head = layers.dense(widths[-1], classes) if classes else nn.Identity()
        self.classifier = nn.ModuleDict({"norm": nn.LayerNorm(widths[-1]), "head": head})

    def forward(self, normalised: Tensor) -> Tensor:
        """Turn normalised images (B, 3, H, W) into logits (B, classes)."""
        return self.classifier["head"](self.pool(self.stage_maps(normalised)[-1]))

    def stage_maps(self, normalised: Tensor) -> list[Tensor]:
        """Turn normalised images (B, 3, H, W) into each stage's map (B, C, H, W), at strides 4, 8, 16 and 32."""
        maps = [self.stem(normalised)]
        for index in range(len(self.layers)):
            maps.append(self.stage(index, maps[-1]))
        return maps[1:]

    def stem(self, normalised: Tensor) -> Tensor:
        """(B, 3, H, W) → (B, C, H/4, W/4)."""
        return layers.channels_first(self.patch_embed(layers.channels_last(normalised)))

    def stage(self, index: int, x: Tensor) -> Tensor:
        """Downsample the previous stage's map (B, C, H, W), unless `index` is 0, and run this stage's blocks."""
        x = layers.channels_last(x)
        if index:
            x = self.layers[index - 1].downsample(x)
        return layers.channels_first(self.layers[index].blocks(x))

    def pool(self, x: Tensor) -> Tensor:
        """Normalise each pixel of the last map (B, C, H, W), and average them to (B, C)."""
        return self.classifier["norm"](layers.channels_last(x)).mean((1, 2))


class VMambaBackbone(Backbone):
    """A headless VMamba under the stage contract."""

    def __init__(self, net: VMamba) -> None:
        super().__init__(net.architecture.widths, net.architecture.widths[-1])
        self.net = net
        self.offers = Offers(second_order=False)

    def check_device(self, device: torch.device) -> None:
        """The scan back end that was asked for must work there."""
        check_backend(device)

    def stem(self, normalised: Tensor) -> Features:
        """(B, 3, H, W) → a map at stride 4."""
        return Features(self.net.stem(normalised))

    def stage(self, index: int, features: Features) -> Features:
        """Downsample, unless `index` is 0, and run the stage's blocks."""
        return Features(self.net.stage(index, features.map))

    def pool(self, features: Features) -> Tensor:
        """The last map → (B, num_features)."""
        return self.net.pool(features.map)
