"""Figures for TensorBoard."""

from lightning.pytorch import Callback


class Figures(Callback):
    """Draws the figures of a run.

    Args:
        enabled: Draw them.
    """

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled
