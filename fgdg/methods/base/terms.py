"""A step's loss terms, and following them on the device, so that the host need not wait for it in every step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Trainer
from torch import Tensor
from torchmetrics import Metric

from fgdg.errors import FgdgError, listing, setting
from fgdg.ops import ranks

_NEVER = 2**62


class Step(NamedTuple):
    """What a method computes from one batch."""

    terms: dict[str, Tensor]
    """Weighted scalars whose sum is the loss."""
    pooled: Tensor
    """(V, num_features), for the V views that were trained on."""
    fine: Tensor
    """(V)"""
    ids: Tensor
    """(V): views of one image share its id."""
    stats: Mapping[str, Tensor] = {}
    """Scalars that are only logged."""


def sum_of(terms: Mapping[str, Tensor]) -> Tensor:
    """The loss, in float32."""
    return torch.stack([term.float() for term in terms.values()]).sum()


class _Means(Metric):
    """The means of several scalars over the images of every rank. A `MeanMetric` for each would slow a step down."""

    sums: Tensor
    images: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.add_state("sums", torch.zeros(count), dist_reduce_fx="sum")
        self.add_state("images", torch.zeros(()), dist_reduce_fx="sum")

    def update(self, values: Tensor, images: int) -> None:
        self.sums += images * values
        self.images += images

    def compute(self) -> Tensor:
        return self.sums / self.images


class TermLog:
    """Logs the scalars of each step and their means over each epoch, and notices a term that is not finite.

    The names are those that `LightningModule.log` would give. That takes up to a millisecond a scalar, and HSSH has
    forty.
    """

    def __init__(self) -> None:
        self._means: dict[tuple[str, ...], _Means] = {}
        self._broken: dict[tuple[str, ...], Tensor] = {}
        """For each term, the epoch and step in which it first broke."""

    def add(
        self, trainer: Trainer, terms: Mapping[str, Tensor], stats: Mapping[str, Tensor], images: int, last: bool
    ) -> Tensor:
        """Take in a batch of so many images, and give its loss. Only the `last` batch of a step may be written."""
        total = sum_of(terms)
        scalars = {f"loss/{name}": term for name, term in {**terms, "total": total}.items()} | dict(stats)
        own = torch.stack([value.detach().float() for value in scalars.values()])
        names = tuple(scalars)
        if names not in self._means:
            self._means[names] = _Means(len(names)).to(own.device)
        running = self._means[names]
        running.update(own, images)
        so_far = dict(zip(names, running.sums / running.images, strict=True))

        means = ranks.mean_over_ranks(own)  # So that every rank logs the same figures, and all stop together.
        self._watch(list(terms), means[: len(terms)], trainer.global_step << 24 | trainer.current_epoch)
        now = dict(zip(names, means, strict=True))
        lr = trainer.optimizers[0].param_groups[0]["lr"]
        latest = now | _suffixed(now, "step") | _suffixed(so_far, "epoch")
        trainer.callback_metrics.update(latest, lr=means.new_full((), lr))
        every = trainer.log_every_n_steps  # type: ignore[attr-defined]
        if last and every and (trainer.global_step + 1) % every == 0:
            self.check()
            for logger in trainer.loggers:
                values = _suffixed(dict(zip(names, means.tolist(), strict=True)), "step")
                logger.log_metrics(values | {"lr": lr, "epoch": trainer.current_epoch}, trainer.global_step)
                logger.save()
        return total

    def epoch_means(self, trainer: Trainer) -> dict[str, Tensor]:
        """Each scalar's mean so far, over the images of every rank that gave it. The trainer is given them too."""
        sums: dict[str, Any] = {}
        images: dict[str, Any] = {}
        for names, metric in self._means.items():  # A step's terms may change with the phase.
            for name, mean in zip(names, metric.compute(), strict=True):
                sums[name] = sums.get(name, 0) + mean * metric.images
                images[name] = images.get(name, 0) + metric.images
        means = {name: total / images[name] for name, total in sums.items()}
        trainer.callback_metrics.update(means | _suffixed(means, "epoch"))
        return _suffixed(means, "epoch")

    def begin_epoch(self) -> None:
        """Forget the means."""
        self._means = {}

    def check(self) -> None:
        """Name the terms that broke first, if any has since the last check."""
        first = [pair for names, times in self._broken.items() for pair in zip(names, times.tolist(), strict=True)]
        self._broken = {}
        if (earliest := min((time for _, time in first), default=_NEVER)) < _NEVER:
            step, epoch = divmod(earliest, 1 << 24)
            broken = dict.fromkeys(name for name, time in first if time == earliest)
            raise FgdgError(
                f"the loss term {listing(broken)} became NaN or infinite in epoch {epoch + 1}, step {step + 1}",
                f"lower {setting('model.lr')} or that term's weight, or set {setting('trainer.gradient_clip_val')}",
                "the checkpoints of earlier epochs are kept",
            )

    def _watch(self, names: Sequence[str], values: Tensor, time: int) -> None:
        now = torch.where(values.isfinite(), _NEVER, time)
        self._broken[tuple(names)] = torch.minimum(self._broken.get(tuple(names), now), now)


def _suffixed(values: Mapping[str, Any], suffix: str) -> dict[str, Any]:
    return {f"{name}_{suffix}": value for name, value in values.items()}
