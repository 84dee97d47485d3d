"""Data modules. Each is a way to build an index; splits, samplers, views and loaders are shared."""

import pkgutil
from importlib import import_module

from fgdg.data.base import DomainData
from fgdg.data.birds31 import Birds31
from fgdg.data.contracts import Batch, Needs, Task
from fgdg.data.cub import CUBPaintings
from fgdg.data.demo import Demo
from fgdg.data.digits_dg import DigitsDG
from fgdg.data.folder import Folder
from fgdg.data.index import Index
from fgdg.data.manifest import Manifest
from fgdg.data.office_home import OfficeHome
from fgdg.data.pacs import PACS
from fgdg.data.remote_sensing import RemoteSensing

__all__ = [
    "PACS",
    "Batch",
    "Birds31",
    "CUBPaintings",
    "Demo",
    "DigitsDG",
    "DomainData",
    "Folder",
    "Index",
    "Manifest",
    "Needs",
    "OfficeHome",
    "RemoteSensing",
    "Task",
]

# Importing a data module registers it, so a new benchmark is one file.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
