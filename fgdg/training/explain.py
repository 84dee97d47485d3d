"""Drawing the figures of a finished run again."""

import logging
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from fgdg.analysis import Study, draw_all
from fgdg.analysis.all_figures import FIGURES, UNASKED
from fgdg.analysis.heatmaps import checked_stage
from fgdg.errors import FgdgError, listing
from fgdg.evaluation.intervals import with_interval
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.destinations import output_folder
from fgdg.methods import Method
from fgdg.methods.base.loading import restore_method
from fgdg.model.devices import choose_device
from fgdg.training.evaluate import stored_data

log = logging.getLogger(__name__)


def explain(
    *ckpts: str | Path,
    output: str | Path = "figures",
    stage: int | None = None,
    images: int | None = None,
    device: str = "auto",
    data: dict[str, Any] | None = None,
    generate: bool = False,
) -> list[Path]:
    """Draw every figure for a finished run, or for two side by side, and give the PNG files.

    Args:
        ckpts: The best.ckpt of a run, or a baseline's and then a method's.
        output: The folder to write to.
        stage: The stage that Grad-CAM looks at, counted from 1. By default the last.
        images: How many images the figures are drawn from. By default 8 a class, and from 320 to 1600.
        device: auto, cpu, cuda, cuda:N or mps.
        data: Arguments of the first run's data module to change, such as `root` or `targets`.
        generate: Also generate images from ISDA's moved features. That takes minutes on a CPU.
    """
    studies = load_studies(*ckpts, images=images, device=device, data=data)
    for study in studies if stage is not None else []:
        checked_stage(study.model, stage)
    folder, names = output_folder(output), FIGURES if generate else UNASKED
    for study in studies:  # Data that cannot be used is one error here, and not a warning from every figure.
        right = with_interval(study.top1, len(study.scored))
        log.info("%s is right on %s of the %s", study.name, right, study.scored_on)
    with SummaryWriter(str(folder)) as writer:
        failed = draw_all(*studies, folder=folder, stage=stage, writer=writer, only=names)
    if failed:
        raise FgdgError(f"could not draw {listing(failed, 12)}", f"the warnings say why; the others are in {folder}")
    return [file for name in names if (file := folder / f"{name}.png").is_file()]


def load_studies(
    *ckpts: str | Path, images: int | None = None, device: str = "auto", data: dict[str, Any] | None = None
) -> list[Study]:
    """A `Study` for each checkpoint, all of them on the data of the first.

    Args:
        ckpts: Of runs with the same classes and sources.
        images: The size of the sample.
        device: Where the models run.
        data: Arguments of the data module to change, such as `root` or `targets`.
    """
    models: list[Method] = []
    for ckpt in ckpts:
        checkpoint = Checkpoint.read(ckpt)
        models.append(restore_method(checkpoint).to(choose_device(device)))
        if len(models) == 1:
            first = checkpoint
        for what in ("classes", "sources"):
            if differing := set(getattr(models[0].task, what)) ^ set(getattr(models[-1].task, what)):
                raise FgdgError(
                    f"{ckpts[0]} and {ckpt} were trained on different {what}: {listing(sorted(differing))}",
                    "explain them one at a time",
                )
    names = [model.method_name for model in models]
    if len(set(names)) < len(names):
        names = [f"{name} ({place})" for place, name in enumerate(names, 1)]
    return [
        Study(model, stored_data(first, model.task, data or {}), name=name, images=images)
        for model, name in zip(models, names, strict=True)
    ]
