"""Which data module reads what a user points at."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from torch.utils.data import Dataset

from fgdg.data.base import DomainData
from fgdg.data.dict_rows import is_from_hub
from fgdg.data.folder import Folder
from fgdg.data.in_memory import Datasets, Table
from fgdg.data.index import ONLY_DOMAIN
from fgdg.data.manifest import Manifest
from fgdg.errors import FgdgError, typing_flags

_KINDS = "give a folder of class folders, a manifest, a DataFrame, or a dict from domain names to torch Datasets"


def describe_source(source: Any) -> tuple[type[DomainData], dict[str, Any]]:
    """The data class and the arguments for a folder, a manifest, a DataFrame, a dict of Datasets or one Dataset."""
    if isinstance(source, pd.DataFrame):
        return Table, {"table": source}
    if isinstance(source, Mapping) and source:
        return Datasets, {"datasets": dict(source)}
    if isinstance(source, Dataset) or is_from_hub(source):
        return Datasets, {"datasets": {ONLY_DOMAIN: source}}
    if not isinstance(source, str | os.PathLike):
        raise FgdgError(f"cannot read images from {source!r:.60}", _KINDS)
    path = Path(source).expanduser()
    if not path.exists():
        remedy = "give a folder of class folders, or a table that lists images" if typing_flags() else _KINDS
        raise FgdgError(f"there is no folder or file {path}", remedy)
    return (Folder, {"root": str(path)}) if path.is_dir() else (Manifest, {"manifest": str(path)})
