"""A linear head on a frozen backbone: the quick recipe."""

from typing import Any, Literal

from torch import Tensor

from fgdg.data import Task
from fgdg.errors import FgdgError, require, setting
from fgdg.evaluation.looks import LOOKS
from fgdg.methods.erm import ERM
from fgdg.model.zero_shot import FEATURE_LENGTH, class_vectors, head_of_names, require_text_tower


class LinearProbe(ERM):
    """A linear head on frozen features. `fgdg fit` embeds each image once and solves for it, without training steps.

    Args:
        strength: The ridge penalty, as a multiple of a feature's mean variance. By default cross-validation chooses it.
        views: How many augmented views of each source image are trained on, beside the plain one.
        precision: That of the backbone's passes over images. `fastest` is bf16 or int16, as the processor allows.
        class_names: For a backbone with a text tower: whether the names `start` the head, are the `only` thing that
            makes it, or are to be ignored.
        prompts: The texts that stand for a class, with {} for its name.
        look: The central share of each side whose features the head reads. With `auto`, cross-validation chooses.
    """

    def __init__(
        self,
        task: Task | dict[str, Any],
        strength: float | None = None,
        views: int = 0,
        precision: Literal["float32", "fastest", "bf16", "int8"] = "float32",
        class_names: Literal["start", "only", "ignore"] = "start",
        prompts: tuple[str, ...] = ("a photo of a {}.",),
        look: float | Literal["auto"] = 1.0,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("tune", "all") != "all":
            raise FgdgError(
                f"LinearProbe never changes its backbone, so it cannot take {setting('model.tune')}",
                f"choose a method that trains, as in {setting('model', 'ERM')}",
            )
        super().__init__(task, **kwargs)
        require(strength is None or 0 < strength < float("inf"), "model.strength", strength, "above 0")
        require(views >= 0, "model.views", views, "at least 0")
        require(look == "auto" or 0 < look <= 1, "model.look", look, "auto, or above 0 and at most 1")
        self.hparams["freeze_backbone"] = True
        self.backbone.requires_grad_(False)
        self.strength = strength
        self.views = views
        self.asked_precision = precision
        self.from_names_alone = class_names == "only"
        if self.from_names_alone:
            require_text_tower(self.backbone)
            self.feature_length = FEATURE_LENGTH
        self.text_head: Tensor | None = None
        """(classes, num_features), from the class names. A loaded model has none."""
        if self.backbone.offers.text and self.pretrained and class_names != "ignore":
            self.text_head = class_vectors(self.backbone, self.task.classes, prompts)
            self.set_head(head_of_names(self.text_head))

    @property
    def looks(self) -> tuple[float, ...]:
        """Those that the head may read."""
        if self.hparams["look"] != "auto":
            return (float(self.hparams["look"]),)
        return LOOKS if self.is_plain and not self.from_names_alone else (1.0,)
