"""A model from class names alone."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from fgdg.backbones import Backbone, create_backbone
from fgdg.errors import FgdgError, listing, setting
from fgdg.evaluation.outputs import Head
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import plain
from fgdg.images.task import Task
from fgdg.model.model import Model

FEATURE_LENGTH = 10
"""About that of a CLIP feature, so that a method which goes on from this head starts with logits of the same size."""


def zero_shot(
    classes: Sequence[str],
    output: str | Path | None = None,
    *,
    backbone: str = "ViT-B-16.openai",
    pretrained: bool | str = True,
    prompts: Sequence[str] = ("a photo of a {}.",),
    image_size: int = 224,
) -> Model:
    """Make a model from class names, without any image. This is `fgdg zero_shot`.

    Args:
        classes: The names, in the words of a photograph's caption.
        output: The checkpoint to write, if any.
        backbone: A model of open_clip, such as `hf-hub:imageomics/bioclip`.
        pretrained: True for its released weights, or a file that holds both towers.
        prompts: The texts that stand for a class, with {} for its name.
        image_size: The side of the square that the model sees.
    """
    names = [] if isinstance(classes, str) else [name for given in classes if (name := str(given).strip())]
    if len(names) < 2:
        raise FgdgError("a model needs two class names or more", "give each name by itself")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise FgdgError(f"these classes are named more than once: {listing(twice)}", "name each once")
    file = None if output is None else Path(output).expanduser()
    if file and file.exists():
        raise FgdgError(f"{file} exists already", "remove it, or write to another file")
    if not pretrained:
        raise FgdgError("class names mean nothing to random weights", "use the released weights, or a file")
    prompts = [prompts] if isinstance(prompts, str) else list(prompts)
    with torch.random.fork_rng(devices=[]):
        encoder = create_backbone(backbone, plain(pretrained), image_size)
        require_text_tower(encoder)
        model = Model(Task(names, sources=["source"], image_size=image_size), encoder, "LinearProbe")
    model.feature_length = FEATURE_LENGTH
    model.set_head(head_of_names(class_vectors(encoder, names, prompts)))
    if file:
        arguments = {"backbone": encoder.name, "pretrained": plain(pretrained), "class_names": "only"}
        method = {"name": model.method_name, "arguments": arguments | {"prompts": prompts, "freeze_backbone": True}}
        file.parent.mkdir(parents=True, exist_ok=True)
        model.put_into(Checkpoint.begin(method, seed=0)).write(file)
    return model.eval()


def require_text_tower(backbone: Backbone) -> None:
    """Refuse a backbone that cannot read class names."""
    if not backbone.offers.text:
        raise FgdgError(
            f"{backbone.name} has no text tower, so class names alone make no model",
            f"set {setting('model.backbone')} to one of open_clip's, such as ViT-B-16.openai",
        )


def class_vectors(backbone: Backbone, classes: Sequence[str], prompts: Sequence[str]) -> Tensor:
    """(classes, num_features), from the text tower."""
    return backbone.class_vectors([_in_words(name) for name in classes], prompts)


def head_of_names(vectors: Tensor) -> Head:
    """The head that gives CLIP's logits for features of `FEATURE_LENGTH`."""
    return Head(vectors / FEATURE_LENGTH, torch.zeros(len(vectors)))


def _in_words(name: str) -> str:
    """A folder's name as a prompt needs it: `020.Yellow_breasted_Chat` becomes `Yellow breasted Chat`."""
    return " ".join(re.sub(r"^\d+\.(?=\D)", "", name).replace("_", " ").split())
