"""Images made from ISDA's moved features, as in FACT-DML's Fig. 3, but with no pretrained generator."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate
from tqdm import trange

from fgdg.analysis.augmentations import anchors_of, moved_features, origins_of
from fgdg.analysis.drawing import VERMILION, Drawing, Tile, figure_style, image_grid, rounded, shortened, wrapped
from fgdg.analysis.study import Study
from fgdg.model.passes import evaluating

_STEPS, _RATE = 60, 0.03
_COLOUR_GRIDS, _BEND_GRIDS = (1, 4, 8, 16), (2, 4, 8)
"""The sides of the grids on which an image is changed. Between their points the change is interpolated."""
_BEND = 0.15
"""How far a step bends the image, in half sides, beside how far it moves a colour's logit."""


@figure_style()
def isda_generated(*studies: Study) -> Drawing:
    """FACT-DML's Fig. 3: source images, each changed until its feature is one that ISDA has moved it to.

    The images and directions are those of `isda_neighbours`.
    """
    anchors = anchors_of(studies[0])
    rows: list[tuple[str, list[Tile]]] = [("", []) for _ in anchors]
    models, headings = [], []
    for study in studies:
        moved, found = moved_features(study, anchors), []
        for (_, tiles), file, place, wanted in zip(rows, anchors, moved.anchors, moved.moved, strict=True):
            own, numbers = _row(study, file, moved.rows["label"][place], wanted)
            tiles += own
            found.append(numbers)
        models.append(moved.origin | {"rows": found})
        draws = range(1, moved.moved.shape[1] + 1)
        headings += [f"original ({shortened(study.name, 12)})", *(f"direction {draw}" for draw in draws)]
    title = f"Images generated from features moved along ISDA's directions\n{origins_of(models)}"
    return Drawing("isda_generated", image_grid(title, rows, headings), {"models": models})


def invert(features_of: Callable[[Tensor], Tensor], image: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Bend and recolour an image (3, H, W) towards each of the features `wanted` (N, d).

    Returns:
        The images (N, 3, H, W), and the share (N) of its distance that each has covered, at its nearest step.
    """
    start = image.expand(len(wanted), -1, -1, -1)
    colours = [image.new_zeros(len(wanted), 3, side, side, requires_grad=True) for side in _COLOUR_GRIDS]
    bends = [image.new_zeros(len(wanted), 2, side, side, requires_grad=True) for side in _BEND_GRIDS]
    optimiser = torch.optim.Adam([*colours, *bends], _RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    best, least = start, (features_of(start).detach() - wanted).norm(dim=1)
    first = least.clamp_min(1e-6)
    for _ in trange(_STEPS, desc="generating", leave=False, delay=2, disable=None):
        with torch.enable_grad():
            images = _changed(start, colours, bends)
            distances = (features_of(images) - wanted).norm(dim=1)
            optimiser.zero_grad()
            (distances / first).square().sum().backward(inputs=[*colours, *bends])
        best = torch.where((distances < least).view(-1, 1, 1, 1), images.detach(), best)
        least = torch.minimum(least, distances.detach())
        optimiser.step()
        schedule.step()
    return best, (first - least.clamp_min(1e-6)) / first


def _changed(images: Tensor, colours: list[Tensor], bends: list[Tensor]) -> Tensor:
    def field(grids: list[Tensor]) -> Tensor:
        return torch.stack([interpolate(grid, images.shape[2:], mode="bicubic") for grid in grids]).sum(0)

    identity = torch.eye(2, 3, device=images.device).expand(len(images), -1, -1)
    places = affine_grid(identity, list(images.shape), align_corners=False) + _BEND * field(bends).permute(0, 2, 3, 1)
    bent = grid_sample(images, places, padding_mode="reflection", align_corners=False)
    gain = field(colours).exp()  # It adds to the logit of each value, and so keeps it in [0, 1].
    return bent * gain / (1 - bent + bent * gain)


def _row(study: Study, file: str, label: str, wanted: Tensor) -> tuple[list[Tile], dict[str, Any]]:
    model = study.model
    embed = torch.Tensor.float if study.metric is None else study.metric.embed
    with torch.inference_mode(False), evaluating(model):
        image, wanted = study.images([file])[0].to(model.device), embed(wanted.to(model.device).clone())
        made, covered = invert(lambda images: embed(model.head_input(images)), image, wanted)
        first, *labels = (study.task.classes[fine] for fine in model(torch.cat([image[None], made])).argmax(1))
    tiles = [Tile(image.cpu(), wrapped(label))]
    for each, share, now in zip(made.cpu(), covered.tolist(), labels, strict=True):
        caption = f"{share:.0%} of the way"
        tiles.append(
            Tile(each, caption) if now in (label, first) else Tile(each, f"{caption}\n{wrapped(now)}", VERMILION)
        )
    return tiles, {"file": file, "label": label, "covered": rounded(covered.cpu()), "predicted": labels}
