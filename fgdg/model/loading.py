"""The model in a checkpoint. Opening one imports no code that the user has not imported or installed."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fgdg.backbones import create_backbone
from fgdg.errors import FgdgError
from fgdg.extensions import METHODS
from fgdg.formats.adapters import adapted_weights, merged
from fgdg.formats.checkpoint import Checkpoint
from fgdg.images.task import Task
from fgdg.model.devices import choose_device, every_device
from fgdg.model.model import Model

_CLASSIFIER = ("backbone.", "head.")


def open_model(model: Model | str | Path, device: str = "auto") -> Model:
    """A checkpoint's model on that device, or on every GPU if none is named. A loaded model stays where it is."""
    if isinstance(model, Model):
        return model
    loaded = load_model(model).to(choose_device(device))
    loaded.devices = every_device(loaded.device) if device in ("auto", "cuda") else [loaded.device]
    return loaded


def load_model(ckpt: str | Path, *, backbone: nn.Module | None = None) -> Model:
    """The trained model in a file. `fgdg.load_model` describes the arguments."""
    checkpoint = Checkpoint.read(ckpt)
    name = checkpoint.method["name"]
    if not checkpoint.record["plain_classifier"]:
        return restore(checkpoint, METHODS.require(name), backbone)
    # A user's class may do more than a checkpoint can tell. Unless some method is imported, looking would import all.
    own = METHODS.find(name) if "." in name and METHODS else None
    return restore(checkpoint, own, backbone)


def restore(checkpoint: Checkpoint, method: Any = None, backbone: nn.Module | None = None) -> Any:
    """The checkpoint's model, in evaluation mode: a plain `Model`, or else one of the class `method`."""
    record = checkpoint.record
    name = checkpoint.method["name"].rpartition(".")[2]
    arguments = checkpoint.method["arguments"]
    task = Task(**checkpoint.task)
    with torch.random.fork_rng(devices=[]):
        given = arguments["backbone"] if backbone is None else copy.deepcopy(backbone)
        built = create_backbone(given, False, task.image_size, record["blueprint"])
        model = Model(task, built, name) if method is None else method.restored(checkpoint, built)
    model.method_name = name
    model.set_look(record["look"])
    model.feature_length = record["feature_length"]
    model.asked_precision = record["precision"]
    model.temperature = record["temperature"]
    model.reference = checkpoint.reference
    model.learnt = checkpoint.learnt
    model.checkpoint_file = checkpoint.path
    try:
        model.load_state_dict(_weights_for(model, checkpoint))
    except RuntimeError as error:
        raise FgdgError(
            f"the weights in {checkpoint.path} do not fit {checkpoint.method['name']} on {arguments['backbone']} "
            "as it is now",
            str(error).splitlines()[1].strip()[:200],
            "use the version of that code which trained them",
        ) from error
    return model.eval()


def _weights_for(model: Model, checkpoint: Checkpoint) -> dict[str, torch.Tensor]:
    """A plain model has no layers that only training uses. In a method, they lack the classes that `adapt` added."""
    stored, built = checkpoint.weights, model.state_dict()
    if not adapted_weights(built):
        stored = merged(stored)
    if all(key.startswith(_CLASSIFIER) for key in built):
        return {key: value for key, value in stored.items() if key.startswith(_CLASSIFIER)}
    if "adaptation" not in checkpoint.record:
        return stored
    outgrown = {key for key in built.keys() & stored.keys() if built[key].numel() > stored[key].numel()}
    return stored | {key: built[key] for key in outgrown if not key.startswith(_CLASSIFIER)}
