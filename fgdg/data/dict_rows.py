"""Datasets whose rows are dicts, as Hugging Face's are, as the Datasets of (image, label) of each domain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fgdg.data.index import ONLY_DOMAIN, SPLITS
from fgdg.errors import FgdgError, listing

_IMAGE_COLUMNS = ("image", "img")
_LABEL_COLUMNS = ("label", "labels", "fine_label")
_OTHER_COLUMNS = ("domain", "split", "coarse", "group")


@dataclass(frozen=True, eq=False)
class DictRows:
    """Some rows of some such Datasets.

    Args:
        images: For each Dataset, itself and the name of its column of images.
        table: A row an image, with its `part` among those, its `place` there, and a manifest's columns.
    """

    images: Sequence[tuple[Any, str]]
    table: pd.DataFrame

    @property
    def targets(self) -> list[Any]:
        """The labels, with None for an unknown one."""
        return self.table["label"].tolist()

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, place: int) -> tuple[Any, Any]:
        row = self.table.iloc[place]
        dataset, column = self.images[row["part"]]
        return dataset[int(row["place"])][column], row["label"]


def is_from_hub(dataset: Any) -> bool:
    """Whether it is a Dataset of Hugging Face's package, which fgdg does not import."""
    return hasattr(dataset, "column_names") and hasattr(dataset, "features")


def by_domain(datasets: Mapping[str, Any]) -> dict[str, Any]:
    """Datasets of dicts are cut up by their column `domain`. Their name stands for a split or else for a domain."""
    found = {}
    images: list[tuple[Any, str]] = []
    tables = []
    for name, dataset in datasets.items():
        columns = _columns(dataset)
        if not columns:
            found[name] = dataset
            continue
        label = _column(columns, _LABEL_COLUMNS, name)
        wanted = {label: "label"} | {column: column for column in _OTHER_COLUMNS if column in columns}
        table = _table(dataset, list(wanted)).rename(columns=wanted)
        split = SPLITS.get(name.lower())
        given = {"domain": ONLY_DOMAIN if split else name, "split": split or ""}
        given = {column: value for column, value in given.items() if column not in table}
        tables.append(table.assign(part=len(images), place=range(len(table)), **given))
        images.append((dataset, _column(columns, _IMAGE_COLUMNS, name)))
    if tables:
        whole = pd.concat(tables, ignore_index=True)
        if whole["domain"].isna().any():
            raise FgdgError("some rows of the Dataset have no domain", "give each row one, or remove the column")
        whole["domain"] = whole["domain"].map(str)
        twice = sorted(found.keys() & set(whole["domain"]))
        if twice:
            raise FgdgError(f"two Datasets of different kinds have the domain {listing(twice)}", "rename one")
        whole["split"] = whole["split"].fillna("").map(_split)
        found |= {domain: DictRows(images, rows) for domain, rows in whole.groupby("domain", sort=False)}
    return found


def _columns(dataset: Any) -> list[str]:
    """Those of a Dataset of dicts, and otherwise none."""
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")) or isinstance(dataset, str):
        return []
    if is_from_hub(dataset):
        return list(dataset.column_names) if len(dataset) else []
    try:
        first = dataset[0]
    except Exception:  # A user's Dataset may raise anything. The checks of its images and labels report that.
        return []
    return list(first) if isinstance(first, Mapping) else []


def _column(columns: Sequence[str], names: Sequence[str], dataset: str) -> str:
    for name in names:
        if name in columns:
            return name
    whose = "the Dataset" if dataset == ONLY_DOMAIN else f"the Dataset {dataset}"
    raise FgdgError(
        f"{whose} has no column `{names[0]}`, but only {listing(columns, 8)}",
        f'rename one, as in dataset.rename_column("...", "{names[0]}")',
    )


def _table(dataset: Any, columns: list[str]) -> pd.DataFrame:
    """Those columns, with names for a `ClassLabel`'s numbers. No image of a Hugging Face Dataset is decoded."""
    if not is_from_hub(dataset):
        rows = (dataset[place] for place in range(len(dataset)))
        cells = [[as_scalar(row.get(column)) for column in columns] for row in rows]
        return pd.DataFrame(cells, columns=columns, dtype=object)
    values = dataset.with_format(None).select_columns(columns)[:]
    for column in columns:
        names = getattr(dataset.features[column], "names", None)
        if names:  # The number -1 stands for no label.
            values[column] = [None if number is None or number < 0 else names[number] for number in values[column]]
    return pd.DataFrame(values, dtype=object)


def as_scalar(value: Any) -> Any:
    """A tensor of one number as that number."""
    return value.item() if math.prod(getattr(value, "shape", [0])) == 1 else value


def _split(name: Any) -> str:
    if name and str(name).lower() not in SPLITS:
        raise FgdgError(f"the Dataset has the split {name}", "call each split train, val or test")
    return SPLITS.get(str(name).lower(), "")
