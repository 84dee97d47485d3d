"""Informative dropout: Shi, Zhang, Dai, Zhu, Mu and Wang, ICML 2020."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_max_pool2d, avg_pool2d, cross_entropy, pad

from fgdg.data import Batch, Needs
from fgdg.methods.base import Method, Phase, Step
from fgdg.ops.ranks import mean_over_ranks

_RADIUS, _NEIGHBOURS = 3, 9


class InfoDrop(Method):
    """Zero the first map where the image is like its surroundings, as texture is and edges are not (Shi et al., 2020).

    Args:
        infodrop_rate: The number of draws from each channel, over its number of positions.
        infodrop_temperature: The lower, the more of the draws fall on the least informative places.
        infodrop_until: The share of the run after which nothing is dropped. Nothing ever is in evaluation.
    """

    own_needs = Needs(stages=True)

    def __init__(
        self,
        infodrop_rate: float = 1.5,
        infodrop_temperature: float = 0.03,
        infodrop_until: float = 5 / 6,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.check_ranges(infodrop_rate="[0, inf)", infodrop_temperature="(0, inf)", infodrop_until="(0, 1]")
        self.rate, self.sharpness, self.until = infodrop_rate, 1 / infodrop_temperature, infodrop_until
        first = next((layer for layer in self.backbone.modules() if isinstance(layer, nn.Conv2d)), None)
        self.patch, self.stride = (first.kernel_size[0], first.stride[0]) if first else (3, 1)

    def phases(self) -> dict[str, Phase]:
        """In the second, the network gets used to whole maps."""
        return {"dropping": Phase(0), "fine-tuning": Phase(self.until)}

    def step(self, batch: Batch) -> Step:
        """The cross-entropy. What is left of the map is not scaled up."""
        if self.current_phase == "dropping":
            pooled = self.backbone.with_first_map(batch.images, lambda maps: maps * self.kept(batch.images, maps))
        else:
            pooled = self.backbone(batch.images)
        return Step({"cls": cross_entropy(self.head(pooled), batch.fine)}, pooled, batch.fine, batch.ids)

    @torch.no_grad()
    def kept(self, images: Tensor, maps: Tensor) -> Tensor:
        """A mask for maps (B, C, H, W). Each entry is kept with the chance that every draw of its channel misses it."""
        shifts = torch.randint(-_RADIUS, _RADIUS + 1, (_NEIGHBOURS, 2), generator=self.generator).tolist()
        # A position is as informative as the most informative patch below it.
        scores = -_pooled(self.information(images, shifts), maps.shape[2], maps.shape[3]) * self.sharpness
        chances = scores.flatten(1).softmax(1).view_as(scores)
        return self.uniform(*maps.shape) < (1 - chances) ** (self.rate * chances[0].numel())

    def information(self, images: Tensor, shifts: list[list[int]]) -> Tensor:
        """(B, 1, h, w): −log of the mean likeness of each patch of the first convolution to its shifted copies."""
        images = (images - self.backbone.mean) / self.backbone.std
        padded, (height, width) = pad(images, [_RADIUS] * 4), images.shape[2:]
        copies = (padded.narrow(2, _RADIUS + down, height).narrow(3, _RADIUS + right, width) for down, right in shifts)
        squares = torch.stack([(images - copy).square().sum(1) for copy in copies], 1)
        distances = avg_pool2d(squares, self.patch, self.stride, max(0, self.patch - self.stride + 1) // 2).float()
        spread = 2 * mean_over_ranks(distances.mean()).clamp_min(1e-12)
        return -(-distances / spread).exp().mean(1, keepdim=True).clamp_min(1e-30).log()


def _pooled(values: Tensor, height: int, width: int) -> Tensor:
    """Adaptive max pooling. Apple's GPUs take the wrong windows unless one size divides the other."""
    if values.device.type == "mps":
        return adaptive_max_pool2d(values.cpu(), (height, width)).to(values.device)
    return adaptive_max_pool2d(values, (height, width))
