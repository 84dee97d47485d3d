"""Every figure of a run."""

import logging
import warnings
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary

from fgdg.analysis.augmentations import fourier_mixes, isda_neighbours
from fgdg.analysis.disk import poincare_disk
from fgdg.analysis.drawing import Drawing, NothingToDraw
from fgdg.analysis.heatmaps import grad_cam_grid
from fgdg.analysis.inversion import isda_generated
from fgdg.analysis.mistakes import confused_pairs, confusion_matrix
from fgdg.analysis.neighbours import to_projector, tsne
from fgdg.analysis.study import Study
from fgdg.analysis.styles import style_space
from fgdg.methods import FACT, HSSH, Method, MixStyle

log = logging.getLogger(__name__)

FIGURES: dict[str, Callable[..., Drawing]] = {
    "style_space": style_space,
    "tsne": tsne,
    "grad_cam": grad_cam_grid,
    "poincare_disk": poincare_disk,
    "confusion_matrix": confusion_matrix,
    "confused_pairs": confused_pairs,
    "fourier_mixes": fourier_mixes,
    "isda_neighbours": isda_neighbours,
    "isda_generated": isda_generated,
}
UNASKED = [name for name in FIGURES if name != "isda_generated"]
"""Those that `draw_all` draws by default. The other takes far longer."""


def figures_for(model: Method) -> list[str]:
    """The names of the figures that show something of this method.

    Those of the features are left out if training did not change the backbone. They would cost more than it did.
    """
    learned = not model.hparams["freeze_backbone"]
    wanted = {
        "confusion_matrix": True,
        "confused_pairs": True,
        "tsne": learned,
        "grad_cam": learned,
        "style_space": learned and isinstance(model, HSSH | MixStyle),
        "poincare_disk": learned and isinstance(model, HSSH),
        "fourier_mixes": isinstance(model, FACT),
        "isda_neighbours": model.metric is not None and model.metric.settings.isda_strength > 0,
    }
    return [name for name, bears in wanted.items() if bears]


def draw_all(
    *studies: Study,
    folder: str | Path,
    stage: int | None = None,
    writer: Any = None,
    step: int = 0,
    only: Collection[str] | None = None,
) -> list[str]:
    """Save every figure. One that fails is a warning, and the rest go on.

    Args:
        studies: One, or several to draw side by side.
        folder: Where to write.
        stage: For Grad-CAM, counted from 1. By default the last.
        writer: A TensorBoard `SummaryWriter`, to be given the figures and the projector's features.
        step: The training step that it files them under.
        only: The names of the figures to draw. By default all but `isda_generated`.

    Returns:
        The names of those that failed.
    """

    def save(draw: Callable[..., Drawing]) -> None:
        file = draw(*studies).save(folder)
        if writer is not None:
            with Image.open(file) as image:  # `add_image` would decode the file, and encode it again.
                picture = Summary.Image(height=image.height, width=image.width, encoded_image_string=file.read_bytes())
            value = Summary.Value(tag=f"figures/{file.stem}", image=picture)
            writer._get_file_writer().add_summary(Summary(value=[value]), step)

    figures, names = FIGURES | {"grad_cam": partial(grad_cam_grid, stage=stage)}, UNASKED if only is None else only
    jobs = {name: partial(save, draw) for name, draw in figures.items() if name in names}
    if writer is not None and "tsne" in jobs:
        jobs |= {f"projector of {study.name}": partial(to_projector, study, writer, step) for study in studies}
    failed = []
    with warnings.catch_warnings(record=True) as caught:
        for name, job in jobs.items():
            try:
                job()
            except NothingToDraw as reason:
                log.info("no figure %s: %s", name, reason)
                for kind in ("png", "pdf", "json"):  # An earlier model's would pass for this one's.
                    Path(folder, f"{name}.{kind}").unlink(missing_ok=True)
            except Exception as error:  # Whatever it is, it must not cost the run.
                log.warning("the figure %s failed (%s: %s)", name, type(error).__name__, error)
                failed.append(name)
    # Matplotlib warns once for each character.
    lacking = "no installed font has some characters of the names; install Noto Sans CJK"
    for message in dict.fromkeys(lacking if "missing from" in str(w.message) else str(w.message) for w in caught):
        log.warning("figures: %s", message)
    return failed
