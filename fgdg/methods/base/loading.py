"""A checkpoint's weights in a method: to score or draw it, or to start a new run."""

import torch

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.adapters import behind_adapters, merged
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods.base.method import Method
from fgdg.model.loading import restore


def restore_method(checkpoint: Checkpoint) -> Method:
    """The trained method, in evaluation mode. A user's class is not needed if it predicts as any other does."""
    name = checkpoint.method["name"]
    stands_in = checkpoint.record["plain_classifier"] and Method.registry.find(name) is None
    return restore(checkpoint, Method if stands_in else Method.registry.require(name))


def start_from(model: Method, checkpoint: Checkpoint) -> int:
    """Give `model` a checkpoint's backbone, and its look and head for the classes of one name. Count those."""
    if checkpoint.is_by_tent:
        raise FgdgError(
            f"Tent has fitted the backbone of {checkpoint.path} to {listing(checkpoint.task['adapted_to'])}, "
            "which a new run could take for unseen",
            f"set {setting('init_from')} to the checkpoint that was adapted",
        )
    weights = checkpoint.weights
    backbone = {key.removeprefix("backbone."): value for key, value in weights.items() if key.startswith("backbone.")}
    try:
        model.backbone.load_state_dict(behind_adapters(merged(backbone), model.backbone.state_dict()))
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
    if shared:  # The look was chosen for those classes, and another task's subjects may lie anywhere.
        model.set_look(checkpoint.record["look"])
    with torch.no_grad():
        for row, old in shared:
            model.head.weight[row], model.head.bias[row] = weights["head.weight"][old], weights["head.bias"][old]
    return len(shared)
