"""open_clip's models: the image tower is the backbone, and the text tower is loaded only to embed class names."""

import copy
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import open_clip
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fgdg.backbones.hooked import HookedBackbone
from fgdg.backbones.weights import download_failed, read_state_dict
from fgdg.errors import FgdgError, listing, setting

_PROMPTS_A_PASS = 64
_NO_TEXT = {"context_length": 1, "vocab_size": 1, "width": 1, "heads": 1, "layers": 1}
"""open_clip builds an image tower only beside a text tower, and this is the smallest."""


class Clip(HookedBackbone):
    """The image tower with its projection, so that the pooled feature is open_clip's `encode_image`.

    Args:
        source: An open_clip architecture, or an `hf-hub:` name.
        config: With the `model_cfg` and `preprocess_cfg` of open_clip_config.json.
        weights: The file that holds both towers. Without one, the weights are random.
        image_size: The side of the images it will see.
    """

    def __init__(self, source: str, config: Mapping[str, Any], weights: Path | None, image_size: int) -> None:
        own = copy.deepcopy(config["model_cfg"])
        vision = own["vision_cfg"] | {"image_size": image_size, "timm_model_pretrained": False, "output_tokens": False}
        tower = open_clip.CLIP(own["embed_dim"], vision, _NO_TEXT, own.get("quick_gelu", False)).visual
        if weights is not None:
            _load(tower, weights, source)
        pixels = config["preprocess_cfg"]
        mean, std = pixels.get("mean", open_clip.OPENAI_DATASET_MEAN), pixels.get("std", open_clip.OPENAI_DATASET_STD)
        super().__init__(tower, image_size, mean, std)
        self.source, self.config, self.weights = source, config, weights
        self.offers = replace(self.offers, text=True)

    def transformer_blocks(self) -> Sequence[nn.Module]:
        """Those of a tower that is open_clip's own ViT."""
        return self.model.transformer.resblocks

    def pool_tokens(self, tokens: Tensor) -> Tensor:
        """The last norm, the pooling and the projection."""
        return self.model._pool(tokens)[0] @ self.model.proj

    def class_vectors(self, names: Sequence[str], templates: Sequence[str] = ("a photo of a {}.",)) -> Tensor:
        """For each name, the normalised mean of its prompts' unit embeddings, times the model's logit scale."""
        if self.weights is None:
            raise FgdgError(
                f"class names mean nothing to {self.name} with random weights",
                f"set {setting('model.pretrained', True)}",
            )
        if not templates or any("{}" not in template for template in templates):
            raise FgdgError("each prompt template needs {} where the class name goes", "such as: a photo of a {}.")
        try:
            tokenizer = open_clip.get_tokenizer(self.source)
        except (ImportError, OSError) as error:
            raise FgdgError(
                f"the tokenizer of {self.name} cannot be loaded ({type(error).__name__})",
                "it needs the package transformers, and a network for the first time",
                f"to fit without the classes' names, set {setting('model.class_names', 'ignore')}",
            ) from error
        with torch.random.fork_rng(devices=[]), torch.no_grad(), _quiet():
            both: Any = open_clip.create_model(
                self.source,
                load_weights=False,
                pretrained_text=False,
                force_quick_gelu=self.config["model_cfg"].get("quick_gelu", False),
            )
            open_clip.load_checkpoint(both, str(self.weights))
            both.visual = None
            both.to(self.mean.device).eval()
            prompts = [template.replace("{}", name) for name in names for template in templates]
            words = tokenizer(prompts).to(self.mean.device)
            vectors = torch.cat([both.encode_text(part, normalize=True) for part in words.split(_PROMPTS_A_PASS)])
            return both.logit_scale.exp() * normalize(vectors.unflatten(0, (len(names), -1)).mean(1))


def clip_names() -> list[str]:
    """Each architecture with each tag of released weights, such as `ViT-B-16.openai`."""
    return [f"{architecture}.{tag}" for architecture, tag in open_clip.list_pretrained()]


def create_clip(name: str, pretrained: bool | str, image_size: int) -> Clip | None:
    """Build `ViT-B-16.openai` or the like, or give None if open_clip has no such architecture.

    Without a tag, the first that open_clip lists is meant.
    """
    architecture, *tags = re.split(r"[.:/]", name.removeprefix("open_clip:"), maxsplit=1)
    if "vision_cfg" not in (model := open_clip.get_model_config(architecture) or {}):
        return None
    known = open_clip.list_pretrained_tags_by_model(architecture)
    if (tags and tags[0] not in known) or (pretrained is True and not known):
        raise FgdgError(
            f"open_clip has no weights {name}",
            f"the tags of {architecture} are {listing(known)}"
            if known
            else f"set {setting('model.pretrained', False)}",
        )
    released = open_clip.get_pretrained_cfg(architecture, (tags or known)[0]) if known else {}
    # The tag knows the activation that its weights were trained with. The other one would load too, and be wrong.
    quick_gelu = (released or model).get("quick_gelu", False)
    config = {"model_cfg": model | {"quick_gelu": quick_gelu}, "preprocess_cfg": released}
    return Clip(architecture, config, _weights(name, pretrained, released), image_size)


def create_hub_clip(name: str, pretrained: bool | str, image_size: int, config: Mapping[str, Any]) -> Clip:
    """Build the model of an `hf-hub:` name from its open_clip_config.json."""
    return Clip(name, config, _weights(name, pretrained, {"hf_hub": f"{name.partition(':')[2]}/"}), image_size)


def _weights(name: str, pretrained: bool | str, released: dict[str, Any]) -> Path | None:
    if pretrained is not True:
        return Path(pretrained).expanduser() if pretrained else None
    try:
        return Path(open_clip.download_pretrained(released))
    except Exception as error:  # The hub's client raises a dozen unrelated types.
        source = f"https://huggingface.co/{released['hf_hub']}" if released.get("hf_hub") else released["url"]
        raise download_failed(name, error, source) from error


def _load(tower: Any, file: Path, name: str) -> None:
    weights = {key: value for key, value in read_state_dict(file).items() if key.startswith("visual.")}
    holder = nn.ModuleDict({"visual": tower})
    try:
        open_clip.model.resize_pos_embed(weights, holder)
        if (table := weights.get("visual.trunk.pos_embed")) is not None and table.shape != tower.trunk.pos_embed.shape:
            from timm.layers import resample_abs_pos_embed

            grid = tower.trunk.patch_embed.grid_size
            extra = tower.trunk.pos_embed.shape[1] - grid[0] * grid[1]
            weights["visual.trunk.pos_embed"] = resample_abs_pos_embed(table, grid, num_prefix_tokens=extra)
        holder.load_state_dict(weights)
    except (RuntimeError, AttributeError) as error:
        raise FgdgError(
            f"{file} does not hold weights for {name} at this image size",
            f"give {setting('model.pretrained')} its open_clip_model.safetensors",
            f"or set {setting('data.image_size')} to the size that it was trained at",
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """open_clip warns that the weights are random, just before they are loaded."""
    logger = logging.getLogger("open_clip.factory")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
