"""Training methods, each a LightningModule that states its difference from ERM."""

import pkgutil
from importlib import import_module

from fgdg.methods.base import Method, Step
from fgdg.methods.dg_via_er import DGviaER
from fgdg.methods.eisnet import EISNet
from fgdg.methods.erm import ERM
from fgdg.methods.fact import FACT
from fgdg.methods.fact_dml import FACTDML
from fgdg.methods.hssh import HSSH
from fgdg.methods.jigen import JiGen

__all__ = ["ERM", "FACT", "FACTDML", "HSSH", "DGviaER", "EISNet", "JiGen", "Method", "Step"]

# Importing a method registers it, so a new method is one file.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
