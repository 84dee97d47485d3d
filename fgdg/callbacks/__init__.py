"""Thin Lightning callbacks."""

from fgdg.callbacks.checkpoints import Checkpoints
from fgdg.callbacks.progress import EpochLines

__all__ = ["Checkpoints", "EpochLines"]
