"""A finished run."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fgdg.evaluation.intervals import sample_size, with_interval

if TYPE_CHECKING:
    from torch import nn

    from fgdg.model.model import Model


@dataclass(repr=False)
class Run:
    """What `fit` returns, and what `load_run` reads back.

    Args:
        folder: Where its checkpoints, figures and `results.json` are.
        results: The content of `results.json`. Accuracies are from 0 to 1.
        backbone: The module that was trained, if that was your own.
    """

    folder: Path
    results: dict[str, Any]
    backbone: "nn.Module | None" = field(default=None, compare=False)

    @property
    def checkpoint(self) -> Path:
        """The chosen checkpoint, `best.ckpt`."""
        return self.folder / "best.ckpt"

    @cached_property
    def model(self) -> "Model":
        """The chosen checkpoint's model, as `load_model` gives it."""
        from fgdg.model.loading import load_model

        return load_model(self.checkpoint, backbone=self.backbone)

    def __repr__(self) -> str:
        results = self.results
        scores = {"source validation": results["val"], **results["targets"]}
        parts = [f"{name} {with_interval(one['top1'], sample_size(one))}" for name, one in scores.items() if one["n"]]
        what = f"{results['method']} on {results['backbone']}"
        return f"<Run {', '.join([what, *parts])}, in {self.folder}>"
