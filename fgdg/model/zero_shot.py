"""A model from class names alone."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import lightning
import torch

from fgdg.images.task import Task
from fgdg.errors import FgdgError, listing
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import LinearProbe


def zero_shot(
    classes: Sequence[str],
    output: str | Path | None = None,
    *,
    backbone: str = "ViT-B-16.openai",
    pretrained: bool | str = True,
    prompts: Sequence[str] = ("a photo of a {}.",),
    image_size: int = 224,
) -> LinearProbe:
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
    with torch.random.fork_rng(devices=[]):
        model = LinearProbe(
            task=Task(names, image_size=image_size),
            backbone=backbone,
            pretrained=pretrained,
            class_names="only",
            prompts=tuple([prompts] if isinstance(prompts, str) else prompts),
        )
    if file:
        content = {"epoch": 0, "global_step": 0, "pytorch-lightning_version": lightning.__version__}
        content["state_dict"] = model.state_dict()
        model.on_save_checkpoint(content)
        file.parent.mkdir(parents=True, exist_ok=True)
        Checkpoint(content).write(file)
    return model.eval()
