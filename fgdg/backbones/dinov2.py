"""DINOv2 (Oquab and others, TMLR 2024) from the weights that Meta publishes for transformers, on timm's ViT."""

import math
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fgdg.backbones.base import Backbone
from fgdg.backbones.weights import download_failed, load_exactly, read_state_dict

DINOV2_VARIANTS = {f"facebook/dinov2-{size}": f"vit_{size}_patch14_dinov2" for size in ("small", "base", "large")}
_PATCH = 14
_NAMES = {
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "",
    r"encoder\.layer": "blocks",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention\.query": "attn.qkv",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


def create_dinov2(name: str, pretrained: bool | str, image_size: int) -> Backbone:
    """Build a variant. A file for `pretrained` is the `model.safetensors` of its page on the hub."""
    import timm  # It takes seconds.

    from fgdg.backbones.timm_stages import ViT

    side = math.ceil(image_size / _PATCH)
    model: Any = timm.create_model(DINOV2_VARIANTS[name], num_classes=0, **ViT.options(side * _PATCH))
    if pretrained:
        file = _download(name) if pretrained is True else Path(pretrained)
        weights = _as_timm(read_state_dict(file), side)
        load_exactly(model, weights, file, f"give the model.safetensors of https://huggingface.co/{name}")
    return ViT(model)


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # The hub's client raises a dozen unrelated types.
        raise download_failed(name, error, f"https://huggingface.co/{name}") from error


def _as_timm(weights: dict[str, Tensor], side: int) -> dict[str, Tensor]:
    """Rename the weights, join each block's query, key and value, and size the positions for `side` patches."""
    renamed = {}
    for key, value in weights.items():
        if ".query." in key:
            parts = (key.replace("query", part) for part in ("query", "key", "value"))
            value = torch.cat([weights[part] for part in parts if part in weights])
        elif key == "embeddings.position_embeddings":
            value = _resampled(value, side)
        elif re.search(r"\.(key|value)\.|mask_token", key):
            continue
        for old, new in _NAMES.items():
            key = re.sub(old, new, key)
        renamed[key] = value
    return renamed


def _resampled(positions: Tensor, side: int) -> Tensor:
    """Bicubic, as DINOv2 was trained. timm's own resampling also antialiases."""
    grid = positions[:, 1:].mT.unflatten(2, (math.isqrt(positions.shape[1]), -1))
    return torch.cat([positions[:, :1], interpolate(grid.float(), side, mode="bicubic").flatten(2).mT], 1)
