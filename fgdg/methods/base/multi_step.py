"""Methods with several networks or optimisers.

They stay under Lightning's automatic optimisation, which sees one optimiser and one step. So its step count, its
flags for clipping and accumulation, and its checkpoints mean the same as for any other method.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fgdg.data import Batch
from fgdg.errors import FgdgError, listing
from fgdg.methods.base.fast_weights import gradients
from fgdg.methods.base.method import Method
from fgdg.methods.base.optimisers import build_optimizer, rate_curves
from fgdg.methods.base.terms import Step, sum_of
from fgdg.ops import ranks

_PLUG_IN = "plug-in"
_SETTINGS = ("optimizer", "lr", "weight_decay", "betas", "momentum", "nesterov", "schedule", "lr_drops", "warmup")


class Part:
    """Layers that share an optimiser. A layer may be in several parts.

    Args:
        layers: Modules or parameters of the method.
        predicts: Whether they serve at test time. Only then do `head_lr_scale` and the weight average apply to them.
            By default, true for a part that holds any of the backbone or the head.
        clip: The largest norm of this part's gradient, in place of the trainer's clipping. 0 does not clip.
        settings: In place of the method's `optimizer`, `lr`, `weight_decay`, `betas`, `momentum`, `nesterov`,
            `schedule`, `lr_drops` or `warmup`.
    """

    def __init__(
        self,
        *layers: nn.Module | nn.Parameter,
        predicts: bool | None = None,
        clip: float | None = None,
        **settings: Any,
    ) -> None:
        if unknown := settings.keys() - _SETTINGS:
            raise FgdgError(f"a Part has no setting {listing(sorted(unknown))}", f"it takes {listing(_SETTINGS, 9)}")
        self.predicts, self.clip, self.settings = predicts, clip, settings
        modules = nn.ModuleList(layer for layer in layers if isinstance(layer, nn.Module))
        self.tensors = {*modules.parameters(), *modules.buffers(), *(x for x in layers if isinstance(x, Tensor))}


class Update(NamedTuple):
    """One optimiser step of one or more parts. No other weight gets a gradient from it."""

    part: str | tuple[str, ...]
    terms: dict[str, Tensor]
    """Weighted scalars whose sum is the loss. A name that comes again in a step is logged as the mean."""
    pooled: Tensor | None = None
    """(V, num_features). Give it in the update that the plug-in's metric loss should join."""
    fine: Tensor | None = None
    """(V), if the views are not the batch's images."""
    ids: Tensor | None = None
    """(V), likewise."""
    stats: Mapping[str, Tensor] = {}
    """Scalars that are only logged."""


