"""Readings of HSSH's Eq. 2-3, compared by leaving out sources: `python -m benchmarks.style_readings DATA BACKBONE`.

DATA holds `digits` and `pacs`. MNIST-M and the sketches, which are the targets of other tables, are never read.
"""

import argparse
import logging
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

import fgdg
from fgdg.methods import ERM, HSSH
from fgdg.ops import style
from fgdg.ops.style import Style

Drawn = tuple[Style, dict[str, Tensor]]


def _between(low: Tensor, high: Tensor, draws: Tensor, least: float, most: float) -> Tensor:
    """Angles from the widened range, as far as that lies within the limits."""
    return torch.lerp((2 * low - high).clamp_min(least), (2 * high - low).clamp_max(most), draws)


class ByChannel(HSSH):
    """A slope for each channel, over the batch. Each point is turned about its channel's centre."""

    ends = (0.0, 1.0)

    def draw_styles(self, own: Style, batch: Style, uniform: Callable[..., Tensor]) -> Drawn:
        """As `HSSH.draw_styles`."""
        seen = style.slope(Style(batch.mu.T, batch.sigma.T)).atan()
        turn = _between(*map(seen.quantile, self.ends), uniform(*own.mu.shape), -math.pi / 2, math.pi / 2) - seen
        mu, sigma = own.mu - batch.mu.mean(0), own.sigma - batch.sigma.mean(0)
        cos, sin = turn.cos() - 1, turn.sin()
        new_sigma = (own.sigma + sin * mu + cos * sigma).maximum(own.sigma / 10)
        return Style(own.mu + cos * mu - sin * sigma, new_sigma), {}


class ByQuartiles(ByChannel):
    """The same, with the quartiles of the channels' slopes in place of their extremes."""

    ends = (0.25, 0.75)


class Trimmed(ByChannel):
    """The same, with the central 98% of the channels."""

    ends = (0.01, 0.99)


class ByPoint(HSSH):
    """A slope σ/μ for each point, ranged over its channel's. Each point is turned about the origin."""

    def draw_styles(self, own: Style, batch: Style, uniform: Callable[..., Tensor]) -> Drawn:
        """As `HSSH.draw_styles`."""
        seen = batch.sigma.atan2(batch.mu)
        angle = _between(seen.amin(0), seen.amax(0), uniform(*own.mu.shape), 0, math.pi)
        radius = own.mu.hypot(own.sigma)
        return Style(radius * angle.cos(), (radius * angle.sin()).maximum(own.sigma / 10)), {}


class Afresh(HSSH):
    """A slope σ/μ for each point of the unit square. Each μ is drawn afresh, and σ lies on the new line."""

    def draw_styles(self, own: Style, batch: Style, uniform: Callable[..., Tensor]) -> Drawn:
        """As `HSSH.draw_styles`."""
        low, width, height = batch.mu.min(), batch.mu.max() - batch.mu.min(), batch.sigma.max()
        seen = (batch.sigma / height).atan2((batch.mu - low) / width)
        angle = _between(seen.min(), seen.max(), uniform(len(own.mu), 1), 0, math.pi / 2)
        mu = uniform(*own.mu.shape)
        return Style(low + width * mu, (height * (angle.tan() * mu).clamp_max(1)).maximum(own.sigma / 10)), {}


READINGS = {
    "ERM": (ERM, {}),
    "image": (HSSH, {"new_style": "rotate"}),
    "channel": (ByChannel, {}),
    "quartiles": (ByQuartiles, {}),
    "trimmed": (Trimmed, {}),
    "point": (ByPoint, {}),
    "afresh": (Afresh, {"stages": [1]}),
}
SETTINGS = {
    "vmamba_mini": ("digits", ["mnist", "svhn", "usps"], 32, 200, {"optimizer": "adamw", "lr": 1e-3, "warmup": 0.05}),
    "resnet18.tv_in1k": ("pacs", ["art_painting", "cartoon", "photo"], 64, 80, {"optimizer": "adam", "lr": 2e-4}),
}


def main() -> None:
    """Print each reading's top-1 accuracy on each left-out source, and their mean."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("backbone", choices=SETTINGS)
    parser.add_argument("--readings", nargs="+", default=list(READINGS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    folder, domains, size, steps, optimiser = SETTINGS[args.backbone]
    for name in args.readings:
        scores = []
        for held in domains:
            data = {"root": args.data / folder, "image_size": size, "batch_size": 32, "epoch_steps": steps}
            data |= {"sources": [one for one in domains if one != held], "targets": [held], "verify": False}
            method, arguments = READINGS[name]
            with tempfile.TemporaryDirectory() as scratch:
                run = fgdg.fit(
                    config="pacs.yaml" if folder == "pacs" else "digits_dg.yaml",
                    method=method,
                    backbone=args.backbone,
                    seed=args.seed,
                    output=scratch,
                    model={**optimiser, **arguments, "schedule": "cosine"},
                    data=data,
                    trainer={"max_epochs": 1, "enable_progress_bar": False},
                    figures=False,
                )
            scores.append(100 * run.results["targets"][held]["top1"])
        print(name, *(f"{score:.1f}" for score in scores), f"mean {fmean(scores):.1f}", flush=True)


if __name__ == "__main__":
    main()
