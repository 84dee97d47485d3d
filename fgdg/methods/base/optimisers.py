"""The optimiser that a method's arguments ask for, and how its rate changes over a run."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from fgdg.errors import require, setting

Schedule = Literal["constant", "cosine", "step"]


class Phase(NamedTuple):
    """A stretch of the run, which lasts until the next one starts."""

    start: float
    """The share of the run that is done by then."""
    fresh_optimiser: bool = False
    """Forget momentum and Adam's moments at its start."""
    lr_scale: float = 1.0
    """Multiplies every rate."""


class Wait(NamedTuple):
    """How long a penalty waits: some steps, or else a share of the run."""

    steps: int
    share: float | None

    @classmethod
    def checked(cls, prefix: str, steps: int, share: float | None, usual_steps: int) -> Self:
        """From a method's arguments `<prefix>_steps` and `<prefix>_start`, of which only one may be given."""
        beside = f"null if {setting(f'model.{prefix}_steps')} is given"
        require(share is None or steps == usual_steps, f"model.{prefix}_start", share, beside)
        return cls(steps, share)

    def share_of(self, total_steps: int) -> float:
        """Where the phase starts in a run of that length."""
        return self.steps / total_steps if self.share is None else self.share


def build_optimizer(
    parameters: Iterable[tuple[str, nn.Parameter]],
    lr_scale: Callable[[str], float],
    settings: Mapping[str, Any],
    fused: bool,
) -> torch.optim.Optimizer:
    """`lr_scale` gives the multiple of the rate for each attribute of the method, whose arguments are `settings`."""
    # A group for each attribute, because fused SGD needs a group's parameters to take their first step together.
    layers: dict[str, list[nn.Parameter]] = {}
    for name, parameter in parameters:
        if parameter.requires_grad:
            layers.setdefault(name.partition(".")[0], []).append(parameter)
    groups = [{"name": name, "params": own, "lr": settings["lr"] * lr_scale(name)} for name, own in layers.items()]
    shared: dict[str, Any] = {"weight_decay": settings["weight_decay"], "fused": fused or None}
    if settings["optimizer"] == "sgd":
        nesterov = settings["nesterov"] and settings["momentum"] > 0
        return torch.optim.SGD(groups, momentum=settings["momentum"], nesterov=nesterov, **shared)
    adam = torch.optim.AdamW if settings["optimizer"] == "adamw" else torch.optim.Adam
    return adam(groups, betas=tuple(settings["betas"]), **shared)


def rate_curves(
    optimizer: torch.optim.Optimizer, settings: Mapping[str, Any], phases: Mapping[str, Phase], steps: int
) -> list[Callable[[int], float]]:
    """For each group, the factor of its rate after some steps. With `head_first`, the backbone alone warms up."""

    def factor(name: str, done: int) -> float:
        start, progress = settings["head_first"], min(1, done / steps)
        warmup = settings["warmup"] if name == "backbone" or not start else 0
        scale = phases[phase_at(phases, progress)].lr_scale
        return scale * rate_factor(settings["schedule"], progress, settings["lr_drops"], warmup, start)

    # Not `partial`, whose attributes LambdaLR would save.
    return [lambda done, name=group["name"]: factor(name, done) for group in optimizer.param_groups]  # type: ignore[misc]


def phase_at(phases: Mapping[str, Phase], progress: float) -> str:
    """The name of the last phase that has started."""
    return [name for name, phase in phases.items() if phase.start <= progress][-1]


def rate_factor(schedule: Schedule, progress: float, drops: Sequence[float], warmup: float, start: float = 0) -> float:
    """What the rate is multiplied by when the share `progress` of the steps is done. The warm-up begins at `start`."""
    rise = min(1.0, max(0.0, progress - start) / warmup) if warmup else 1.0
    if schedule == "cosine":
        return rise * (1 + math.cos(math.pi * progress)) / 2
    if schedule == "step":
        return rise * 0.1 ** sum(progress >= drop for drop in drops)
    return rise


def take_up_schedule(scheduler: object, step: int) -> None:
    """Set the rates of a fresh optimiser to those of a run that has taken `step` steps."""
    if isinstance(scheduler, LambdaLR):
        scheduler.last_epoch = step
        for group, curve in zip(scheduler.optimizer.param_groups, scheduler.lr_lambdas, strict=True):
            group["lr"] = group["initial_lr"] * curve(step)
