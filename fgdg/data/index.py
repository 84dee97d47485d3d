"""A data set as a table, and the one class map that all its domains share."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fgdg.errors import FgdgError, listing

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
"""The names that a split goes by, in lower case."""

ONLY_DOMAIN = "default"
"""The name of the domain in data that names none."""


@dataclass
class Index:
    """Every image that a data module found.

    Args:
        root: The folder that relative paths start from.
        table: A row an image, with the text columns `path` (with forward slashes), `domain` and `label`. The columns
            `coarse`, `split` (train, val or test) and `group` are optional, and empty where nothing is known.
        taxonomy: A benchmark's classes, as the index and in their published order, with a column of group names for
            each coarser level, finest first. Without it the classes are the sources' labels, sorted.
        coarse_level: The taxonomy's main coarse level.
    """

    root: Path
    table: pd.DataFrame
    taxonomy: pd.DataFrame | None = None
    coarse_level: str | None = None

    def __post_init__(self) -> None:
        columns = ["path", "domain", "label", "coarse", "split", "group"]
        table = self.table.reindex(columns=columns, fill_value="").astype(str)
        for column in ("domain", "label", "coarse", "group"):
            # macOS writes an accent as a character of its own, and other systems do not.
            if not all(unicodedata.is_normalized("NFC", name) for name in table[column].unique()):
                table[column] = table[column].str.normalize("NFC")
        # Sorted, so that the split depends neither on a file system's order nor on a manifest's.
        self.table = table.sort_values(["domain", "path"], ignore_index=True)

    @property
    def domains(self) -> list[str]:
        """The domains that have images, sorted."""
        return self.table["domain"].unique().tolist()

    def labels(self, domains: list[str], without: list[str]) -> list[str]:
        """The sorted labels that `domains` have outside the splits `without`."""
        table = self.table
        return sorted(table["label"][table["domain"].isin(domains) & ~table["split"].isin(without)].unique().tolist())

    def class_map(self, sources: list[str]) -> tuple[list[str], dict[str, list[str]], str | None]:
        """The classes, levels and coarse level of a task that trains on `sources`."""
        if self.taxonomy is not None:
            levels = {str(level): groups.tolist() for level, groups in self.taxonomy.items()}
            return self.taxonomy.index.tolist(), levels, self.coarse_level
        pairs = self.table.loc[self.table["domain"].isin(sources), ["label", "coarse"]].drop_duplicates()
        classes = self.labels(sources, without=["test"])
        known = pairs[pairs["coarse"] != ""]
        if known.empty:
            return classes, {}, None
        if len(twice := known[known["label"].duplicated(keep=False)]):
            label = twice["label"].iloc[0]
            groups = listing(twice.loc[twice["label"] == label, "coarse"])
            raise FgdgError(f"the class {label} is in several coarse groups: {groups}", "give each class one group")
        group_of = dict(zip(known["label"], known["coarse"], strict=True))
        if without := [label for label in classes if label not in group_of]:
            raise FgdgError(
                f"some classes have a coarse group, but not {listing(without)}", "give every class a group, or none"
            )
        return classes, {"coarse": [group_of[label] for label in classes]}, "coarse"


def numbered_taxonomy(table: pd.DataFrame) -> pd.DataFrame:
    """A taxonomy whose groups are published as numbers, with names such as `family 07` that sort in their order."""
    return table.apply(lambda numbers: f"{numbers.name} " + numbers.astype(str).str.zfill(len(str(numbers.max()))))
