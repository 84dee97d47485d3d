"""The optimiser that a method's arguments ask for, and how its rate changes over a run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import nn

Schedule = Literal["constant", "cosine", "step"]


def build_optimizer(
    scaled: Iterable[tuple[float, nn.Parameter]], settings: Mapping[str, Any], fused: bool
) -> torch.optim.Optimizer:
    """`scaled` gives each parameter with its multiple of the rate, and `settings` are the arguments of `Method`."""
    by_scale: dict[float, list[nn.Parameter]] = {}
    for scale, parameter in scaled:
        by_scale.setdefault(scale, []).append(parameter)
    groups = [{"params": parameters, "lr": settings["lr"] * scale} for scale, parameters in by_scale.items()]
    shared = {"weight_decay": settings["weight_decay"], "fused": fused}
    if settings["optimizer"] == "sgd":
        return torch.optim.SGD(groups, momentum=settings["momentum"], nesterov=settings["momentum"] > 0, **shared)
    adam = torch.optim.AdamW if settings["optimizer"] == "adamw" else torch.optim.Adam
    return adam(groups, betas=tuple(settings["betas"]), **shared)


def rate_factor(schedule: Schedule, progress: float, drops: Sequence[float], warmup: float) -> float:
    """What the rate is multiplied by when the share `progress` of the steps is done."""
    rise = min(1.0, progress / warmup) if warmup else 1.0
    if schedule == "cosine":
        return rise * (1 + math.cos(math.pi * progress)) / 2
    if schedule == "step":
        return rise * 0.1 ** sum(progress >= drop for drop in drops)
    return rise
