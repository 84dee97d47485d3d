"""The model in a checkpoint. Opening one imports no code that the user has not imported or installed."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fgdg.backbones import create_backbone
from fgdg.errors import FgdgError, listing, setting, typing_flags
from fgdg.extensions import Registry
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods.base.method import Method


def load_model(ckpt: str | Path, *, backbone: nn.Module | None = None) -> Method:
    """The trained method in a file. `fgdg.load_model` describes the arguments."""
    return restore_method(Checkpoint.read(ckpt), backbone)


def restore_method(checkpoint: Checkpoint, backbone: nn.Module | None = None) -> Method:
    """The trained method, in evaluation mode."""
    name, arguments, weights = checkpoint.method["name"], checkpoint.method["arguments"], checkpoint.weights
    if Method.registry.find(name) is None and checkpoint.record.get("plain_classifier"):
        # A user's method that predicts as any other does: its backbone and head are enough.
        own = {"__module__": __name__, "stands_in": True}
        method: Any = type(name.rpartition(".")[2], (Method,), own, register=False)
        arguments = {"backbone": arguments["backbone"]}
        weights = {key: value for key, value in weights.items() if key.startswith(("backbone.", "head."))}
    else:
        method = registered(Method.registry, name)
    with torch.random.fork_rng(devices=[]):
        given = arguments["backbone"] if backbone is None else copy.deepcopy(backbone)
        built = create_backbone(given, False, checkpoint.task["image_size"], checkpoint.record.get("blueprint"))
        model: Method = method.for_weights(**arguments | {"task": checkpoint.task, "backbone": built})
    model.hparams.update(checkpoint.method["arguments"])
    model.seed, model.val_scores = checkpoint.seed, checkpoint.val
    model.source_reference, model.checkpoint_file = checkpoint.reference, checkpoint.path
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise FgdgError(
            f"the weights in {checkpoint.path} do not fit {name} on {arguments['backbone']} as it is now",
            str(error).splitlines()[1].strip()[:200],
            "use the version of that code which trained them",
        ) from error
    return model.eval()


def registered(registry: Registry, name: str) -> Any:
    """The method or data module that a checkpoint names."""
    if (found := registry.find(name)) is not None:
        return found
    module = name.rpartition(".")[0]
    if not module:
        raise FgdgError(
            f"the checkpoint was made with {name}, which is not one of {listing(sorted(registry), 20)}",
            f"import the module that defines it first{' with ' + setting('import') if typing_flags() else ''}, "
            "or upgrade fgdg",
        )
    module = "the_module_that_defines_it" if module == "__main__" else module
    remedy = f"add {setting('import', module)}" if typing_flags() else f"run `import {module}` first"
    raise FgdgError(f"the checkpoint was made with {name}, which is not imported", f"if you trust that code, {remedy}")


def start_from(model: Method, checkpoint: Checkpoint) -> int:
    """Give `model` a checkpoint's backbone, and its head's rows for the classes of the same name. Count those."""
    weights = checkpoint.weights
    backbone = {key.removeprefix("backbone."): value for key, value in weights.items() if key.startswith("backbone.")}
    try:
        model.backbone.load_state_dict(backbone)
    except RuntimeError as error:
        raise FgdgError(
            f"the checkpoint of {setting('init_from')} holds another backbone",
            f"set {setting('model.backbone', checkpoint.method['arguments']['backbone'])} "
            f"{setting('data.image_size', checkpoint.task['image_size'])}",
        ) from error
    if getattr(Method.registry.find(checkpoint.method["name"]), "neck", None) != model.neck:
        return 0  # The old head read other features.
    if model.neck:
        model.load_state_dict({key: weights[key] for key in weights if key.startswith(f"{model.neck}.")}, strict=False)
    old_rows = {name: row for row, name in enumerate(checkpoint.task["classes"])}
    shared = [(row, old_rows[name]) for row, name in enumerate(model.task.classes) if name in old_rows]
    with torch.no_grad():
        for row, old in shared:
            model.head.weight[row], model.head.bias[row] = weights["head.weight"][old], weights["head.bias"][old]
    return len(shared)
