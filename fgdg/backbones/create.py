"""From what the user names to a backbone. Nothing here imports a user's file."""

import difflib
from typing import Any

from torch import nn

from fgdg import extensions
from fgdg.backbones import own
from fgdg.backbones.base import Backbone
from fgdg.backbones.convnet import create_convnet
from fgdg.backbones.dinov2 import DINOV2_VARIANTS, create_dinov2
from fgdg.backbones.hub import create_from_hub, timm_remedy
from fgdg.backbones.joined import Joined
from fgdg.backbones.vim.loading import VIM_VARIANTS, create_vim
from fgdg.backbones.vmamba.loading import create_vmamba
from fgdg.backbones.vmamba.variants import VARIANTS
from fgdg.errors import FgdgError, listing, setting, typing_flags
from fgdg.formats.hub_files import is_on_hub


def has_released_weights(name: str | nn.Module) -> bool:
    """Whether `pretrained=True` means anything for this backbone. For a user's own, it means the weights it has."""
    return name not in ("convnet", "vmamba_mini")


def is_class_path(name: str) -> bool:
    """Whether the name reads as `module.Class`, and not as a timm or open_clip name with its tag."""
    *modules, last = name.split(".")
    return bool(modules) and all(map(str.isidentifier, [*modules, last])) and last.lstrip("_")[:1].isupper()


def create_backbone(
    name: str | nn.Module,
    pretrained: bool | str = False,
    image_size: int = 224,
    blueprint: dict[str, Any] | None = None,
) -> Backbone:
    """Build a backbone by name, or wrap a module.

    Args:
        name: `convnet`, a VMamba or Vim variant, `facebook/dinov2-small`, a timm name such as `resnet18.a1_in1k`, an
            open_clip name such as `ViT-B-16.openai`, an `hf-hub:` name, an entry point of `fgdg.backbones`, the path
            of an `nn.Module` subclass that has been imported, several names joined by `+`, or a module.
        pretrained: True for the released weights, False for random ones, or a weight file.
        image_size: The side of the images it will see.
        blueprint: That of the backbone that is built again, from its checkpoint.
    """
    if isinstance(name, nn.Module):
        return own.from_module(name, pretrained, image_size)
    if isinstance(name, type) and issubclass(name, nn.Module):
        return own.from_factory(extensions.class_name(name), name, pretrained, image_size, blueprint)
    if not isinstance(name, str):
        raise FgdgError(f"{setting('model.backbone')} cannot be {name!r}", "it must be a name or an nn.Module")
    backbone = _named(name, pretrained, image_size, blueprint)
    backbone.name = name
    return backbone


def _named(name: str, pretrained: bool | str, image_size: int, blueprint: dict[str, Any] | None) -> Backbone:
    if "+" in name:
        return _joined([part.strip() for part in name.split("+")], pretrained, image_size, blueprint)
    if name == "convnet":
        return create_convnet(pretrained, image_size)
    if name in VARIANTS:
        return create_vmamba(name, pretrained)
    if name in VIM_VARIANTS:
        return create_vim(name, pretrained, image_size)
    if name in DINOV2_VARIANTS:
        return create_dinov2(name, pretrained, image_size)
    if is_on_hub(name):
        return create_from_hub(f"hf-hub:{name.partition(':')[2]}", pretrained, image_size, blueprint)
    if blueprint and blueprint.get("timm") and name.startswith("timm."):
        return own.from_timm_blueprint(name, image_size, blueprint)
    if is_class_path(name):
        extensions.installed("backbones")  # Their modules count as imported.
    if isinstance(found := extensions.imported(name), type) and issubclass(found, nn.Module):
        return own.from_factory(name, found, pretrained, image_size, blueprint)

    from fgdg.backbones.timm_models import create_timm, is_timm_name  # timm and open_clip take seconds to import.

    if is_timm_name(name):
        return create_timm(name, pretrained, image_size)
    if factory := extensions.installed("backbones").get(name):
        return own.from_factory(name, factory, pretrained, image_size, blueprint)
    if found is not None:
        raise FgdgError(f"the backbone {name} is not a subclass of nn.Module", "name a class, not a function")
    if is_class_path(name):
        module = name.rpartition(".")[0]
        importing = f"add {setting('import', module)}" if typing_flags() else f"import {module} first"
        raise FgdgError(
            f"the backbone {name} is not among the classes that have been imported",
            f"check its name, and {importing}",
        )

    from fgdg.backbones.clip import create_clip

    if clip := create_clip(name, pretrained, image_size):
        return clip
    raise _unknown(name)


def _joined(names: list[str], pretrained: bool | str, image_size: int, blueprint: dict[str, Any] | None) -> Joined:
    if not isinstance(pretrained, bool):
        raise FgdgError(
            f"one weight file cannot serve {listing(names)} together",
            f"set {setting('model.pretrained', True)}, or start from a checkpoint with {setting('init_from')}",
        )
    plans = blueprint["parts"] if blueprint else [None] * len(names)
    return Joined(
        [create_backbone(name, pretrained, image_size, plan) for name, plan in zip(names, plans, strict=True)]
    )


def _unknown(name: str) -> FgdgError:
    import timm

    from fgdg.backbones.clip import clip_names

    remedy = timm_remedy(name)
    if remedy:
        return FgdgError(f"unknown backbone {name}", remedy)
    ours = ["convnet", *VARIANTS, *VIM_VARIANTS, *DINOV2_VARIANTS, *extensions.installed("backbones")]
    close = difflib.get_close_matches(name, [*ours, *timm.list_models(), *timm.list_pretrained(), *clip_names()], n=4)
    return FgdgError(
        f"unknown backbone {name}",
        *([f"did you mean {listing(close)}?"] if close else []),
        *([f"a repository that open_clip or timm wrote is named hf-hub:{name}"] if "/" in name else []),
        f"set {setting('model.backbone')} to a timm name such as resnet18, an open_clip name such as ViT-B-16.openai, "
        f"a class such as mine.Net, or one of {listing(ours, 4)}",
    )
