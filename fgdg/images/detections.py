"""MegaDetector's JSON file: which entry is of which image, and which of its boxes are animals."""

import json
import logging
import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fgdg.errors import FgdgError, listing, require
from fgdg.formats.limits import MOST_FOR_A_TABLE, check_file
from fgdg.images.listed_paths import is_full

log = logging.getLogger(__name__)

ANIMAL = "animal"
PERSON = "person"
VEHICLE = "vehicle"
EMPTY = "empty"

_USUAL_CATEGORIES = {"1": ANIMAL, "2": PERSON, "3": VEHICLE}
_USUAL_THRESHOLD = 0.2
_OTHER_NAMES = {
    PERSON: r"persons?|people|humans?|homo[ _]sapiens|pedestrians?",
    VEHICLE: r"vehicles?|cars?|trucks?|bus|bicycle|motorcycle|motorbike",
    EMPTY: r"empty|blank|background|none",
}
_SAME_THING = 0.8
"""The intersection over union from which two boxes show one thing."""
_PROBES = 20
_REMEDY = "give the JSON file that MegaDetector wrote"

Entry = dict[str, Any]


class Box(NamedTuple):
    """One thing that was detected."""

    kind: str
    confidence: float
    sides: tuple[float, float, float, float]
    """Left, top, right and bottom, as shares of the image's sides."""
    frame: int | None
    """Its frame's number, in a video."""
    detection: dict[str, Any]
    """As it stands in the file."""


class Detections:
    """A detector's results.

    Args:
        file: Its JSON file.
        min_detection: The confidence below which a box is passed over. By default the file's own
            `typical_detection_threshold`, or else 0.2.
    """

    def __init__(self, file: str | Path, min_detection: float | None = None) -> None:
        require(min_detection is None or 0 <= min_detection <= 1, "min_detection", min_detection, "from 0 to 1")
        self.file = Path(file).expanduser()
        self.content = _read(self.file)
        self._entries: dict[str, Entry] = {}
        self._boxes: dict[str, list[Box]] = {}
        where = ""
        try:
            self._kinds = self._categories()
            self.min_detection = self._typical_threshold() if min_detection is None else min_detection
            for entry in self.content["images"]:
                where = f", at {entry['file']}"
                self._add(entry)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            raise FgdgError(f"cannot read {self.file}{where}: {cause}", _REMEDY) from error

    def entries(self, files: Sequence[str]) -> list[Entry | None]:
        """Each file's entry in `content`, if it has one. All the names there start from one folder."""
        paths = [_tidy(os.path.abspath(file)) for file in files]  # noqa: PTH100 - It also takes out `..`.
        names = self._names_here(paths)
        if names is None:
            names = self._names_by_ending(paths)
        if not any(names):
            raise FgdgError(
                f"{self.file} lists none of these images, but {listing(self._entries, 2) or 'nothing'}",
                "give the folder that MegaDetector was run on, and keep its file in that folder",
            )
        return [self._entries[name] if name else None for name in names]

    def boxes(self, entry: Entry | None) -> list[Box] | None:
        """The confident boxes of an entry. None if the detector did not see the image, or failed on it."""
        return None if entry is None else self._boxes.get(entry["file"])

    def _categories(self) -> dict[str, str]:
        kinds = {}
        for number, name in (self.content.get("detection_categories") or _USUAL_CATEGORIES).items():
            word = name.strip().lower()
            kinds[number] = next((kind for kind, words in _OTHER_NAMES.items() if re.fullmatch(words, word)), ANIMAL)
            if kinds[number] in (PERSON, VEHICLE) and word != kinds[number]:
                log.warning("the category %s of %s is taken for %s", name, self.file, kinds[number])
        return kinds

    def _typical_threshold(self) -> float:
        detector = (self.content.get("info") or {}).get("detector_metadata") or {}
        return _share(detector.get("typical_detection_threshold") or _USUAL_THRESHOLD, "typical_detection_threshold")

    def _add(self, entry: Entry) -> None:
        name = _tidy(entry["file"])
        if self._entries.setdefault(name, entry).get("detections") != entry.get("detections"):
            raise ValueError("it lists that image twice, with different boxes")
        if entry.get("detections") is None or entry.get("failure"):
            return
        boxes = []
        for detection in entry["detections"]:
            kind = self._kinds.get(str(detection["category"]), EMPTY)  # The format says so of an unlisted one.
            confidence = _share(detection["conf"], "confidence")
            if kind != EMPTY and confidence >= self.min_detection:
                frame = detection.get("frame_number")
                frame = None if frame is None else int(frame)
                boxes.append(Box(kind, confidence, _sides(detection["bbox"]), frame, detection))
        others = [box for box in boxes if box.kind != ANIMAL]
        kept = [box for box in boxes if box.kind != ANIMAL or not any(_outdoes(other, box) for other in others)]
        self._boxes.setdefault(entry["file"], kept)

    def _names_here(self, paths: Sequence[str]) -> list[str | None] | None:
        """The name of each path, if the names lead to files as they are, or from the JSON file's own folder."""
        listed = {name: self.file.parent / name for name in self._entries}
        real = {_tidy(os.path.realpath(file)): name for name, file in listed.items() if os.path.isfile(file)}  # noqa: PTH113
        return [real.get(_tidy(os.path.realpath(path))) for path in paths] if real else None

    def _names_by_ending(self, paths: Sequence[str]) -> list[str | None]:
        """The name of each path, from the one folder that the names can start from."""
        origin = _shared_folder(list(self._entries))
        endings = {name[len(origin) :]: name for name in self._entries}
        matches: dict[str, dict[str, str]] = defaultdict(dict)
        for path in paths:
            for slash in re.finditer("/", path):
                if path[slash.end() :] in endings:
                    matches[path[: slash.end()]][path] = endings[path[slash.end() :]]
        if not matches:
            return [None] * len(paths)
        agreement = {base: _agreement(base, origin) for base in matches}
        best = max(matches, key=lambda base: (agreement[base], len(matches[base]), -len(base)))
        for base, names in matches.items():
            if agreement[base] == agreement[best] and not names.keys() <= matches[best].keys():
                raise FgdgError(
                    f"the names in {self.file}, such as {next(iter(names.values()))}, fit both {best} and {base}",
                    "move that file into the folder that MegaDetector was run on",
                )
        if origin and not _is_moved(origin, best, list(endings)):
            return [None] * len(paths)
        return [matches[best].get(path) for path in paths]


