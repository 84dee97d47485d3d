"""A run's settings, as the hyperparameters that a logger such as W&B or MLflow shows."""

from collections.abc import Iterable, Mapping
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger

from fgdg.data import DomainData
from fgdg.formats.ledger import without_paths
from fgdg.formats.settings import flatten

_OF_THE_TRAINER = ("max_epochs", "max_steps", "precision", "accumulate_grad_batches", "gradient_clip_val", "world_size")


def log_settings(
    loggers: Iterable[Logger],
    method: Mapping[str, Any],
    data: DomainData | None,
    seed: int,
    trainer: Trainer | None = None,
) -> None:
    """Name each as its flag is named. They may leave the machine, so a path is cut down to its last name."""
    if not loggers:
        return
    settings: dict[str, Any] = {"seed_everything": seed}
    for section, described in (("model", method), ("data", data and data.description())):
        if described:
            settings |= {section: described["name"], **flatten(without_paths(described["arguments"]), section)}
    if trainer is not None:
        settings |= {f"trainer.{name}": getattr(trainer, name) for name in _OF_THE_TRAINER}
    for logger in loggers:
        logger.log_hyperparams(settings)
