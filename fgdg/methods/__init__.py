"""Training methods, each a LightningModule that states its difference from ERM."""

from fgdg.methods.base import Method, Step
from fgdg.methods.erm import ERM
from fgdg.methods.hssh import HSSH

__all__ = ["ERM", "HSSH", "Method", "Step"]
