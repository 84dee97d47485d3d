"""A user's own network as a backbone."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any

from torch import nn

from fgdg.backbones.base import IMAGENET_MEAN, IMAGENET_STD, Backbone
from fgdg.backbones.hooked import HookedBackbone
from fgdg.backbones.weights import load_exactly, read_state_dict
from fgdg.errors import FgdgError, setting
from fgdg.extensions import class_name


def from_module(module: Any, pretrained: bool | str, image_size: int) -> Backbone:
    """Wrap a module, which is not copied. It keeps its weights unless `pretrained` is a file."""
    if isinstance(pretrained, str):
        remedy = f"give {setting('model.pretrained')} this module's saved state_dict()"
        load_exactly(module, read_state_dict(pretrained), pretrained, remedy)
    if isinstance(module, Backbone):
        return module
    architecture = None
    if hasattr(module, "forward_head") and hasattr(module, "pretrained_cfg"):
        from fgdg.backbones.timm_models import HookedTimm

        if getattr(module, "num_classes", 0):
            module.reset_classifier(0)
        backbone: Backbone = HookedTimm(module, image_size)
        architecture = module.pretrained_cfg.get("architecture")
    else:
        mean, std = getattr(module, "input_mean", IMAGENET_MEAN), getattr(module, "input_std", IMAGENET_STD)
        backbone = HookedBackbone(module, image_size, mean, std)
    backbone.name, backbone.blueprint = class_name(type(module)), {"layers": _digest(module), "timm": architecture}
    return backbone


def from_factory(
    name: str, factory: Callable[..., Any], pretrained: bool | str, image_size: int, blueprint: dict[str, Any] | None
) -> Backbone:
    """Call a class or an entry point, with `pretrained` and `image_size` if it takes them, and wrap the module."""
    offered = {"pretrained": pretrained is True, "image_size": image_size}
    signature = inspect.signature(factory)
    arguments = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise _unbuildable(name, f"its constructor is {error}") from error
    module = factory(**arguments)
    if not isinstance(module, nn.Module) or not list(module.parameters()):
        raise _unbuildable(name, "that gives no network with weights")
    backbone = from_module(module, pretrained, image_size)
    if blueprint and blueprint.get("layers") != _digest(module):
        raise _unbuildable(name, "that gives other layers than those that were trained")
    return backbone


def from_timm_blueprint(name: str, image_size: int, blueprint: dict[str, Any]) -> Backbone:
    """Build again, with random weights, a model that the user made with `timm.create_model`."""
    import timm

    from fgdg.backbones.timm_models import sized

    if not timm.is_model(architecture := blueprint["timm"]):
        raise _unbuildable(name, f"timm has no {architecture}")
    options = sized(architecture, image_size)
    build = timm.models.model_entrypoint(architecture)
    return from_factory(name, lambda: build(num_classes=0, **options), False, image_size, blueprint)


def _digest(module: nn.Module) -> str:
    """Stands for what weights do not show: the kinds of layers, and their strides. Removed layers do not count."""
    layers = [layer for layer in list(module.modules())[1:] if not isinstance(layer, nn.Identity | nn.Flatten)]
    kinds = [(type(layer).__name__, getattr(layer, "stride", None)) for layer in layers]
    return hashlib.sha256(repr(kinds).encode()).hexdigest()[:16]


def _unbuildable(name: str, reason: str) -> FgdgError:
    return FgdgError(
        f"the backbone {name} cannot be built from its name alone: {reason}",
        "name a subclass that needs no arguments",
        "or, in Python, give the module itself as `backbone` to fgdg.fit or fgdg.load_model",
    )
