"""All that a method may assume about a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fgdg.backbones.norms import frozen_statistics
from fgdg.backbones.recomputing import NetworkSnapshot
from fgdg.errors import FgdgError, setting

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Edit = Callable[[int, Tensor], Tensor]
"""Is given a stage's index, counted from 0, and its map (B, C, H, W). Returns the map that flows on."""


@dataclass(frozen=True)
class Offers:
    """What a backbone can do besides pooling. Start-up checks a method's needs against it."""

    stages: bool = True
    """It has maps that `edit` can read and change."""
    tokens: bool = False
    """It is a transformer with `transformer_blocks` and `pool_tokens`."""
    text: bool = False
    """It has a text tower for `class_vectors`."""
    second_order: bool = True
    """Its gradients can be differentiated again, if attention runs on torch's math back end."""
    positions: bool = True
    """`pool` also takes any one position of what `encode` gives."""


class Features(NamedTuple):
    """What one stage hands to the next."""

    map: Tensor
    """(B, C, H, W), in any memory format."""
    tokens: Tensor | None = None
    """(B, T, C): a token model's class and register tokens."""

    def centre(self, share: float) -> "Features":
        """That central share of each side, enlarged to the map's size, so that any pooling takes it.

        The class and register tokens describe what fills the image. They stay beside a centre of half the side or
        more. They would drown a smaller one, so its mean takes their place.
        """
        if share == 1:
            return self
        rows, columns = (_central_positions(side, share) for side in self.map.shape[2:])
        if (len(set(rows)), len(set(columns))) == self.map.shape[2:]:
            return self
        maps = self.map[:, :, rows][:, :, :, columns]
        if self.tokens is None or share >= 0.5:
            return Features(maps, self.tokens)
        return Features(maps, maps.mean((2, 3))[:, None].expand_as(self.tokens))


class Fork(NamedTuple):
    """A plain and an edited pass over the same images."""

    maps: list[Tensor]
    """(B, C, H, W) for each stage of the plain pass."""
    pooled: Tensor
    """(B, num_features), of the plain pass."""
    edited: Tensor
    """(B, num_features), of the edited pass."""


