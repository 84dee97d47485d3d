"""A user's images, listed in a table."""

from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.data.base import DomainData
from fgdg.data.index import ONLY_DOMAIN, SPLITS, Index
from fgdg.errors import FgdgError, listing


class Manifest(DomainData):
    """Images listed in a table with the columns `path` and `label`, and optionally `domain`, `coarse` and `split`.

    Args:
        manifest: The table. Its paths start from its own folder, or from `root` if that is given.
    """

    path_arguments = ("root", "manifest")

    def __init__(self, manifest: str | Path | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.manifest = Path(manifest).expanduser() if manifest else None

    def build_index(self) -> Index:
        """Read the table."""
        if self.manifest is None:
            raise FgdgError("no manifest was given", "set --data.manifest to a table with the columns path and label")
        table = read_manifest(self.manifest)
        return Index(self.existing_root() if self.root else self.manifest.parent, table)


def read_manifest(file: Path) -> pd.DataFrame:
    """The rows of a manifest, as trimmed text."""
    try:
        table = pd.read_csv(file, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FgdgError(f"cannot read the manifest {file}: {reason}", "set --data.manifest to a CSV file") from error
    table = table.rename(columns=lambda name: name.strip().lower()).apply(lambda column: column.str.strip())
    if missing := [column for column in ("path", "label") if column not in table]:
        raise FgdgError(f"{file} has no column {listing(missing)}", f"its columns are: {listing(table.columns)}")
    if "domain" not in table:
        table["domain"] = ONLY_DOMAIN
    for column in ("path", "label", "domain"):
        if (empty := table[column] == "").any():
            raise FgdgError(f"row {empty.idxmax() + 2} of {file} has no {column}", "fill it in, or remove the row")
    if "split" in table:
        splits = table["split"].str.lower().map(SPLITS | {"": ""})
        if (unknown := splits.isna()).any():
            found = listing(table["split"][unknown].unique())
            raise FgdgError(f"{file} has the split {found}", "write train, val or test, or leave the cell empty")
        table["split"] = splits
    if (twice := table["path"].duplicated()).any():
        raise FgdgError(f"{file} lists {table['path'][twice].iloc[0]} more than once", "keep one row for each image")
    return table
