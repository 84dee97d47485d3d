"""Training only a part of a backbone: low-rank adapters, or its last blocks."""

import re
from contextlib import ExitStack

import torch
from torch import nn

from fgdg.backbones import Backbone
from fgdg.backbones.joined import Joined
from fgdg.backbones.norms import in_evaluation_mode
from fgdg.errors import FgdgError, require, setting
from fgdg.formats.adapters import ALPHA

LORA_RATE = 10
"""Adapters want about ten times the rate of the weights that they stand in for (Schulman, 2025)."""
_BLOCK = re.compile("Block|Bottleneck|Residual")


def limit_training(backbone: Backbone, tune: str | int, rank: int, frozen: bool, image_size: int) -> None:
    """Leave trainable what a method's arguments `tune`, `lora_rank` and `freeze_backbone` ask for."""
    is_count = type(tune) is int and tune >= 1
    require(is_count or tune in ("all", "lora"), "model.tune", tune, "all, lora, or a number of last blocks from 1")
    require(rank >= 1, "model.lora_rank", rank, "at least 1")
    require(tune == "all" or not frozen, "model.freeze_backbone", "true", f"false with {setting('model.tune', tune)}")
    if frozen:
        backbone.requires_grad_(False)
    elif tune == "lora":
        _add_adapters(backbone, rank, image_size)
    elif is_count:
        _keep_last_blocks(backbone, int(tune), image_size)


def _add_adapters(backbone: Backbone, rank: int, image_size: int) -> None:
    """Freeze the backbone, and give each of its linear layers a LoRA adapter (Hu et al., 2022)."""
    # An adapter acts only if its layer is called. Some networks read a layer's weight instead, as torch's own
    # transformer does in evaluation.
    called = set(_in_running_order(backbone, image_size))
    for layer in backbone.modules():
        if isinstance(layer, nn.TransformerEncoderLayer):
            called -= set(layer.modules())
    names = [name for name, layer in backbone.named_modules() if type(layer) is nn.Linear and layer in called]
    if not names:
        raise FgdgError(
            f"LoRA adapts linear layers, and the backbone {backbone.name} has none that it can",
            f"set {setting('model.tune')} to a number of last blocks, or choose a transformer",
        )
    from peft import LoraConfig, inject_adapter_in_model  # It takes seconds.

    config = LoraConfig(r=rank, lora_alpha=ALPHA, target_modules="|".join(map(re.escape, names)))
    inject_adapter_in_model(config, backbone)


def _keep_last_blocks(backbone: Backbone, count: int, image_size: int) -> None:
    """Freeze all that runs before the backbone's last `count` blocks."""
    order = _in_running_order(backbone, image_size)
    own = set(backbone.transformer_blocks() if backbone.offers.tokens else _blocks(backbone))
    blocks = [layer for layer in order if layer in own]
    if not blocks or isinstance(backbone, Joined):
        raise FgdgError(
            f"the backbone {backbone.name} is not one row of blocks", f"set {setting('model.tune')} to all or lora"
        )
    require(count <= len(blocks), "model.tune", count, f"all, lora, or from 1 to the backbone's {len(blocks)} blocks")
    later = order[order.index(blocks[-count]) :]
    trained = {weight for layer in later for weight in layer.parameters()}
    for weight in backbone.parameters():
        weight.requires_grad_(weight.requires_grad and weight in trained)


def _blocks(network: nn.Module) -> list[nn.Module]:
    """The outermost layers whose class is named as a block."""
    found = []
    for layer in network.children():
        found += [layer] if _BLOCK.search(type(layer).__name__) else _blocks(layer)
    return found


def _in_running_order(backbone: Backbone, image_size: int) -> list[nn.Module]:
    """The layers that an image passes, each at its first call."""
    called: dict[nn.Module, None] = {}
    with ExitStack() as hooks, in_evaluation_mode(backbone):
        for layer in backbone.modules():
            hooks.enter_context(layer.register_forward_pre_hook(lambda layer, _: called.setdefault(layer)))
        backbone(torch.zeros(1, 3, image_size, image_size, device=backbone.mean.device))
    return list(called)
