"""Any network as a backbone: it runs as it is, and forward hooks reach the maps of its stages."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from fgdg.backbones.base import IMAGENET_MEAN, IMAGENET_STD, Backbone, Edit, Features, Fork, Offers
from fgdg.backbones.layouts import Layout
from fgdg.backbones.norms import frozen_statistics, in_evaluation_mode
from fgdg.backbones.stage_search import likely_stages, thinned
from fgdg.errors import FgdgError, listing, setting


class HookedBackbone(Backbone):
    """A network that maps normalised images to features (B, D), or to a map or tokens, which are then averaged.

    One trial image shows its widths, and which of its layers give maps that reach the pooled feature.

    Args:
        model: If it has `stage_names`, the layers of those names are its stages.
        image_size: The side of the images it will see.
        mean: Per-channel mean that the weights expect to be taken off images in [0, 1].
        std: Per-channel deviation, likewise.
    """

    stem_gives_map = False
    native_size = "the size that it was made for"

    def __init__(
        self, model: Any, image_size: int, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
    ) -> None:
        super().__init__((), 0, mean, std)
        self.model = model
        self.taps: dict[str, Layout] = {}
        """The layers whose outputs are the stages' maps, by name."""
        self.last: Layout | None = None
        """How the output of `body` holds its map. None if it is pooled at once."""
        weight = next(model.parameters(), self.mean)
        self.mean, self.std = self.mean.to(weight.device), self.std.to(weight.device)
        image = torch.rand(1, 3, image_size, image_size, generator=torch.Generator().manual_seed(0)).to(weight.device)
        with in_evaluation_mode(self):
            self._explore(image)
        self.train()

    def body(self, normalised: Tensor) -> Any:
        """The network up to its pooling, as far as the two can be told apart."""
        output = self.model(normalised)
        if isinstance(output, Mapping):  # As transformers' models answer.
            return output.get("pooler_output", output.get("last_hidden_state"))
        return _leading(output)

    def head(self, output: Any) -> Tensor:
        """Turn the output of `body` into (B, num_features)."""
        if not isinstance(output, Tensor) or output.ndim not in (2, 3, 4):
            found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
            raise FgdgError(
                f"the backbone's output is of no use as features ({found})",
                "let its forward return (B, features), a map (B, C, H, W) or tokens (B, L, C)",
            )
        if output.ndim == 4:
            return output.mean((1, 2) if self.last and self.last.kind == "BHWC" else (2, 3))
        return output if output.ndim == 2 else output.mean(1)

    def layout(self, name: str, shape: Sequence[int]) -> Layout | None:
        """How the layer of that name holds a map in an output of that shape. `body` has the empty name."""
        return Layout.of(shape, extra=getattr(self.model, "num_prefix_tokens", 0))

    def candidates(self, layouts: Mapping[str, Layout]) -> list[str]:
        """The layers, in order, from which the stages are chosen."""
        return likely_stages(self.model, layouts)

    def encode(self, images: Tensor, edit: Edit | None = None) -> Features:
        """The output of `body`. If that is no map, the pooled feature as a map of one position."""
        normalised, aspect = (images - self.mean) / self.std, images.shape[2] / images.shape[3]
        if edit is None and not self.recompute:
            output = self.compiled(type(self).body)(normalised)
        else:
            with self._tapped(edit, aspect), self._recomputing():
                output = self.body(normalised)
        return Features(self.head(output)[..., None, None]) if self.last is None else self.last.split(output, aspect)

    def pool(self, features: Features) -> Tensor:
        """The network's own pooling."""
        return features.map.flatten(1) if self.last is None else self.head(self.last.join(features))

    def fork(self, images: Tensor, edit: Edit, first: int = 0, track_statistics: bool = False) -> Fork:
        """Two whole passes, since the network cannot be entered halfway."""
        *stages, last = self.trace(images)
        pooled = self.pool_look(last)
        with nullcontext() if track_statistics else frozen_statistics(self):
            edited = self(images, lambda index, maps: maps if index < first else edit(index, maps))
        return Fork([stage.map for stage in stages], pooled, edited)

    def trace(self, images: Tensor) -> list[Features]:
        """Each stage's map, and then what `pool` reads."""
        outputs = []

        def keep(index: int, maps: Tensor) -> Tensor:
            outputs.append(Features(maps))
            return maps

        last = self.encode(images, keep)
        return [*outputs, last]

    def stem(self, normalised: Tensor) -> Features:
        """Refused."""
        raise FgdgError(f"the backbone {self.name} runs only as a whole", "read or change its maps with `edit`")

    def stage(self, index: int, features: Features) -> Features:
        """Refused."""
        return self.stem(features.map)

    def train(self, mode: bool = True) -> Self:
        """LeViT and its kin cache weights in evaluation until `train()`, which Lightning does not call again."""
        super().train()
        return super().train(mode)

    def _explore(self, image: Tensor) -> None:
        layouts, output = self._survey(image)
        self.last = self.layout("", output.shape) if isinstance(output, Tensor) else None
        pooled = self.head(output)
        self.num_features = pooled.shape[1]
        if (names := getattr(self.model, "stage_names", None)) is None:
            # A class token alone does not read the patches of the last block.
            while (found := self.candidates(layouts)) and not self._reaches_output(image, found[-1], layouts):
                del layouts[found[-1]]
            names = thinned(found, layouts)
        elif unfit := [name for name in names if name not in layouts]:
            raise FgdgError(
                f"the backbone's stage_names has {listing(unfit)}, which is not a layer that gives one map",
                f"choose from {listing(layouts, 12)}",
            )
        self.taps = {name: layout for name, layout in layouts.items() if name in names}
        self.widths = tuple(layout.width for layout in self.taps.values())
        self.offers = Offers(
            stages=bool(self.taps), tokens=self._pools_blocks(image, pooled), positions=self._pools_positions(image)
        )

    def _survey(self, image: Tensor) -> tuple[dict[str, Layout], Any]:
        """The layout of each layer that runs once and gives a map, and the output of `body`."""
        shapes: list[tuple[str, Sequence[int]]] = []

        def note(name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
            shapes.append((name, getattr(_leading(output), "shape", ())))

        with ExitStack() as hooks:
            for name, layer in self.model.named_modules():
                if name and not isinstance(layer, torch.jit.ScriptModule):
                    hooks.enter_context(layer.register_forward_hook(partial(note, name)))
            try:
                output = self.body((image - self.mean) / self.std)
            except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
                raise FgdgError(
                    f"the backbone cannot take RGB images of {image.shape[2]} pixels ({error})".splitlines()[0],
                    f"set {setting('data.image_size')} to {self.native_size}",
                ) from error
        runs = Counter(name for name, _ in shapes)
        layouts = {name: self.layout(name, shape) for name, shape in shapes if runs[name] == 1}
        return {name: layout for name, layout in layouts.items() if layout}, output

    def _reaches_output(self, image: Tensor, name: str, layouts: Mapping[str, Layout]) -> bool:
        """NaN spreads even through weights of 0, so the answer does not depend on the weights."""
        self.taps = {name: layouts[name]}
        return bool(self(image, lambda _, maps: maps * torch.nan).isnan().any())

    def _pools_blocks(self, image: Tensor, pooled: Tensor) -> bool:
        outputs: list[Tensor] = []
        try:
            blocks = self.transformer_blocks()
            with blocks[-1].register_forward_hook(lambda _, inputs, output: outputs.append(output)):
                self(image)
            plain = outputs[0].ndim == 3 and all(hasattr(block, "mlp") for block in blocks)
            return plain and torch.allclose(self.pool_tokens(outputs[0]), pooled, atol=1e-5)
        except (FgdgError, AttributeError, IndexError, RuntimeError, TypeError):
            return False

    def _pools_positions(self, image: Tensor) -> bool:
        if self.last is None:
            return False
        maps, tokens = self.encode(image)
        try:
            return self.pool(Features(maps[..., :1, :1], tokens)).shape == (1, self.num_features)
        except (RuntimeError, AssertionError):  # As attention pooling with a fixed table of positions does.
            return False

    @contextmanager
    def _tapped(self, edit: Edit | None, aspect: float) -> Iterator[None]:
        def tap(edit: Edit, index: int, layout: Layout, layer: nn.Module, inputs: Any, output: Any) -> Any:
            maps, tokens = layout.split(before := _leading(output), aspect)
            # A copy, because the next layer may work in place on a map that the caller keeps.
            after = torch.empty_like(before).copy_(layout.join(Features(edit(index, maps), tokens)))
            return after if output is before else type(output)([after, *output[1:]])

        with ExitStack() as hooks:
            for index, (name, layout) in enumerate(self.taps.items()):
                if edit is not None:
                    layer = self.model.get_submodule(name)
                    hooks.enter_context(layer.register_forward_hook(partial(tap, edit, index, layout)))
            yield

    @contextmanager
    def _recomputing(self) -> Iterator[None]:
        """Checkpoint the largest parts that have no tap inside, so that no edit is made twice or left out."""
        with ExitStack() as undo:
            for part in _untapped(self.model, "", list(self.taps)) if self.recompute else ():
                if "forward" not in vars(part):
                    part.forward = partial(self.checkpointed, part.forward)
                    undo.callback(delattr, part, "forward")
            yield


def _leading(output: Any) -> Any:
    """A layer may hand on more than its map, such as the size of its grid."""
    return output[0] if type(output) in (tuple, list) and output else output


def _untapped(module: nn.Module, path: str, taps: Sequence[str]) -> Iterator[nn.Module]:
    for name, child in module.named_children():
        inside = f"{path}{name}."
        if any(tap.startswith(inside) for tap in taps) or isinstance(child, nn.ModuleList | nn.ModuleDict):
            yield from _untapped(child, inside, taps)
        elif list(child.children()):
            yield child
