"""The types and the ranges of the arguments that every data module takes. `DomainData` says what each one means."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, get_args

from fgdg.data.batching import BatchMakeup
from fgdg.data.plan import Selection
from fgdg.errors import listing, require

if TYPE_CHECKING:
    Transform = str | Callable[[Any], Any] | None
else:  # For a Callable, the command line's parser would import whatever a checkpoint's settings name.
    Transform = str | None

SelectionMetric = Literal["top1", "mean_class", "macro_f1", "worst_group"]

_RANGES: dict[str, tuple[Callable[[Any], bool], tuple[str, ...]]] = {
    "at least 1": (lambda value: value >= 1, ("image_size", "batch_size", "images_per_class", "epoch_steps")),
    "above 0 and at most 1": (lambda value: 0 < value <= 1, ("crop_area", "test_crop")),
    "between 0 and 1": (lambda value: 0 < value < 1, ("val_fraction", "holdout")),
    "from 0 to 1": (lambda value: 0 <= value <= 1, ("min_detection",)),
    "at least 0": (lambda value: value >= 0, ("jitter", "num_workers")),
}
_CHOICES = {
    "selection": get_args(Selection),
    "selection_metric": get_args(SelectionMetric),
    "balance": ("class", "domain", None),
    "unseen_classes": ("error", "skip"),
    "unreadable": ("error", "skip"),
    "batches": get_args(BatchMakeup),
    "protocol": ("generalization", "adaptation"),
}


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Refuse one that is out of range."""
    for allowed, (holds, names) in _RANGES.items():
        for name in names:
            require(arguments[name] is None or holds(arguments[name]), f"data.{name}", arguments[name], allowed)
    for name, choices in _CHOICES.items():
        require(arguments[name] in choices, f"data.{name}", arguments[name], f"one of {listing(choices)}")
