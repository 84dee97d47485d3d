"""Gradients that a method takes for itself, and weights that are one step along them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fgdg.ops import ranks

Rate = float | Callable[[list[Tensor]], float | Tensor | Sequence[Tensor]]
"""A number, or a function from the gradients to one rate for all or to one for each."""


def gradients(loss: Tensor, inputs: Sequence[Tensor], scaler: Any, **options: Any) -> list[Tensor | None]:
    """The gradient on this rank, None for an unused input. Under a float16 scaler it is infinite if it overflowed."""
    scale = None if scaler is None else scaler.scale(torch.ones((), device=loss.device))
    with torch.autocast(loss.device.type, enabled=False):
        found = torch.autograd.grad(loss if scale is None else loss * scale, inputs, allow_unused=True, **options)
    return [part if part is None or scale is None else part / scale for part in found]


@contextmanager
def stepped(
    layers: nn.Module, loss: Tensor, rate: Rate, second_order: bool, keep_graph: bool, scaler: Any, decay: float = 0
) -> Iterator[Tensor]:
    """What `Method.fast_weights` does. Without `keep_graph`, `layers` must hold every weight that the loss trains."""
    places = [
        (module, name, weight)
        for module in layers.modules()
        for name, weight in module._parameters.items()
        if weight is not None and weight.requires_grad
    ]
    weights: list[Tensor] = list({id(weight): weight for *_, weight in places}.values())
    found = gradients(loss, weights, scaler, create_graph=second_order, retain_graph=keep_graph) if weights else []
    used = [(weight, part) for weight, part in zip(weights, found, strict=True) if part is not None]
    if not used:
        yield loss
        return
    weights = [weight for weight, _ in used]
    flat = ranks.sum_over_ranks(torch.cat([part.flatten() for _, part in used])) / ranks.world_size()
    if scaler is not None:
        finite = flat.isfinite().all()
        flat = flat.where(finite, 0)
    parts = [part.view(w.shape) for part, w in zip(flat.split([w.numel() for w in weights]), weights, strict=True)]
    directions = [part + decay * w.detach() for part, w in zip(parts, weights, strict=True)] if decay else parts
    rates = rate(directions) if callable(rate) else rate
    fast = {
        id(weight): weight.addcmul(part, -each) if isinstance(each, Tensor) else weight - each * part
        for weight, part, each in zip(
            weights, directions, rates if isinstance(rates, Sequence) else [rates] * len(parts), strict=True
        )
    }
    if scaler is not None:  # After an overflow the outer gradient is made infinite, so that the scaler skips the step.
        for weight in fast.values():
            weight.register_hook(lambda gradient: gradient / finite)
    try:
        for module, name, weight in places:
            module._parameters[name] = fast.get(id(weight), weight)  # type: ignore[assignment]
        yield loss if keep_graph else _Spent.apply(loss.detach(), parts, *weights)
    finally:
        for module, name, weight in places:
            module._parameters[name] = weight


class _Spent(torch.autograd.Function):
    """A loss whose graph is gone, with the gradient that was taken from it. That saves a second backward pass."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, parts: list[Tensor], *weights: Tensor) -> Tensor:
        ctx.parts = parts
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * part for part in ctx.parts)
