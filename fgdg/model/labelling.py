"""From images to a table of labels."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from fgdg.errors import FgdgError, listing, require
from fgdg.evaluation.answers import Answerer
from fgdg.evaluation.outputs import Outputs
from fgdg.images.task import Task
from fgdg.images.walking import SUFFIXES, list_images
from fgdg.model.passes import run_model

if TYPE_CHECKING:
    from fgdg.methods.base.evaluation import Evaluated

log = logging.getLogger(__name__)

_CHUNK = 8192
"""Images whose features are held at once."""


def find_images(given: Any) -> list[Any]:
    """Each image or file that is given, and the files below each folder. No file is listed twice."""
    found: dict[Any, Any] = {}
    empty = []
    for place, item in enumerate(_items(given)):
        if not isinstance(item, str | os.PathLike):
            found[place] = item
            continue
        path = Path(item).expanduser()
        if not (path.exists() or path.is_symlink()):
            raise FgdgError(f"there is no file or folder {path}", "give image files, or folders that hold them")
        files = [str(path / name) for name in list_images(path)] if path.is_dir() else [str(path)]
        found |= {file: file for file in files}
        if not files:
            empty.append(path)
    if not found:
        raise FgdgError(
            f"no images in {listing(empty)}" if empty else "no images were given",
            f"give image files, or folders with files that end in {listing(SUFFIXES, 8)}",
        )
    if empty:
        log.warning("no images in %s", listing(empty))
    return list(found.values())


def names_of(images: Sequence[Any]) -> list[str]:
    """What the column `path` holds. An image in memory goes by its place, counted from 0."""
    in_memory = Image.Image | np.ndarray | Tensor
    return [f"<image {place}>" if isinstance(image, in_memory) else str(image) for place, image in enumerate(images)]


def given_folders(given: Any) -> list[Path]:
    """The folders among what `find_images` is given."""
    paths = [Path(item).expanduser() for item in _items(given) if isinstance(item, str | os.PathLike)]
    return [path for path in paths if path.is_dir()]


def answerer_for(
    model: "Evaluated", max_error: float, task: Task | None = None, excluded: Tensor | None = None
) -> Answerer | None:
    """None if the model carries no held-out source images to set thresholds on. `task` may hold other groups."""
    require(0 < max_error < 1, "max_error", max_error, "between 0 and 1, as in 0.05 for one answer in twenty")
    if model.source_reference is None or not len(model.source_reference.logits):
        return None
    return Answerer(task or model.task, model.source_reference, model.temperature or 1, max_error, excluded)


def label_images(
    model: "Evaluated",
    images: Sequence[Any],
    top_k: int,
    batch_size: int,
    answerer: Answerer | None,
    task: Task | None = None,
    excluded: Tensor | None = None,
) -> pd.DataFrame:
    """A row for each image, in their order. One that cannot be read has only `path` and `error`."""
    require(top_k >= 1, "top_k", top_k, "at least 1")
    tables = []
    errors: dict[int, str] = {}
    for start in range(0, max(1, len(images)), _CHUNK):
        outputs, problems = run_model(model, images[start : start + _CHUNK], batch_size)
        outputs = replace(outputs, excluded=excluded)
        table = likeliest_classes(outputs, task or model.task, model.temperature or 1, top_k).assign(error=None)
        if answerer is not None:
            table = table.join(answerer.answers(answerer.evidence(outputs)))
        tables.append(table.set_axis(start + outputs.rows["input"].to_numpy()))
        errors |= {start + place: problem for place, problem in problems.items()}
    table = pd.concat([table for table in tables if len(table)] or tables).reindex(range(len(images)))
    table.insert(0, "path", names_of(images))
    return table.assign(error=[errors.get(place) for place in range(len(images))])


def likeliest_classes(outputs: Outputs, task: Task, temperature: float, top_k: int) -> pd.DataFrame:
    """The `top_k` likeliest classes of each image with their probabilities, and the group of the first."""
    possible = outputs.num_classes - (0 if outputs.excluded is None else int(outputs.excluded.sum()))
    count, groups = min(top_k, possible), task.groups()
    classes = torch.empty(len(outputs), count, dtype=torch.long)
    shares, of_group = torch.empty(len(outputs), count, dtype=torch.double), torch.zeros(len(outputs)).double()
    for rows, logits in outputs.blocks():
        probabilities = (logits.double() / temperature).softmax(1)
        shares[rows], classes[rows] = probabilities.topk(count)
        # A tie goes to the first class, as it does in the scores.
        tied = (probabilities == shares[rows, :1]).sum(1) > 1
        classes[rows][tied] = probabilities[tied].argsort(dim=1, descending=True, stable=True)[:, :count]
        if groups is not None:
            of_group[rows] = (probabilities * (groups == groups[classes[rows, :1]])).sum(1).clamp(max=1)
    names = np.array(task.classes, object)[classes.numpy()]
    columns: dict[str, Any] = {"label": names[:, 0], "probability": shares[:, 0].numpy()}
    columns |= {"coarse": None, "coarse_probability": None}
    if task.coarse_level is not None:
        columns["coarse"] = np.array(task.levels[task.coarse_level], object)[classes[:, 0].numpy()]
        columns["coarse_probability"] = of_group.numpy()
    for place in range(1, count):
        columns |= {f"label_{place + 1}": names[:, place], f"probability_{place + 1}": shares[:, place].numpy()}
    return pd.DataFrame(columns)


def _items(given: Any) -> Iterable[Any]:
    if isinstance(given, np.ndarray | Tensor) and not (isinstance(given, np.ndarray) and given.dtype.kind in "OU"):
        return list(given) if given.ndim == 4 else [given]
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