class Backbone(nn.Module, ABC):
    """An image encoder whose stages' maps can be read and changed on the way. A subclass writes three methods.

    Args:
        widths: Channels of each stage's map.
        num_features: Width of the pooled feature.
        mean: Per-channel mean that the weights expect to be taken off images in [0, 1].
        std: Per-channel deviation, likewise.
    """

    mean: Tensor
    std: Tensor
    stem_gives_map = True
    """Whether `stem` can run alone, and has layers."""
    look = 1.0
    """The central share of each side of the last map that makes the feature. The network sees the whole image."""

    def __init__(
        self,
        widths: Sequence[int],
        num_features: int,
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        super().__init__()
        self.widths = tuple(widths)
        self.num_features = num_features
        self.name = f"{type(self).__module__}.{type(self).__qualname__}"
        """What checkpoints and results call it. `create_backbone` builds it again from this."""
        self.blueprint: dict[str, Any] | None = None
        """The architecture as plain values, if it came from the network and the name alone does not give it."""
        self.offers = Offers(stages=bool(self.widths))
        self.recompute = False
        """Activation checkpointing: keep only each stage's input, and run the stage again in the backward pass."""
        self._compile_options: dict[str, Any] | None = None
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    @abstractmethod
    def stem(self, normalised: Tensor) -> Features:
        """Turn normalised images (B, 3, H, W) into the input of stage 0."""

    @abstractmethod
    def stage(self, index: int, features: Features) -> Features:
        """Run stage `index`, counted from 0, on the output of the stem or of the stage before."""

    @abstractmethod
    def pool(self, features: Features) -> Tensor:
        """Turn the last stage's output into (B, num_features). It must read the map, not the tokens alone."""

    def forward(self, images: Tensor, edit: Edit | None = None) -> Tensor:
        """Turn RGB images (B, 3, H, W) in [0, 1] into pooled features (B, num_features).

        Args:
            images: The backbone normalises them itself.
            edit: Called once after each stage, in order. It must not change the map in place.
        """
        return self.pool_look(self.encode(images, edit))

    def pool_look(self, features: Features) -> Tensor:
        """`pool` of the part of the last stage's output that `look` names."""
        return self.pool(features.centre(self.look))

    def at_looks(self, images: Tensor, looks: Sequence[float]) -> Tensor:
        """(B, L, num_features): what `forward` would give with each of L looks, from one pass."""
        features = self.encode(images)
        return torch.stack([self.pool(features.centre(look)).float() for look in looks], 1)

    def encode(self, images: Tensor, edit: Edit | None = None) -> Features:
        """All of `forward` but the pooling."""
        features = self.embed(images)
        for index in range(len(self.widths)):
            features = _edited(self.run(index, features), index, edit)
        return features

    def with_first_map(self, images: Tensor, edit: Callable[[Tensor], Tensor]) -> Tensor:
        """`forward`, with a change to the earliest map (B, C, H, W) within reach: the stem's, or else stage 0's."""
        if not self.stem_gives_map:
            return self(images, lambda index, maps: maps if index else edit(maps))
        features = self.embed(images)
        features = features._replace(map=edit(features.map))
        for index in range(len(self.widths)):
            features = self.run(index, features)
        return self.pool_look(features)

    def fork(self, images: Tensor, edit: Edit, first: int = 0, track_statistics: bool = False) -> Fork:
        """Run a plain and an edited pass, which share all up to the output of stage `first`.

        Args:
            images: (B, 3, H, W) in [0, 1].
            edit: Called in the edited pass, from stage `first` on.
            first: Counted from 0.
            track_statistics: Let the edited pass move BatchNorm's running statistics too.
        """
        plain = edited = self.embed(images)
        maps = []
        for index in range(len(self.widths)):
            plain = self.run(index, plain)
            maps.append(plain.map)
            if index == first:
                edited = _edited(plain, index, edit)
            elif index > first:
                with nullcontext() if track_statistics else frozen_statistics(self):
                    edited = _edited(self.run(index, edited), index, edit)
        return Fork(maps, self.pool_look(plain), self.pool_look(edited))

    def trace(self, images: Tensor) -> list[Features]:
        """The output of the stem, if it stands alone, and of each stage. The last is what `pool` reads."""
        outputs = [self.embed(images)]
        for index in range(len(self.widths)):
            outputs.append(self.run(index, outputs[-1]))
        return outputs

    def embed(self, images: Tensor) -> Features:
        """Turn RGB images (B, 3, H, W) in [0, 1] into the input of stage 0."""
        return self.stem((images - self.mean) / self.std)

    def run(self, index: int, features: Features) -> Features:
        """Run stage `index`, checkpointed if `recompute` is set."""
        return self.checkpointed(self.compiled(type(self).stage), index, features)

    def checkpointed(self, part: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a part of the network. If `recompute` is set, it keeps only its inputs for the backward pass."""
        if not (self.recompute and torch.is_grad_enabled()):
            return part(*args, **kwargs)
        contexts = (nullcontext(), NetworkSnapshot(self))
        return checkpoint(part, *args, use_reentrant=False, context_fn=lambda: contexts, **kwargs)

    def compile(self, **options: Any) -> None:
        """Train each stage through `torch.compile`. Edits run between the stages, and weights keep their names.

        Evaluation stays as it is, since scores and figures would each wait for a compilation of their own.
        """
        # Dynamo would take the stages' sizes for one size that varies, and inductor fails on VMamba's strides then.
        self._compile_options = {"dynamic": False} | options

    def compiled(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """One of the class's methods, bound, and compiled if `compile` was called."""
        if self._compile_options is None or not self.training or torch.compiler.is_compiling():
            return partial(method, self)
        # One function serves each stage, mode and batch size, which is more forms than dynamo allows by default.
        roomy = torch._dynamo.config.patch(recompile_limit=64)
        return partial(roomy(torch.compile(method, **self._compile_options)), self)

    def check_device(self, device: torch.device) -> None:
        """Raise FgdgError before training starts if the backbone cannot run on `device` as it was told to."""

    def transformer_blocks(self) -> Sequence[nn.Module]:
        """With `offers.tokens`: the blocks in order. Each maps tokens (B, L, C) to tokens, and has an `mlp`."""
        raise self._lacks("is not a plain transformer", "a ViT such as deit_small_patch16_224")

    def pool_tokens(self, tokens: Tensor) -> Tensor:
        """With `offers.tokens`: pool any block's output (B, L, C) to (B, num_features), as the last one's is."""
        raise self._lacks("is not a plain transformer", "a ViT such as deit_small_patch16_224")

    def class_vectors(self, names: Sequence[str], templates: Sequence[str] = ("a photo of a {}.",)) -> Tensor:
        """With `offers.text`: rows (classes, num_features) for which `normalize(pooled) @ rows.T` is zero-shot logits.

        Args:
            names: The classes, in words.
            templates: Prompts in which `{}` stands for the name. A class's embeddings are averaged.
        """
        raise self._lacks("has no text tower", "an open_clip model such as ViT-B-16.openai")

    def _lacks(self, what: str, instead: str) -> FgdgError:
        return FgdgError(f"the backbone {self.name} {what}", f"set {setting('model.backbone')} to {instead}")


def _central_positions(side: int, share: float) -> list[int]:
    """For each of `side` evenly spaced points in the central share of an axis, the position that it falls on."""
    first_half = [int(side * (1 - share) / 2 + (place + 0.5) * share) for place in range(side // 2)]
    return [*first_half, *[side // 2] * (side % 2), *(side - 1 - position for position in reversed(first_half))]


def _edited(features: Features, index: int, edit: Edit | None) -> Features:
    return features if edit is None else Features(edit(index, features.map), features.tokens)
