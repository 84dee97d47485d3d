"""Training methods, each a LightningModule that states its difference from ERM."""

import pkgutil
from importlib import import_module

from fgdg.methods.base import Method, Step
from fgdg.methods.erm import ERM
from fgdg.methods.hssh import HSSH

__all__ = ["ERM", "HSSH", "Method", "Step"]

# Importing a method registers it, so a new method is one file.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