class MultiStepMethod(Method, register=False):
    """A method whose step is several updates in order. A subclass writes `parts` and `updates`."""

    def parts(self) -> dict[str, Part]:
        """Each optimiser's layers by name. Every trainable layer must be in one."""
        raise NotImplementedError

    def updates(self, batch: Batch) -> Iterator[Update]:
        """Yield each update in turn. When a `yield` returns, the weights have taken it.

        With accumulation, the batches of a step go through this side by side, and each update uses them all. So what
        must happen once a step belongs in `before_step` or `after_step`. The loss's graph may be used again only for
        layers that have not been updated, and through which no gradient has been taken.
        """
        raise NotImplementedError

    def _all_parts(self) -> dict[str, Part]:
        parts = self.parts() | ({} if self.metric is None else {_PLUG_IN: Part(self.metric, predicts=True)})
        classifier = Part(self.backbone, self.head).tensors
        for part in parts.values():
            part.predicts = bool(part.tensors & classifier) if part.predicts is None else part.predicts
        return parts

    def check_needs(self) -> None:
        """Also refuse layers that no optimiser would train."""
        super().check_needs()
        listed = {tensor for part in self._all_parts().values() for tensor in part.tensors}
        if left := [name for name, weight in self.named_parameters() if weight.requires_grad and weight not in listed]:
            raise FgdgError(
                f"{type(self).__name__} has weights that are in none of its parts: {listing(left, 3)}",
                "add their layers to `parts`, or freeze them with `requires_grad_(False)`",
            )

    def averaged_weights(self) -> list[Tensor]:
        """Those of the parts that predict."""
        chosen = {tensor for part in self._parts.values() if part.predicts for tensor in part.tensors}
        return [weight for weight in super().averaged_weights() if weight in chosen]

    def _optimiser_and_curves(self, fused: bool) -> tuple[Optimizer, list[Any]]:
        self._parts = self._all_parts()
        self._waiting: list[tuple[int, Batch]] = []
        optimisers, curves = {}, []
        for name, part in self._parts.items():
            settings = {**self.hparams, **part.settings}
            weights = [(key, w) for key, w in self.named_parameters() if w in part.tensors and w.requires_grad]
            if weights:
                scale = self.lr_scale if part.predicts else lambda _: 1.0
                # Fused SGD fails on a group of which only some weights have had a gradient.
                optimisers[name] = build_optimizer(weights, scale, settings, fused and settings["optimizer"] != "sgd")
                curves += rate_curves(optimisers[name], settings, self.phases(), self.total_steps)
        return _Optimisers(optimisers), curves

    @property
    def _optimisers(self) -> dict[str, Optimizer]:
        return self.trainer.optimizers[0].by_part  # type: ignore[attr-defined]

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        """Keep the batch until the step has all of its batches, and then take every update."""
        self._begin(batch_index)
        self._waiting.append((batch_index, self.make_batch(batch, self.task, self.needs)))
        if not self._completes_step(batch_index):
            return torch.zeros((), device=self.device)
        batches, self._waiting = self._waiting, []
        streams = [(index, each, iter(self.updates(each))) for index, each in batches]
        taken: list[Update] = []
        with self._kernels():
            for turn in count():
                before, sums = len(taken), defaultdict[str, dict[Tensor, Tensor]](dict)
                for index, each, stream in streams:
                    with self._seeded(index, turn):
                        if (update := next(stream, None)) is not None:
                            taken.append(self._accumulate(update, each, sums))
                if len(taken) == before:
                    break
                for name, gradient in sums.items():
                    self._step_part(name, gradient)
        terms, stats = _means([update.terms for update in taken]), _means([update.stats for update in taken])
        return self.term_log.add(self.trainer, terms, stats, sum(len(each.ids) for _, each in batches), last=True)

    def _accumulate(self, update: Update, batch: Batch, sums: dict[str, dict[Tensor, Tensor]]) -> Update:
        """Add an update's gradient to the sum of each of its parts, and give what is to be logged."""
        names = [update.part] if isinstance(update.part, str) else list(update.part)
        if unknown := set(names) - self._parts.keys():
            raise FgdgError(f"an update names the part {listing(unknown)}", f"the parts are {listing(self._parts)}")
        if self._fast_depth:
            raise FgdgError("an update was yielded inside `fast_weights`", "yield it after the `with` block")
        terms, stats = update.terms, update.stats
        if self.metric is not None and update.pooled is not None:
            fine, ids = (batch.fine, batch.ids) if update.fine is None else (update.fine, update.ids)
            terms, *_, stats = self._with_metric(Step(terms, update.pooled, fine, ids, stats))  # type: ignore[arg-type]
            names.append(_PLUG_IN)
        frozen = set(self.backbone.parameters()) if self.backbone_frozen else set()
        own = {name: [w for w in self._weights_of(name) if w not in frozen] for name in names}
        weights = list(dict.fromkeys(weight for part in own.values() for weight in part))
        loss = sum_of(terms) / self.trainer.accumulate_grad_batches
        if weights and loss.requires_grad:
            # Not `backward`, which would set off DDP's reducer: that expects one pass, through every weight.
            found = dict(zip(weights, gradients(loss, weights, self._scaler), strict=True))
            for name, part in own.items():
                total = sums[name]
                for weight in part:
                    if (gradient := found[weight]) is not None:
                        total[weight] = total[weight] + gradient if weight in total else gradient
        return Update(update.part, _detached(terms), stats=_detached(stats))

    def _weights_of(self, name: str) -> list[Tensor]:
        optimiser = self._optimisers.get(name)
        return [weight for group in optimiser.param_groups for weight in group["params"]] if optimiser else []

    def _step_part(self, name: str, gradient: dict[Tensor, Tensor]) -> None:
        if ranks.world_size() > 1 and (weights := self._weights_of(name)):
            gradient = _mean_over_ranks(weights, gradient)
        if gradient:
            optimiser, closure = self._optimisers[name], partial(self._set_gradients, gradient)
            with torch.autocast(self.device.type, enabled=False):
                self.trainer.strategy.optimizer_step(optimiser, closure, self)
            optimiser.zero_grad()
            # Fused optimisers do not tell autograd, which would then let a graph of the old weights be used.
            torch.autograd.graph.increment_version(list(gradient))
            torch.clear_autocast_cache()

    def _set_gradients(self, gradient: dict[Tensor, Tensor]) -> bool:
        """Stands in for the backward pass, so that Lightning unscales, calls its hooks and clips as usual."""
        for weight, part in gradient.items():
            # A copy, since autograd may hand out views, and fused optimisers need the weight's own layout.
            weight.grad = torch.empty_like(weight).copy_(part if self._scaler is None else self._scaler.scale(part))
        return True

    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Clip each part by its own norm. The metric loss's limit holds only for the parts that predict."""
        (part,) = (self._parts[name] for name, own in self._optimisers.items() if own is optimizer)
        if part.clip is not None:
            gradient_clip_val, gradient_clip_algorithm = part.clip, "norm"
        if gradient_clip_val is not None or part.predicts:
            super().configure_gradient_clipping(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        """The updates have taken their own gradients."""

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        """The closure runs `training_step`, which steps the parts."""
        done = self.global_step + 1
        self.trainer.optimizers[0].step(optimizer_closure)
        self.after_step(done)


class _Optimisers(Optimizer):
    """The parts' optimisers, as the one that Lightning schedules and saves. Its own step changes no weight."""

    def __init__(self, by_part: dict[str, Optimizer]) -> None:
        super().__init__([{"params": []}], {})
        self.by_part = by_part
        self._collect()

    def _collect(self) -> None:
        self.param_groups = [group for optimiser in self.by_part.values() for group in optimiser.param_groups]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        return closure and closure()

    def state_dict(self) -> dict[str, Any]:
        return {name: optimiser.state_dict() for name, optimiser in self.by_part.items()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for name, optimiser in self.by_part.items():
            optimiser.load_state_dict(state_dict[name])
        self._collect()


def _mean_over_ranks(weights: list[Tensor], gradient: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
    """In one exchange. A weight that no rank has used still has no gradient, so that its optimiser leaves it alone."""
    parts = [(gradient[weight] if weight in gradient else torch.zeros_like(weight)).flatten() for weight in weights]
    flat = ranks.mean_over_ranks(torch.cat([*parts, parts[0].new_tensor([weight in gradient for weight in weights])]))
    *means, used = flat.split([*map(len, parts), len(weights)])
    return {w: mean.view(w.shape) for w, mean, share in zip(weights, means, used.tolist(), strict=True) if share}


def _detached(scalars: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: value.detach().float() for name, value in scalars.items()}


def _means(tables: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: torch.stack([table[name] for table in tables if name in table]).mean() for name in names}
