"""The one list of which settings matter: for a report's rows, for a sweep's finished runs, and for resuming."""

from contextlib import suppress
from typing import Any

TRAINER_SETTINGS = (
    "max_epochs",
    "max_steps",
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "limit_train_batches",
    "limit_val_batches",
    "limit_test_batches",
    "check_val_every_n_epoch",
    "val_check_interval",
    "sync_batchnorm",
)
"""The Trainer's settings that a run stores. They are scalars, so a checkpoint cannot name a class to be imported."""

_INCIDENTAL = (
    "data.num_workers",
    "data.verify",
    "data.cache",
    "model.activation_checkpointing",
    "model.compile",
    "model.fused_optimizer",
    "trainer.accelerator",
    "trainer.enable_progress_bar",
    "trainer.log_every_n_steps",
    "figures",
    "import",
)
"""These, and the settings below them, change no result."""

_FREE_ON_RESUME = (
    "model.pretrained",
    "data.unreadable",
    "trainer.max_epochs",
    "trainer.max_steps",
    "trainer.limit_test_batches",
)
"""These decide a result, but a run may go on with other values of them."""


def decides_result(name: str) -> bool:
    """Whether runs that differ in this setting are different experiments."""
    return not any(name == other or name.startswith(f"{other}.") for other in _INCIDENTAL)


def fixed_on_resume(name: str) -> bool:
    """Whether a run must keep this setting when it goes on."""
    return decides_result(name) and name not in _FREE_ON_RESUME


def short_name(text: str) -> str:
    """One spelling of a setting: `--model.init_args.lr` is `model.lr`."""
    return text.lstrip("-").replace(".init_args", "").removesuffix(".class_path")


def flatten(value: Any, name: str = "", keep_empty: bool = False) -> dict[str, Any]:
    """Nested settings under dotted names. `keep_empty` keeps `{}`, which turns a group on with its defaults."""
    if not isinstance(value, dict) or (keep_empty and name and not value):
        return {name: value}
    parts = (flatten(item, f"{name}.{key}" if name else str(key), keep_empty) for key, item in value.items())
    return {full: leaf for part in parts for full, leaf in part.items()}


def changed_settings(before: dict[str, str], now: dict[str, str]) -> list[str]:
    """The names whose values differ, between two sets of settings as they were typed."""
    return [name for name in before | now if _spelling(name, before.get(name)) != _spelling(name, now.get(name))]


def _spelling(name: str, value: str | None) -> str | None:
    """One text for 7e-4 and 0.0007. Outside the model the spelling counts: a limit of 1 is a batch, and 1.0 is all."""
    if value and value.startswith("["):
        return value.replace('"', "")
    with suppress(ValueError):
        if value and name.startswith("model."):
            return str(float(value))
    return value
