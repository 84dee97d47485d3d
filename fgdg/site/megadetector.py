"""Writing answers in MegaDetector's format, which Timelapse reads."""

import json
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from fgdg.formats.destinations import write_output
from fgdg.images.videos import frame_rate
from fgdg.version import __version__

_ABOUT_ANOTHER_CLASSIFIER = ("classifier_metadata", "classification_completion_time")
"""Timelapse deletes the classifications below a threshold that it takes from the first."""


def write_megadetector(
    table: pd.DataFrame, file: Path, folders: Sequence[Path], content: dict[str, Any] | None
) -> None:
    """Give each box its answer or else its status. An image that the detector has no result for is one box.

    Args:
        table: That of `predict`, with the columns `status`, `frame` and `detection`.
        file: The JSON file to write.
        folders: Those that were searched.
        content: The detector's results, which hold the table's detections. All that was not labelled here stays.
    """
    content = content or {"info": {"format_version": "1.4"}, "images": []}
    whole = table[table["detection"].isna() & (table["label"].notna() | table["error"].notna())]
    boxes = _add_whole_images(content, whole, _base(table, folders, content))
    categories = _Categories(content)
    for place, row in table[table["label"].notna()].to_dict("index").items():
        name, confidence = _verdict(row)
        box = boxes[place] if place in boxes else row["detection"]
        box["classifications"] = [[categories.number(name), round(confidence, 4)]]
    info = {key: value for key, value in content.get("info", {}).items() if key not in _ABOUT_ANOTHER_CLASSIFIER}
    content["info"] = info | {"classifier": f"fgdg {__version__}"}
    write_output(file, json.dumps(content, indent=1) + "\n")


def _verdict(row: dict[Any, Any]) -> tuple[str, float]:
    """Timelapse hides what is below 0.5, and the images in doubt are the very ones to look at."""
    return {
        "sure": (row["label"], row["probability"]),
        "labelled": (row["label"], 1.0),
        "likely": (f"likely {row['label']}", row["probability"]),
        # The likeliest class nearly always lies in the group that is answered.
        "group": (row["answer"], row.get("coarse_probability")),
    }.get(row["status"], (row["status"], 1.0))


class _Categories:
    """The file's numbers for classes. Those of an earlier classifier keep their meaning."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.names = content.setdefault("classification_categories", {})
        self.descriptions = content.get("classification_category_descriptions", {})
        self.numbers = {name: number for number, name in self.names.items()}

    def number(self, name: str) -> str:
        if name not in self.numbers:
            number = str(max((int(number) for number in self.names if number.isdecimal()), default=-1) + 1)
            self.numbers[name] = number
            self.names[number] = self.descriptions[number] = name
        return self.numbers[name]


def _add_whole_images(
    content: dict[str, Any], rows: pd.DataFrame, base: tuple[Path, PurePosixPath] | None
) -> dict[Any, dict[str, Any]]:
    """Give each file an entry, and each row that has a label a box. The boxes are returned by their rows."""
    kinds = content.setdefault("detection_categories", {"1": "animal"})
    animal = next((number for number, kind in kinds.items() if kind == "animal"), next(iter(kinds), "1"))
    entries = {entry["file"].replace("\\", "/"): entry for entry in content["images"]}
    boxes = {}
    for place, row in rows.to_dict("index").items():
        name = _name(Path(row["path"]), base)
        if name not in entries:
            entries[name] = {"file": name, "failure": row["error"], "detections": None}
            content["images"].append(entries[name])
        if pd.notna(row["label"]):
            entry = entries[name]
            entry.pop("failure", None)
            boxes[place] = {"category": animal, "conf": 1.0, "bbox": [0.0, 0.0, 1.0, 1.0]}
            entry["detections"] = [*(entry.get("detections") or ()), boxes[place]]
            if pd.notna(row["frame"]):
                boxes[place]["frame_number"] = int(row["frame"])
                entry.setdefault("frames_processed", []).append(int(row["frame"]))
                entry["frame_rate"] = entry.get("frame_rate") or frame_rate(Path(row["path"]))
    return boxes


def _base(table: pd.DataFrame, folders: Sequence[Path], content: dict[str, Any]) -> tuple[Path, PurePosixPath] | None:
    """A folder here, and what the file calls it. Any image that the detector lists shows that."""
    for path, detection in table[["path", "detection"]].dropna().head(1).itertuples(index=False):
        listed = (
            entry for entry in content["images"] if any(box is detection for box in entry.get("detections") or ())
        )
        here = _absolute(Path(path))
        there = PurePosixPath(next(listed)["file"].replace("\\", "/"))
        while there.name and there.name == here.name:
            here = here.parent
            there = there.parent
        return here, there
    return (_absolute(folders[0]), PurePosixPath()) if len(folders) == 1 else None


def _name(path: Path, base: tuple[Path, PurePosixPath] | None) -> str:
    if base is None or not _absolute(path).is_relative_to(base[0]):
        return path.as_posix()
    return str(base[1] / _absolute(path).relative_to(base[0]).as_posix())


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - A link keeps its name, which is the one that is listed.
