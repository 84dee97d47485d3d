"""A data set as a table, and the one class map that all its domains share."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd

from fgdg.errors import FgdgError, listing
from fgdg.images.inputs import ImageInput, Region, parse_part
from fgdg.images.listed_paths import is_full
from fgdg.images.reading import UnreadableImage, find_unreadable, fit_rendering
from fgdg.images.rendering import Notes, Rendering, ValueRange
from fgdg.images.videos import read_frame, read_video
from fgdg.images.walking import is_video

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
"""The names that a split goes by, in lower case."""

ONLY_DOMAIN = "default"
"""The name of the domain in data that names none."""

Locator = Callable[[str, str], ImageInput]
"""Gives the image of a row's path and box."""


@dataclass
class Index:
    """Every image that a data module found.

    Args:
        root: The folder that relative paths start from.
        table: A row an image, with the text columns `path` (with forward slashes), `domain` and `label` (empty if
            unknown). These are optional, and empty where nothing is known: `coarse`; `split` (train, val or test);
            `group`, whose images stay on one side of a split; `subgroup`, which the worst-group score goes by; and
            `box`, the left, top, right and bottom in pixels of the part that is shown, or a video's `frame 12`.
        taxonomy: A benchmark's classes, as the index and in their published order, with a column of group names for
            each coarser level, finest first. Without it the classes are the sources' labels, sorted.
        coarse_level: The taxonomy's main coarse level.
        class_order: Without a taxonomy, the order of the classes, if it is not that of their names.
        without_animal: For `empty`, `person` and `vehicle`, the images of each domain that a detector took out.
    """

    root: Path
    table: pd.DataFrame
    taxonomy: pd.DataFrame | None = None
    coarse_level: str | None = None
    class_order: list[str] | None = None
    without_animal: dict[str, dict[str, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        columns = ["path", "domain", "label", "coarse", "split", "group", "subgroup", "box"]
        table = self.table.reindex(columns=columns, fill_value="").fillna("").astype(str)
        for column in ("domain", "label", "coarse", "group", "subgroup"):
            # macOS writes an accent as a character of its own, and other systems do not.
            if not all(unicodedata.is_normalized("NFC", name) for name in table[column].unique()):
                table[column] = table[column].str.normalize("NFC")
        for path, box in table.loc[table["box"] != "", ["path", "box"]].itertuples(index=False):
            parse_part(box, Path(path))
        # Sorted, so that the split depends neither on a file system's order nor on a manifest's.
        self.table = table.sort_values(["domain", "path", "box"], ignore_index=True)

    @property
    def domains(self) -> list[str]:
        """The domains that have images, sorted."""
        return self.table["domain"].unique().tolist()

    @property
    def labelled_domains(self) -> list[str]:
        """Those of them that have a label."""
        return self.table["domain"][self.table["label"] != ""].unique().tolist()

    def labels(self, domains: list[str], without: list[str]) -> list[str]:
        """The sorted labels that `domains` have outside the splits `without`."""
        table = self.table
        labels = table["label"][table["domain"].isin(domains) & ~table["split"].isin(without)].unique().tolist()
        return sorted(label for label in labels if label)

    def class_map(self, sources: list[str]) -> tuple[list[str], dict[str, list[str]], str | None]:
        """The classes, levels and coarse level of a task that trains on `sources`."""
        if self.taxonomy is not None:
            levels = {str(level): groups.tolist() for level, groups in self.taxonomy.items()}
            return self.taxonomy.index.tolist(), levels, self.coarse_level
        pairs = self.table.loc[self.table["domain"].isin(sources), ["label", "coarse"]].drop_duplicates()
        classes = self.labels(sources, without=["test"])
        if self.class_order:
            places = {name: place for place, name in enumerate(self.class_order)}
            classes.sort(key=lambda name: places.get(name, len(places)))
        known = pairs[(pairs["coarse"] != "") & (pairs["label"] != "")]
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

    def locator(self) -> Locator:
        """How to get from a row to its image. It holds no table, so it is cheap to send to a loader's workers."""
        return partial(_file, self.root)

    def inputs(self, rows: pd.DataFrame) -> list[ImageInput]:
        """The images of some rows, not yet opened. `Views` and `open_image` take each."""
        return list(map(self.locator(), rows["path"].tolist(), rows["box"].tolist()))

    def unreadable(
        self, paths: Sequence[str], rendering: Rendering | None = None, notes: dict[str, Notes] | None = None
    ) -> dict[str, str]:
        """Decode these images, and give the reason for each that fails. Remarks go into `notes`, or into warnings."""
        problems = find_unreadable([path for path in paths if not is_video(path)], self.root, rendering, notes)
        for path in filter(is_video, paths):
            try:
                read_frame(self.root / path, read_video(self.root / path).frames[-1])
            except UnreadableImage as error:
                problems[path] = str(error)
        return problems

    def fit_rendering(self, paths: Sequence[str], bands: Sequence[int] | None, value_range: ValueRange) -> Rendering:
        """How to show images like these."""
        files = [path if is_full(path) else f"{self.root}/{path}" for path in paths if not is_video(path)]
        return fit_rendering(files, bands, value_range)

    def fingerprints(self, paths: Sequence[str]) -> list[str]:
        """A digest of each file's bytes, or nothing if it cannot be opened."""
        return [_digest(self.root / path) for path in paths]

    def copies(self, paths: Sequence[str]) -> list[str]:
        """For each file, a name that it shares with those of the same bytes, or nothing if there is no other."""
        sizes = [_size(self.root / path) for path in paths]
        of_size = Counter(sizes)
        alike = [place for place, size in enumerate(sizes) if size and of_size[size] > 1]
        digests = dict(zip(alike, self.fingerprints([paths[place] for place in alike]), strict=True))
        of_digest = Counter(digests.values())
        return [
            digests[place] if of_digest[digests.get(place, "")] > 1 and place in digests else ""
            for place in range(len(paths))
        ]


def _file(root: Path, path: str, box: str) -> Path | Region:
    return parse_part(box, root / path) if box else root / path


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except (OSError, ValueError):
        return 0


def _digest(file: Path) -> str:
    try:
        return hashlib.blake2b(file.read_bytes(), digest_size=12).hexdigest()
    except (OSError, ValueError):
        return ""


def numbered_taxonomy(table: pd.DataFrame) -> pd.DataFrame:
    """A taxonomy whose groups are published as numbers, with names such as `family 07` that sort in their order."""
    return table.apply(lambda numbers: f"{numbers.name} " + numbers.astype(str).str.zfill(len(str(numbers.max()))))
