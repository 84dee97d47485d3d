"""What the figures are drawn from: one model's view of a bounded sample of its data."""

import logging
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from fgdg.data import DomainData
from fgdg.errors import FgdgError, require, setting
from fgdg.evaluation.outputs import Outputs
from fgdg.images.inputs import ImageInput
from fgdg.methods import Method
from fgdg.model.model import Model
from fgdg.model.passes import evaluating, pass_over, read_batches
from fgdg.ops.style import Style, style_of

log = logging.getLogger(__name__)

BATCH = 32


class Sample(NamedTuple):
    """N images and their features, on the CPU."""

    rows: pd.DataFrame
    """With the columns `file`, `domain`, `label`, `fine` and `target`, numbered from 0."""
    pooled: Tensor
    """(N, num_features)"""
    styles: list[Style]
    """(N, C) for each stage."""


class Study:
    """A trained model and its data. Features are computed once, when the first figure asks for them.

    Args:
        model: It is left as it was found, and so is every random generator. Only a `Method`, as `load_studies` gives,
            shows what its training made, such as HSSH's styles.
        data: Its sources and targets. A domain that is not on disk is left out.
        name: What the figures call the model. By default, its method.
        images: The size of the sample. By default 8 images a class, and from 320 to 1600.
        predictions: The model's outputs for the test or validation images of `data`, to save making them again.
    """

    def __init__(
        self,
        model: Model,
        data: DomainData,
        *,
        name: str | None = None,
        images: int | None = None,
        predictions: Outputs | None = None,
    ) -> None:
        require(images is None or images >= 8, "the number of images in the figures", images, "at least 8")
        self.model, self.task, self.name = model, model.task, name or model.method_name
        self.metric = model.metric if isinstance(model, Method) else None
        self._data, self._known = data, predictions
        self._inputs: dict[str, ImageInput] = {}
        """What each name in a column `file` stands for: a file, a box in one, or an item of a Dataset."""
        self._size = images or min(1600, max(320, 8 * len(self.task.classes)))

    @cached_property
    def sample(self) -> Sample:
        """Equally many images of each class in each domain, as far as there are. Every run draws the same."""
        widths = [self.model.head.in_features, *(2 * width for width in self.model.backbone.widths)]

        def described(images: Tensor) -> Tensor:
            styles: list[Tensor] = []

            def keep_style(_: int, maps: Tensor) -> Tensor:
                styles.extend(style_of(maps))
                return maps

            pooled = self.model.pool(self.model.encode(images.to(self.model.device), keep_style))
            return torch.cat([pooled, *styles], 1)

        with evaluating(self.model):
            found = pass_over(self._inputs_of(self._drawn["file"]), self._data.views, described, sum(widths), BATCH)
        _check_readable(list(found.problems.values()), len(self._drawn))
        pooled, *stages = found.features.split(widths, 1)
        rows = self._drawn.loc[found.readable].reset_index(drop=True)
        return Sample(rows, pooled.contiguous(), [Style(*stage.chunk(2, 1)) for stage in stages])

    @cached_property
    def outputs(self) -> Outputs:
        """The rows and features of `sample`, without its styles."""
        if "sample" in vars(self):
            return Outputs(self.sample.rows, self.sample.pooled, self.model.linear_head)
        return self._run(self._drawn)

    @cached_property
    def scored(self) -> pd.DataFrame:
        """Every target image, with the column `predicted`. Without a target, the held-out source images."""
        if self._known is None:
            outputs = self._run(self._to_score)
            return outputs.rows.assign(predicted=outputs.predicted.numpy())
        guesses = pd.Series(self._known.predicted.numpy(), self._known.rows["id"].to_numpy())
        return self._to_score.assign(predicted=guesses).dropna().astype({"predicted": int}).reset_index(drop=True)

    def source_files(self, fine: int) -> list[str]:
        """The source images of a class."""
        table = self._data.index.table
        own = table[(table["label"] == self.task.classes[fine]) & table["domain"].isin(self.task.sources)]
        return self._described(own)["file"].tolist()

    @property
    def top1(self) -> float:
        """The share of `scored` that is right."""
        return int((self.scored["fine"] == self.scored["predicted"]).sum()) / len(self.scored)

    @property
    def scored_on(self) -> str:
        """What `scored` holds, in words."""
        rows = self._to_score
        if rows["target"].any():
            return "target images"
        return "training images" if rows is self._drawn else "held-out source images"

    def images(self, files: Iterable[str]) -> Tensor:
        """The files as the model sees them: (B, 3, H, W) in [0, 1], on the CPU."""
        return torch.cat([batch.images for batch in read_batches(self._data.views, self._inputs_of(files), BATCH)])

    @cached_property
    def _drawn(self) -> pd.DataFrame:
        table = self._data.index.table
        table = table[table["domain"].isin(self._data.domain_names) & table["label"].isin(self.task.classes)]
        return self._described(in_turns(table, ["domain", "label"]).head(self._size))

    @cached_property
    def _to_score(self) -> pd.DataFrame:
        tested, held_out = self._described(self._data.test_rows), self._data.val_rows
        if tested.empty and held_out.empty and self._known is not None:  # They are those of cross-validation.
            held_out = self._data.rows.loc[self._known.rows["id"]]
        choices = tested[tested["target"]], tested, self._described(held_out)
        return next((rows for rows in choices if len(rows)), self._drawn)

    def _described(self, rows: pd.DataFrame) -> pd.DataFrame:
        inputs = self._data.inputs(rows)
        files = list(map(str, inputs))
        self._inputs |= zip(files, inputs, strict=True)
        return rows[["domain", "label"]].assign(
            file=files,
            fine=pd.Index(self.task.classes).get_indexer(rows["label"]),
            target=~rows["domain"].isin(self.task.sources),
        )

    def _inputs_of(self, files: Iterable[str]) -> list[ImageInput]:
        return [self._inputs.get(file, file) for file in files]

    def _run(self, rows: pd.DataFrame) -> Outputs:
        # No other run has a trained backbone's features.
        shared = isinstance(self.model, Method) and self.model.hparams["freeze_backbone"]
        outputs, problems = self.model.run(self._inputs_of(rows["file"]), BATCH, rows, store=shared)
        _check_readable(list(problems.values()), len(rows))
        return Outputs(outputs.rows.drop(columns="input"), outputs.features, outputs.head)


def _check_readable(problems: list[str], total: int) -> None:
    if len(problems) == total:
        raise FgdgError("there is no readable image to draw from", *problems[:1], f"check {setting('data.root')}")
    if problems:
        log.warning("the figures leave out %d images; %s", len(problems), problems[0])


def in_turns(rows: pd.DataFrame, by: str | list[str]) -> pd.DataFrame:
    """The rows in a fixed random order in which the groups take turns, so that the first n are balanced."""
    shuffled = rows.sample(frac=1, random_state=0)
    return shuffled.iloc[shuffled.groupby(by).cumcount().argsort(kind="stable")]