def upright(sides: Sequence[float], orientation: int) -> tuple[float, float, float, float]:
    """Where a box's sides, as shares of the stored pixels, lie once the image is turned by that EXIF orientation."""
    left, top, right, bottom = sides
    if orientation in (5, 6, 7, 8):
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom


def _is_moved(origin: str, base: str, endings: list[str]) -> bool:
    """Whether the folder `base` is the one that was called `origin`, and not another camera's with the same names."""
    there, here = Path(origin).parts, Path(base).parts
    agreed = _agreement(origin, base)
    if agreed == len(there):
        return True
    probes = endings[:: len(endings) // _PROBES + 1]
    namesake = Path(*here[: -agreed - 1], *there[-agreed - 1 :])
    if not (agreed or is_full(origin)) or any((namesake / ending).exists() for ending in probes):
        return False
    return agreed > 0 or all((Path(base) / ending).exists() for ending in probes)


def _read(file: Path) -> Any:
    try:
        check_file(file, MOST_FOR_A_TABLE)
        return json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise FgdgError(f"cannot read {file}: {error}", _REMEDY) from error


def _tidy(name: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/"))


def _shared_folder(names: list[str]) -> str:
    """The folders that all the names begin with, up to a slash."""
    shared = os.path.commonprefix(names)  # noqa: RUF071 - It is cut at a slash.
    return shared[: shared.rfind("/") + 1]


def _agreement(first: str, second: str) -> int:
    """How many of the last folders of two paths have the same names."""
    return len(os.path.commonprefix([Path(path.casefold()).parts[::-1] for path in (first, second)]))  # noqa: RUF071


def _share(value: Any, name: str) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"the {name} {json.dumps(value)[:40]} is not a number from 0 to 1")


def _sides(box: Sequence[Any]) -> tuple[float, float, float, float]:
    if len(box) != 4 or not all(-1 <= float(value) <= 2 for value in box):
        raise ValueError(f"the box {box} is not four shares of the image's sides")
    left, top, width, height = map(float, box)
    return left, top, left + width, top + height


def _outdoes(first: Box, second: Box) -> bool:
    """Whether two boxes show one thing, and the detector is at least as sure of the first."""
    left, top = map(max, first.sides[:2], second.sides[:2])
    right, bottom = map(min, first.sides[2:], second.sides[2:])
    shared = _area(left, top, right, bottom)
    union = _area(*first.sides) + _area(*second.sides) - shared
    return first.frame == second.frame and first.confidence >= second.confidence and shared > _SAME_THING * union


def _area(left: float, top: float, right: float, bottom: float) -> float:
    return max(0, right - left) * max(0, bottom - top)
