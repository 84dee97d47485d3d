"""Validation, testing and prediction, which are the same for every method."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from fgdg.backbones import Backbone
from fgdg.backbones.precision import Precision
from fgdg.data import Batch, DomainData, Task
from fgdg.evaluation.calibration import fit_temperature
from fgdg.evaluation.outputs import Head, Outputs
from fgdg.evaluation.scores import METRICS, score
from fgdg.formats.reference import Reference
from fgdg.model.labelling import answerer_for, find_images, label_images
from fgdg.model.passes import evaluating
from fgdg.ops.ranks import gather


class Predictions(NamedTuple):
    """The outputs of a pass as release 0.1 gave them: `logits` (N, classes), and `fine`, `domain` and `ids` (N)."""

    logits: Tensor
    fine: Tensor
    domain: Tensor
    ids: Tensor

    def where(self, mask: Tensor) -> "Predictions":
        """The rows that `mask` picks."""
        return Predictions(*(values[mask] for values in self))


class Evaluated(LightningModule):
    """Scores `forward` on each domain. Every rank ends with the same scores, and each image counts once."""

    task: Task
    backbone: Backbone
    head: nn.Linear

    def __init__(self) -> None:
        super().__init__()
        self.val_scores: dict[str, Any] | None = None
        """Pooled over the validation images, and under `domains` for each. None once the weights have moved on."""
        self.test_scores: dict[str, dict[str, Any]] = {}
        self.val_outputs: Outputs | None = None
        """Those of the latest validation pass."""
        self.test_outputs: Outputs | None = None
        self.source_reference: Reference | None = None
        """A sample of the sources under these weights, which new images are compared with."""
        self.checkpoint_file: Path | None = None
        """The file that it was loaded from."""
        self._pending: list[tuple[Tensor, Tensor]] = []
        self.register_load_state_dict_post_hook(_forget_outputs)

    def head_input(self, images: Tensor) -> Tensor:
        """Turn RGB images (B, 3, H, W) in [0, 1] into what the head reads (B, num_features)."""
        return self.pool(self.encode(images))  # type: ignore[operator]

    @property
    def linear_head(self) -> Head | None:
        """A copy of the head. None if a subclass makes its logits otherwise than linearly from `head_input`."""
        if not self._ends_linearly:
            return None
        return Head(*(values.detach().to("cpu", torch.float32, copy=True) for values in self.head.parameters()))

    @property
    def pass_precision(self) -> Precision:
        """That in which `predict` and the like run the backbone."""
        return "float32"

    @property
    def outputs_width(self) -> int:
        """The width of `outputs_of`."""
        return self.head.in_features if self._ends_linearly else len(self.task.classes)

    def outputs_of(self, images: Tensor) -> Tensor:
        """What `Outputs` keeps of some images: their features, or without a `linear_head` their logits."""
        return (self.head_input(images) if self._ends_linearly else self(images)).float()

    @property
    def temperature(self) -> float | None:
        """What calibrates these weights' logits. None unless they were validated on source images."""
        return (self.val_scores or {}).get("temperature")

    @property
    def predictions(self) -> Predictions | None:
        """The latest test or else validation pass, with all its logits at once."""
        outputs = self.test_outputs or self.val_outputs
        if outputs is None:
            return None
        numbers = (torch.tensor(outputs.rows[column].to_numpy()) for column in ("fine", "domain_number", "id"))
        return Predictions(outputs.logits(), *numbers)

    def probabilities(self, images: Tensor) -> Tensor:
        """Turn RGB images (B, 3, H, W) in [0, 1] into calibrated probabilities (B, classes), on the CPU."""
        with evaluating(self):
            return (self(images.to(self.device)).cpu().double() / (self.temperature or 1)).softmax(1)

    def predict(self, paths: Any, *, top_k: int = 5, batch_size: int = 32, max_error: float = 0.05) -> pd.DataFrame:
        """Label images: a row for each, with the columns of `fgdg predict`.

        Args:
            paths: A file, a folder to search, a PIL image or an array (H, W, 3), or a list of those.
            top_k: How many of the likeliest classes to list.
            batch_size: Images that go through the model at once.
            max_error: The share of the answers that may be wrong, on images like the sources.
        """
        return label_images(self, find_images(paths), top_k, batch_size, answerer_for(self, max_error))

    def validation_step(self, batch: Batch, batch_index: int, dataloader_idx: int = 0) -> None:
        """Collect the features. They are float32 at any training precision, so that a score belongs to the weights."""
        with torch.autocast(self.device.type, enabled=False):
            features = gather(self.outputs_of(batch.images)).cpu()
        table = gather(torch.stack([batch.fine, batch.domain, batch.ids], 1)).cpu()
        real = table[:, 2] >= 0  # The rest pads the ranks' batches to one size.
        self._pending.append((features[real], table[real]))

    def test_step(self, batch: Batch, batch_index: int, dataloader_idx: int = 0) -> None:
        """Collect the features."""
        self.validation_step(batch, batch_index)

    def on_validation_epoch_end(self) -> None:
        """Score and log."""
        outputs = self._collected()
        if not self.trainer.sanity_checking:
            self.val_outputs, self.test_outputs, self.val_scores = outputs, None, score(outputs, self.task)
            if self.trainer.state.fn == "fit":  # The weights have moved on.
                self.source_reference = None
            # Oracle selection validates on the targets.
            if self._data is None or set(self.val_scores["domains"]).isdisjoint(self._data.roles[1]):
                self.val_scores["temperature"] = fit_temperature(outputs)
            self._log_scores("val", self.val_scores)

    def on_test_epoch_end(self) -> None:
        """Score and log."""
        self.test_outputs = self._collected()
        scores = score(self.test_outputs, self.task)
        self.test_scores = scores["domains"]
        self._log_scores("test", scores)

    @property
    def _ends_linearly(self) -> bool:
        forwards = sum("forward" in vars(cls) for cls in type(self).__mro__ if issubclass(cls, Evaluated))
        return forwards == 1 and type(self.head) is nn.Linear and self.head.bias is not None

    @property
    def _data(self) -> DomainData | None:
        data = getattr(self.trainer, "datamodule", None)
        return data if isinstance(data, DomainData) else None

    def _collected(self) -> Outputs:
        features, labels = (torch.cat(parts) for parts in zip(*self._pending, strict=True))
        self._pending.clear()
        order = labels[:, 2].argsort(stable=True)
        rows = pd.DataFrame(labels[order].numpy(), columns=["fine", "domain_number", "id"])
        if self._data is None:
            names = dict(enumerate(self.task.sources))
            rows["domain"] = [names.get(number, str(number)) for number in rows["domain_number"].tolist()]
        else:
            known = self._data.rows.filter(["path", "domain", "group", "subgroup"])
            rows = rows.join(known, on="id")
        return Outputs(rows, features[order], self.linear_head)

    def _log_scores(self, stage: str, scores: dict[str, Any]) -> None:
        parts = {stage: scores} | {f"{stage}/{name}": own for name, own in scores["domains"].items()}
        values = {f"{prefix}/{name}": own[name] for prefix, own in parts.items() for name in METRICS}
        self.log_dict({name: value for name, value in values.items() if value is not None})


def _forget_outputs(model: Evaluated, _: object) -> None:
    """They belong to the weights that have just been replaced."""
    model.val_outputs = model.test_outputs = None
