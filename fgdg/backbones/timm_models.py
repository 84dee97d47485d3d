"""Every timm architecture as a backbone."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from fgdg.backbones import timm_stages
from fgdg.backbones.base import Backbone
from fgdg.backbones.hooked import HookedBackbone
from fgdg.backbones.layouts import Layout
from fgdg.backbones.weights import download_failed, read_state_dict
from fgdg.errors import FgdgError, setting

log = logging.getLogger(__name__)

_CUT_BY_HAND: dict[str, Any] = {
    "resnet": timm_stages.ResNet,
    "convnext": timm_stages.ConvNeXt,
    "swin_transformer": timm_stages.Swin,
    "vision_transformer": timm_stages.ViT,
    "deit": timm_stages.ViT,
}


class HookedTimm(HookedBackbone):
    """A headless timm model, with its own normalisation and pooling, and stages from its `feature_info`."""

    def __init__(self, model: Any, image_size: int) -> None:
        self.native_size = str(model.pretrained_cfg["input_size"][-1])
        super().__init__(model, image_size, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])

    def body(self, normalised: Tensor) -> Any:
        """The unpooled features."""
        return self.model.forward_features(normalised) if self._has_head else super().body(normalised)

    def head(self, output: Any) -> Tensor:
        """All of the head but the classifier."""
        return self.model.forward_head(output, pre_logits=True).flatten(1) if self._has_head else super().head(output)

    def layout(self, name: str, shape: Sequence[int]) -> Layout | None:
        """With what the model says of its channel order and its class tokens."""
        model = self.model
        channels_last = str(getattr(model, "output_fmt", "")).endswith("NHWC")
        layout = Layout.of(shape, channels_last, getattr(model, "num_prefix_tokens", 0))
        if layout and hasattr(model, "reroll") and name in self._listed():  # Hiera sorts its tokens by window.
            places = torch.arange(shape[1])[None, :, None]
            return replace(layout, order=model.reroll(places, int(name.rpartition(".")[2])).flatten())
        return layout

    def candidates(self, layouts: Mapping[str, Layout]) -> list[str]:
        """Those that timm lists, if it lists layers that run."""
        listed = self._listed()
        names = [name for name in layouts if name in listed]
        return names if len(names) >= max(2, min(4, len(listed))) else super().candidates(layouts)

    def transformer_blocks(self) -> Sequence[nn.Module]:
        """timm's own."""
        return self.model.blocks

    def pool_tokens(self, tokens: Tensor) -> Tensor:
        """The last norm, and the head."""
        return self.head(self.model.norm(tokens))

    @property
    def _has_head(self) -> bool:
        """The bare encoders of language models have none, and run as any other module does."""
        return hasattr(self.model, "reset_classifier")

    def _listed(self) -> set[str]:
        info = getattr(self.model, "feature_info", ())
        return {entry["module"] for entry in getattr(info, "info", info)}


def is_timm_name(name: str) -> bool:
    """Whether timm has the architecture, and the weights' tag if the name has one."""
    architecture, dot, _ = name.partition(".")
    return timm.is_model(architecture) and (not dot or name in timm.list_pretrained(f"{architecture}.*"))


def create_timm(name: str, pretrained: bool | str, image_size: int, hub: Mapping[str, Any] | None = None) -> Backbone:
    """Build the timm model `name`. For an `hf-hub:` name, `hub` is the repository's config.json."""
    architecture = name.partition(".")[0] if hub is None else hub["architecture"]
    if not timm.is_model(architecture):
        raise FgdgError(f"{name} is a {architecture}, which this version of timm does not have", "upgrade timm")
    _warn_of_wrong_activation(name, pretrained)
    modules = [module for module in _CUT_BY_HAND if timm.models.is_model_in_modules(architecture, [module])]
    family = _CUT_BY_HAND[modules[0]] if modules and "distilled" not in architecture else None
    options = {"num_classes": 0} | (family.options(image_size) if family else sized(architecture, image_size))
    if pretrained is True:
        model = _released(name, options)
    else:
        model = _random(name, options) if hub is None else _described(hub, options)
        if pretrained:
            _load(model, name, pretrained)
    return family(model) if family else HookedTimm(model, image_size)


def sized(architecture: str, image_size: int) -> dict[str, Any]:
    """What an architecture that is built for one image size must be told."""
    config = timm.models.get_pretrained_cfg(architecture)
    return {"img_size": image_size} if config is not None and config.fixed_input_size else {}


def _random(name: str, options: dict[str, Any]) -> Any:
    try:
        return timm.create_model(name, **options)
    except (AssertionError, RuntimeError, ValueError, ZeroDivisionError) as error:
        if "img_size" not in options or (config := timm.models.get_pretrained_cfg(name)) is None:
            raise
        raise FgdgError(
            f"the backbone {name} cannot be built for images of {options['img_size']} pixels",
            f"set {setting('data.image_size', config.input_size[-1])}",
        ) from error


def _described(hub: Mapping[str, Any], options: dict[str, Any]) -> Any:
    """Through the architecture's own function, so that a stored config cannot name a file or an address to load."""
    build = timm.models.model_entrypoint(hub["architecture"])
    normalisation = {key: value for key, value in hub["pretrained_cfg"].items() if key in ("mean", "std")}
    return build(pretrained=False, pretrained_cfg_overlay=normalisation, **hub["model_args"] | options)


def _released(name: str, options: dict[str, Any]) -> Any:
    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # The hub's client raises a dozen unrelated types.
        if ":" in name:
            raise download_failed(name, error, f"https://huggingface.co/{name.partition(':')[2]}") from error
        config = timm.models.get_pretrained_cfg(name)
        if config is None or not config.has_weights:
            raise FgdgError(
                f"timm has no weights for {name}", f"set {setting('model.pretrained')} to false or a file"
            ) from error
        _random(name, options)  # Says so if the image size is at fault.
        if "size mismatch" in str(error):
            raise FgdgError(
                f"the weights of {name} fit only the image size that they were trained at",
                f"set {setting('data.image_size', config.input_size[-1])}",
            ) from error
        source = f"https://huggingface.co/{config.hf_hub_id}" if config.hf_hub_id else str(config.url)
        raise download_failed(name, error, source) from error


def _load(model: Any, name: str, file: str) -> None:
    """Load strictly. timm's own loader takes any file once the head is dropped."""
    weights = read_state_dict(Path(file))
    convert = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", lambda weights, _: weights)
    classifiers = model.pretrained_cfg["classifier"]
    heads = tuple(f"{head}." for head in ([classifiers] if isinstance(classifiers, str) else classifiers))
    try:
        model.load_state_dict(
            {key: value for key, value in convert(weights, model).items() if not key.startswith(heads)}
        )
    except Exception as error:  # timm's key filters raise a dozen unrelated types.
        raise FgdgError(
            f"{file} does not hold weights for {name}",
            f"give {setting('model.pretrained')} this backbone's file, or change {setting('model.backbone')}",
        ) from error


def _warn_of_wrong_activation(name: str, pretrained: bool | str) -> None:
    """Weights that were trained with QuickGELU load into the GELU architecture without a complaint."""
    right = name.replace("_clip_", "_clip_quickgelu_")
    if pretrained and "." in name and right != name and is_timm_name(right):
        log.warning("%s has GELU, but these weights were trained with QuickGELU: use %s", name, right)
