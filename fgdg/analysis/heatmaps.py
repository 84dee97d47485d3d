"""Grad-CAM (Selvaraju et al., ICCV 2017), as in HSSH's Fig. 5."""

from typing import Any

import matplotlib
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from fgdg.analysis.drawing import (
    BLUE,
    VERMILION,
    Drawing,
    NothingToDraw,
    Tile,
    figure_style,
    image_grid,
    rounded,
    wrapped,
)
from fgdg.analysis.study import Study, in_turns
from fgdg.errors import FgdgError, require
from fgdg.model.model import Model
from fgdg.model.passes import evaluating

_COLUMNS = 8


def grad_cam(model: Model, images: Tensor, classes: Tensor | None = None, *, stage: int | None = None) -> Tensor:
    """Where a stage's map speaks for a class. It works in inference mode too, and leaves no gradient in the model.

    Args:
        model: Any method, on any backbone.
        images: (B, 3, H, W), RGB in [0, 1].
        classes: (B). By default, those that the model predicts.
        stage: Counted from 1. By default the last.

    Returns:
        (B, H, W) on the CPU, each image's from 0 to 1.
    """
    stage, kept = checked_stage(model, stage), []

    def keep(index: int, maps: Tensor) -> Tensor:
        if index + 1 == stage:
            torch.set_grad_enabled(True)  # The earlier stages need no graph. `evaluating` restores the mode.
            kept.append(maps := maps.detach().requires_grad_())
        return maps

    with torch.inference_mode(False), evaluating(model):
        logits = model.head(model.pool(model.encode(images.to(model.device).clone(), keep)))
        chosen = logits.argmax(1) if classes is None else classes.to(logits.device).clone()
        (gradient,) = torch.autograd.grad(logits.gather(1, chosen[:, None]).sum(), kept)
        maps = kept[0].detach()
        heat = (gradient.mean((2, 3), keepdim=True) * maps).sum(1, keepdim=True).relu()
        if model.look < 1:  # A position that the head does not read speaks for no class.
            heat = heat * gradient.any(1, keepdim=True)
        heat = interpolate(heat, images.shape[2:], mode="bilinear")[:, 0].cpu()
    heat = heat - heat.amin((1, 2), keepdim=True)
    return heat / heat.amax((1, 2), keepdim=True).clamp_min(torch.finfo(heat.dtype).tiny)


def checked_stage(model: Model, stage: int | None) -> int:
    """The stage, counted from 1. None stands for the last."""
    if not (count := len(model.backbone.widths)):
        raise FgdgError(f"Grad-CAM needs feature maps, and the backbone {model.backbone.name} has no stages")
    require(stage is None or 1 <= stage <= count, "the stage for Grad-CAM", stage, f"from 1 to {count}")
    return stage or count


@figure_style()
def grad_cam_grid(*studies: Study, stage: int | None = None) -> Drawing:
    """Grad-CAM of the predicted class, on images that the last study gets right and on others that it gets wrong."""
    if not all(study.model.backbone.offers.stages for study in studies):
        raise NothingToDraw("the backbone has no stages")
    judge = studies[-1]
    scored = in_turns(judge.scored, "fine")
    right = scored["fine"] == scored["predicted"]
    rows: list[tuple[str, list[Tile]]] = []
    models: list[dict[str, Any]] = [
        {"name": study.name, "stage": checked_stage(study.model, stage), "images": []} for study in studies
    ]
    for verdict, part in (("right", scored[right].head(_COLUMNS)), ("wrong", scored[~right].head(_COLUMNS))):
        if len(part):
            pictures = zip(judge.images(part["file"]), part["label"], strict=True)
            label = wrapped(f"{judge.name} is {verdict}", 20)
            rows.append((label, [Tile(image, wrapped(name)) for image, name in pictures]))
            for study, numbers in zip(studies, models, strict=True):
                rows.append((wrapped(study.name, 20), _overlays(study, part, stage, numbers["images"])))
    title = (
        f"Grad-CAM on {judge.scored_on}, at {'the last stage' if stage is None else f'stage {stage}'}\n"
        "Below each image is its true class. Below each heat map is the predicted class, and bright areas speak for it."
    )
    return Drawing("grad_cam", image_grid(title, rows), {"models": models})


def _overlays(study: Study, rows: pd.DataFrame, stage: int | None, numbers: list[dict[str, Any]]) -> list[Tile]:
    images = study.images(rows["file"])
    probabilities, guesses = study.model.probabilities(images).max(1)
    heat = grad_cam(study.model, images, guesses, stage=stage)
    colours = torch.from_numpy(matplotlib.colormaps["inferno"](heat.numpy())[..., :3]).permute(0, 3, 1, 2)
    overlays = 0.55 * colours + 0.45 * images.mean(1, keepdim=True)
    tiles = []
    for place, (file, label) in enumerate(zip(rows["file"], rows["label"], strict=True)):
        guess, peak = study.task.classes[guesses[place]], divmod(int(heat[place].argmax()), heat.shape[2])
        mark, colour = ("✓", BLUE) if guess == label else ("✗", VERMILION)
        tiles.append(Tile(overlays[place], f"{wrapped(guess)}\n{mark} {probabilities[place]:.0%}", colour))
        probability = rounded(probabilities[place])
        numbers.append({"file": file, "label": label, "predicted": guess, "probability": probability, "peak": peak})
    return tiles
