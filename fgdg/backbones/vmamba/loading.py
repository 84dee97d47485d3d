"""Build a VMamba from a variant's name or from an official weight file."""

import re
from pathlib import Path

import torch
from torch import Tensor

from fgdg.backbones.base import Backbone
from fgdg.backbones.vmamba.model import VMamba, VMambaBackbone
from fgdg.backbones.vmamba.variants import VARIANTS, Architecture
from fgdg.backbones.weights import downloaded, read_state_dict, require_fit
from fgdg.errors import FgdgError, listing, setting

# Other official spellings → that of the v2 files: first the vanilla files', then the 2025 single-file model's.
_RENAMES = {
    r"^patch_embed\.proj\.": "patch_embed.0.",
    r"^patch_embed\.norm\.": "patch_embed.2.",
    r"\.ln_1\.": ".norm.",
    r"\.self_attention\.": ".op.",
    r"^(norm|head)\.": r"classifier.\1.",
    r"\.(x_proj|dt_projs)\.(weight|bias)$": r".\1_\2",
}
_HEAD = "classifier.head."
_REMEDY = "give the file of an official VMamba ImageNet classifier"


def create_vmamba(name: str, pretrained: bool | str) -> Backbone:
    """Build one of `VARIANTS` as a backbone.

    Args:
        name: The variant.
        pretrained: True for the official weights, downloaded once; a file of them; or False for random weights.

    Raises:
        FgdgError: The weights cannot be had, or differ from the variant outside the head.
    """
    architecture, drop_path, url = VARIANTS[name]
    net = VMamba(architecture, drop_path=drop_path)
    if not isinstance(pretrained, bool):
        _load_variant(net, name, pretrained)
    elif pretrained:
        if url is None:
            raise FgdgError(
                f"{name} has no released weights",
                f"set {setting('model.pretrained', False)}, or {setting('model.pretrained', 'FILE')}",
            )
        with downloaded(url) as file:
            _load_variant(net, name, file)
    return VMambaBackbone(net)


def load_vmamba(file: str | Path) -> VMamba:
    """Load the classifier in an official-format `.pth` or `.safetensors` file, in float32 and in eval mode.

    The architecture is read off the shapes. `model(x)` turns normalised images into logits, and
    `model.stage_maps(x)` gives the four stages' maps.

    Raises:
        FgdgError: The file does not hold exactly the weights of a VMamba classifier.
    """
    state = _read(file)
    architecture = _architecture(state, file)
    if f"{_HEAD}weight" not in state:
        raise FgdgError(
            f"{file} has no classifier head", f"use it as a backbone, with {setting('model.pretrained', 'FILE')}"
        )
    # The initial weights are thrown away, so drawing them should not move the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        model = VMamba(architecture, classes=state[f"{_HEAD}weight"].shape[:1].numel())
    _load_strictly(model, state, file)
    return model.eval()


def _read(file: str | Path) -> dict[str, Tensor]:
    state = read_state_dict(file)
    for pattern, replacement in _RENAMES.items():
        state = {re.sub(pattern, replacement, key): value for key, value in state.items()}
    return state


def _architecture(state: dict[str, Tensor], file: str | Path) -> Architecture:
    blocks = [int(match[1]) for key in state if (match := re.fullmatch(r"layers\.(\d)\.blocks\.\d+\.op\.Ds", key))]
    try:
        width = len(state["layers.0.blocks.0.norm.weight"])
        inner = len(state["layers.0.blocks.0.op.out_norm.weight"])
        return Architecture(
            depths=tuple(blocks.count(stage) for stage in range(max(blocks) + 1)),
            width=width,
            ssm_ratio=inner / width,
            states=state["layers.0.blocks.0.op.A_logs"].shape[1],
            gated=len(state["layers.0.blocks.0.op.in_proj.weight"]) == 2 * inner,
            vanilla="patch_embed.5.weight" not in state,
        )
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        raise FgdgError(f"{file} does not hold a VMamba: its keys are {listing(state, 3)}", _REMEDY) from None


def _load_variant(net: VMamba, name: str, file: str | Path) -> None:
    state = {key: value for key, value in _read(file).items() if not key.startswith(_HEAD)}
    found = _architecture(state, file)
    if found != net.architecture:
        remedy = f"pass {setting('model.pretrained', 'FILE')} with the weights of {name}"
        for other, variant in VARIANTS.items():
            if variant.architecture == found:
                raise FgdgError(
                    f"{file} holds {other}, not {name}", f"set {setting('model.backbone', other)}, or {remedy}"
                )
        raise FgdgError(f"{file} holds a VMamba of depths {found.depths} and width {found.width}, not {name}", remedy)
    _load_strictly(net, state, file)


def _load_strictly(model: VMamba, state: dict[str, Tensor], file: str | Path) -> None:
    shapes = {key: value.shape for key, value in model.state_dict().items()}
    require_fit(state, shapes, file, _REMEDY, _fits)
    model.load_state_dict({key: state[key].reshape(shape) for key, shape in shapes.items()})


def _fits(weight: Tensor, shape: torch.Size) -> bool:
    """Official code also stores linear layers as 1x1 convolutions, and stacks the four directions on one axis."""
    stacked = (shape[:2].numel(), *shape[2:])
    return any(weight.shape == (*form, *ones) for form in (shape, stacked) for ones in ((), (1,), (1, 1)))
