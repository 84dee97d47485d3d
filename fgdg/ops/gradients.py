"""Changing a gradient on its way back, which lets one optimiser train a network and its adversary."""

from torch import Tensor


def scale_gradient(values: Tensor, factor: float) -> Tensor:
    """The same values, with their gradient multiplied by `factor`. A negative factor is gradient reversal."""
    return values.detach() + factor * (values - values.detach())
