"""`hf-hub:` names: a repository that open_clip or timm wrote."""

import json
import re
from pathlib import Path
from typing import Any

from fgdg.backbones.base import Backbone
from fgdg.backbones.weights import is_gated, login_remedy
from fgdg.errors import FgdgError, setting

_SIZES = {"s": "small", "b": "base", "l": "large", "h": "huge", "g": "giant", "7b": "7b"}


def create_from_hub(name: str, pretrained: bool | str, image_size: int, blueprint: dict[str, Any] | None) -> Backbone:
    """Build the repository's model. With the `blueprint` of an earlier build, random weights need no network."""
    blueprint = blueprint or _blueprint(name)
    if "model_cfg" in blueprint:
        from fgdg.backbones.clip import create_hub_clip

        backbone: Backbone = create_hub_clip(name, pretrained, image_size, blueprint)
    else:
        from fgdg.backbones.timm_models import create_timm

        backbone = create_timm(name, pretrained, image_size, blueprint)
    backbone.blueprint = blueprint
    return backbone


def timm_remedy(repository: str) -> str | None:
    """Meta's repositories of DINOv2 and DINOv3 are written for transformers. Say which name timm has for one."""
    found = re.fullmatch(r"facebook/(dinov[23])(.*)", repository.lower())
    if found is None:
        return None
    import timm

    spelt = re.sub(r"vit(7b|[sblhg])\d+", lambda short: f"vit-{_SIZES[short[1]]}-", found[2])
    words = set(re.split(r"[-_]", spelt.replace("registers", "reg4")))
    names = sorted(timm.list_pretrained(f"*{found[1]}*"), key=len)
    nearest = max(names, key=lambda name: len(words & set(re.split(r"[._]", name))), default=None)
    return nearest and f"timm has this model: set {setting('model.backbone', nearest)}"


def _blueprint(name: str) -> dict[str, Any]:
    """open_clip's config comes first: in a repository with both, only it names the right activation."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition(":")[2].partition("@")
    page = f"https://huggingface.co/{repository}"
    problem = "it has neither open_clip's config nor timm's"
    remedy = timm_remedy(repository) or "name a repository that open_clip or timm wrote"
    for file in ("open_clip_config.json", "config.json"):
        try:
            config = json.loads(Path(hf_hub_download(repository, file, revision=revision or None)).read_bytes())
        except Exception as error:  # The hub's client raises a dozen unrelated types.
            if is_gated(error):
                problem = "it is only for those who have been given access"
                remedy = timm_remedy(repository) or login_remedy(page)
            elif file == "config.json":
                problem = f"its config cannot be fetched ({type(error).__name__})"
                remedy = f"check the network and {page}"
            continue
        if "model_cfg" in config:
            return {"model_cfg": config["model_cfg"], "preprocess_cfg": config.get("preprocess_cfg", {})}
        if "architecture" in config:
            pixels = config.get("pretrained_cfg", config)
            return {
                "architecture": config["architecture"],
                "model_args": config.get("model_args") or {},
                "pretrained_cfg": {key: pixels[key] for key in ("mean", "std") if key in pixels},
            }
    raise FgdgError(
        f"cannot build the backbone {name}: {problem}",
        remedy,
        f"or load the model yourself, and give the module as {setting('model.backbone')}",
    )
