"""Data that a Python program holds already: a DataFrame, or torch Datasets."""

import numbers
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd
from torch import Tensor
from torch.utils.data import IterableDataset, Subset

from fgdg.data.base import DomainData
from fgdg.data.dict_rows import DictRows, as_scalar, by_domain
from fgdg.data.index import Index, Locator
from fgdg.data.manifest import index_table
from fgdg.errors import FgdgError, setting
from fgdg.images.augment import seeded_transforms
from fgdg.images.inputs import Item, open_image
from fgdg.images.reading import UnreadableImage, fit_rendering
from fgdg.images.rendering import Notes, Rendering, ValueRange


class Table(DomainData):
    """Images listed in a DataFrame with a manifest's columns: `path` and `label`, and optionally `domain` and others.

    Args:
        table: Its paths start from `root` if that is given, and otherwise from the current folder.
    """

    object_arguments = (*DomainData.object_arguments, "table")

    def __init__(self, table: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = None if table is None else pd.DataFrame(table).copy()
        self.root = self.root or Path.cwd()

    def build_index(self) -> Index:
        """Check the table."""
        if self.table is None:
            raise _not_stored("a DataFrame")
        return index_table(self.table, self.existing_root(), "the DataFrame", self.split_names)


class Datasets(DomainData):
    """A torch Dataset of (image, label) for each domain.

    An image is a PIL image, or an array or tensor that has not been normalised. A label is a number or text, or None
    if it is unknown. Numbers are named by the Dataset's `classes` if it has them. A row's path is `<domain>/<place>`.

    A Dataset's rows may also be dicts, as Hugging Face's are, with `image` and `label`, and perhaps `domain`, `split`,
    `coarse` and `group`. If such a Dataset is named `train`, `validation` or `test`, that is its split.

    Args:
        datasets: By the names of their domains.
    """

    object_arguments = (*DomainData.object_arguments, "datasets")

    def __init__(self, datasets: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with seeded_transforms(0):
            named = by_domain({str(name): one for name, one in dict(datasets or {}).items()})
        self.datasets = {_nfc(name): one for name, one in named.items()} or None

    def build_index(self) -> Index:
        """Read the labels, from `targets` where a Dataset has them, so that no image needs to be loaded."""
        if not self.datasets:
            raise _not_stored("torch Datasets")
        with seeded_transforms(0):
            labels = {domain: _labels(domain, dataset) for domain, dataset in self.datasets.items()}
        classes = {domain: _classes(dataset) for domain, dataset in self.datasets.items()}
        # Numbers mean the same in every domain, unless each Dataset says what its own stand for.
        lists = {tuple(names) for names in classes.values() if names}
        shared = next(iter(lists)) if len(lists) == 1 else ()
        tables = []
        order: dict[str, int] = {}
        for domain, values in labels.items():
            if len(lists) > 1 and not classes[domain] and any(isinstance(value, int) for value in values):
                raise FgdgError(
                    f"the Dataset of {domain} has no `classes`, and those of the others differ",
                    "give it the attribute `classes`, or give labels as text",
                )
            names = {value: _name(value, classes[domain] or shared, domain) for value in set(values)}
            order |= {_nfc(name): value for value, name in names.items() if isinstance(value, int)}
            paths = [f"{domain}/{place:08}" for place in range(len(values))]
            table = pd.DataFrame({"path": paths, "domain": domain, "label": [names[value] for value in values]})
            rows = self.datasets[domain]
            if isinstance(rows, DictRows):
                table = table.join(rows.table.filter(["split", "coarse", "group"]).reset_index(drop=True))
            tables.append(table)
        class_order = sorted(order, key=order.__getitem__) if len(lists) <= 1 else None
        return _DatasetIndex(Path(), pd.concat(tables), class_order=class_order, datasets=self.datasets)


@dataclass
class _DatasetIndex(Index):
    datasets: Mapping[str, Any] = field(default_factory=dict)

    def locator(self) -> Locator:
        return partial(_item, self.datasets)

    def unreadable(
        self, paths: Sequence[str], rendering: Rendering | None = None, notes: dict[str, Notes] | None = None
    ) -> dict[str, str]:
        problems = {}
        for path in paths:
            try:
                open_image(_item(self.datasets, path), rendering=rendering)
            except UnreadableImage as error:
                problems[path] = str(error) if path in str(error) else f"{path}: {error}"
        return problems

    def fit_rendering(self, paths: Sequence[str], bands: Sequence[int] | None, value_range: ValueRange) -> Rendering:
        sample = []
        for path in paths[:: -(-len(paths) // 64) or 1]:
            with suppress(UnreadableImage):  # It is reported when the images are checked.
                sample.append(_item(self.datasets, path).load())
        if value_range is None and any(map(_looks_normalised, sample)):
            raise FgdgError(
                "the Datasets give RGB tensors with values below 0, as Normalize makes them",
                "leave out Normalize, since each backbone normalises its own input",
                f"for measurements that are negative, set {setting('data.value_range')}",
            )
        return fit_rendering(sample, bands, value_range)

    def fingerprints(self, paths: Sequence[str]) -> list[str]:
        return list(paths)

    def copies(self, paths: Sequence[str]) -> list[str]:
        return [""] * len(paths)


def _looks_normalised(image: Any) -> bool:
    """Such a tensor would be stretched to fit, and the model would later see files in other colours."""
    return isinstance(image, Tensor) and image.shape[:1] == (3,) and -5 < float(image.min()) < -0.25


def _item(datasets: Mapping[str, Any], path: str, box: str = "") -> Item:
    domain, _, place = path.rpartition("/")
    return Item(datasets[domain], int(place), path)


def _labels(domain: str, dataset: Any) -> list[int | str]:
    remedy = "give a torch Dataset, or a list, of (image, label) that has a length and can be indexed"
    if isinstance(dataset, IterableDataset | str) or not (
        hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    ):
        raise FgdgError(f"the domain {domain} was given a {type(dataset).__name__}", remedy)
    if not len(dataset):
        raise FgdgError(f"the Dataset of {domain} is empty", remedy)

    def read(place: int) -> int | str:
        item = dataset[place]
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise FgdgError(f"the Dataset of {domain} gives a {type(item).__name__}", "make it give (image, label)")
        return _plain_label(item[1], domain)

    with suppress(FgdgError, TypeError, IndexError):
        listed = [_plain_label(value, domain) for value in _targets(dataset)]
        # A `target_transform`, or a wrapper, may give other labels than `targets` holds. One of each is compared.
        places = {value: place for place, value in enumerate(listed)}
        if len(listed) == len(dataset) and all(_agrees(read, place, value) for value, place in places.items()):
            return listed
    return [read(place) for place in range(len(dataset))]


def _agrees(read: Callable[[int], int | str], place: int, value: int | str) -> bool:
    try:
        return read(place) == value
    except OSError:  # An unreadable image is reported with the others.
        return True


def _targets(dataset: Any) -> Any:
    if isinstance(dataset, Subset):
        whole = _targets(dataset.dataset)
        return [whole[place] for place in dataset.indices]
    return getattr(dataset, "targets", getattr(dataset, "labels", None))


def _classes(dataset: Any) -> list[str]:
    """The names of the numbers that the Dataset gives, which a `target_transform` may have changed."""
    if isinstance(dataset, Subset):
        return _classes(dataset.dataset)
    names: Any = getattr(dataset, "classes", None)
    if getattr(dataset, "target_transform", None) or not hasattr(names, "__len__"):
        return []
    return [str(name) for name in names]


def _plain_label(label: Any, domain: str) -> int | str:
    value = as_scalar(label)
    if value is None or value != value:
        return ""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, numbers.Real) and value % 1 == 0:
        return int(cast(float, value))
    raise FgdgError(f"the Dataset of {domain} has the label {label!r:.60}", "give each image a whole number or text")


def _name(value: int | str, classes: Sequence[str], domain: str) -> str:
    if isinstance(value, str) or not classes:
        return str(value)
    if not 0 <= value < len(classes):
        raise FgdgError(
            f"the Dataset of {domain} has the label {value}, and `classes` names 0 to {len(classes) - 1}",
            "number the classes from 0, and give None for an image with no label",
        )
    return classes[value]


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _not_stored(what: str) -> FgdgError:
    return FgdgError(
        f"this data is {what}, which a run does not store, and none was given",
        "pass it again from Python, as in fgdg.evaluate(model, data), or give a folder or a manifest",
    )
