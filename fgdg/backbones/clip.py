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
from open_clip.transformer import QuickGELU
from torch import Tensor, nn
from torch.nn.functional import normalize

from fgdg.backbones.hooked import HookedBackbone
from fgdg.backbones.weights import download_failed, read_state_dict
from fgdg.errors import FgdgError, listing, setting

log = logging.getLogger(__name__)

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

    quick_gelu: Tensor

    def __init__(self, source: str, config: Mapping[str, Any], weights: Path | None, image_size: int) -> None:
        own = copy.deepcopy(config["model_cfg"])
        quick_gelu = own.get("quick_gelu", False)
        vision = own["vision_cfg"] | {"image_size": image_size, "timm_model_pretrained": False, "output_tokens": False}
        tower = open_clip.CLIP(own["embed_dim"], vision, _NO_TEXT, quick_gelu).visual
        if weights is not None:
            _load(tower, weights, source)
        pixels = config["preprocess_cfg"]
        mean, std = pixels.get("mean", open_clip.OPENAI_DATASET_MEAN), pixels.get("std", open_clip.OPENAI_DATASET_STD)
        super().__init__(tower, image_size, mean, std)
        self.source, self.config, self.weights = source, config, weights
        self.offers = replace(self.offers, text=True)
        # Weights load under either activation, and are right under one. So it is saved with them.
        self.register_buffer("quick_gelu", torch.tensor(int(quick_gelu)))
        self.assumed_quick_gelu = quick_gelu
        """For weights that were saved without their activation, as release 0.2 saved them."""

    def body(self, normalised: Tensor) -> Any:
        """A tower on a timm model, as SigLIP's, stops before its pooling, which can then read the centre alone."""
        return self.model.trunk.forward_features(normalised) if self._on_timm else super().body(normalised)

    def head(self, output: Any) -> Tensor:
        """What `body` has left of the tower."""
        return self.model.head(self.model.trunk.forward_head(output)) if self._on_timm else super().head(output)

    @property
    def _on_timm(self) -> bool:
        return hasattr(self.model, "trunk")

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
        words = _tokenised(tokenizer, names, templates).to(self.mean.device)
        with torch.random.fork_rng(devices=[]), torch.no_grad(), _quiet():
            both: Any = open_clip.create_model(
                self.source,
                load_weights=False,
                pretrained_text=False,
                force_quick_gelu=bool(self.quick_gelu),
            )
            open_clip.load_checkpoint(both, str(self.weights))
            both.visual = None
            both.to(self.mean.device).eval()
            vectors = torch.cat([both.encode_text(part, normalize=True) for part in words.split(_PROMPTS_A_PASS)])
            return both.logit_scale.exp() * normalize(vectors.unflatten(0, (len(names), -1)).mean(1))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Take the activation that the weights were trained with."""
        if f"{prefix}mean" in state_dict:
            quick_gelu = state_dict.setdefault(f"{prefix}quick_gelu", torch.tensor(int(self.assumed_quick_gelu)))
            is_timm = self.config["model_cfg"]["vision_cfg"].get("timm_model_name")  # It has its own activation.
            for name, layer in [] if is_timm else list(self.model.named_modules()):
                if isinstance(layer, nn.GELU | QuickGELU):
                    self.model.set_submodule(name, QuickGELU() if quick_gelu else nn.GELU())
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def clip_names() -> list[str]:
    """Each architecture with each tag of released weights, such as `ViT-B-16.openai`."""
    return [f"{architecture}.{tag}" for architecture, tag in open_clip.list_pretrained()]


def create_clip(name: str, pretrained: bool | str, image_size: int) -> Clip | None:
    """Build `ViT-B-16.openai` or the like, or give None if open_clip has no such architecture.

    Without a tag, the first that open_clip lists is meant. But a file then gets the architecture's own activation.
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
    quick_gelu = model.get("quick_gelu", False)
    if tags or isinstance(pretrained, bool):
        quick_gelu = quick_gelu or released.get("quick_gelu", False)
    elif not quick_gelu and any(open_clip.get_pretrained_cfg(architecture, tag).get("quick_gelu") for tag in known):
        log.warning(
            "%s is run with GELU, but some weights of %s need QuickGELU: add their tag to the name, as in %s.%s",
            pretrained,
            architecture,
            architecture,
            known[0],
        )
    config = {"model_cfg": model | {"quick_gelu": quick_gelu}, "preprocess_cfg": released}
    clip = Clip(architecture, config, _weights(name, pretrained, released), image_size)
    clip.assumed_quick_gelu = (released or model).get("quick_gelu", False)
    return clip


def create_hub_clip(name: str, pretrained: bool | str, image_size: int, config: Mapping[str, Any]) -> Clip:
    """Build the model of an `hf-hub:` name from its open_clip_config.json."""
    return Clip(name, config, _weights(name, pretrained, {"hf_hub": f"{name.partition(':')[2]}/"}), image_size)


def _tokenised(tokenizer: Any, names: Sequence[str], templates: Sequence[str]) -> Tensor:
    """The tokens (names · templates, length) of each name's prompts. A tokenizer cuts a long text without a word."""
    prompts = [template.replace("{}", name) for name in names for template in templates]
    words = tokenizer(prompts)
    without = f"a fit can do without the names: set {setting('model.class_names', 'ignore')}"
    full = (words == tokenizer([f"{prompt} x" for prompt in prompts])).all(1)
    if full.any():
        prompt = prompts[int(full.nonzero()[0])]
        raise FgdgError(
            f"a prompt is too long for the {words.shape[1]} tokens that the model reads: {prompt[:60]!r}...",
            "shorten the prompt or the class's name",
            without,
        )
    seen: dict[tuple[int, ...], str] = {}
    for name, tokens in zip(names, words.view(len(names), -1).tolist(), strict=True):
        if tuple(tokens) in seen:
            raise FgdgError(
                f"the classes {seen[tuple(tokens)]!r} and {name!r} are the same text to the model",
                "give them names that differ in more than case, spacing or punctuation",
                without,
            )
        seen[tuple(tokens)] = name
    return words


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
