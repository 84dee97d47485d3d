"""Thin Lightning callbacks."""

from fgdg.callbacks.checkpoints import Checkpoints
from fgdg.callbacks.figures import Figures
from fgdg.callbacks.history import TargetHistory
from fgdg.callbacks.progress import EpochLines
