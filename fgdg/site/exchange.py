"""Reading MegaDetector's results."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import FgdgError, listing, require
from fgdg.formats.limits import MOST_FOR_A_TABLE, check_file
from fgdg.images.inputs import Region, open_image
from fgdg.images.reading import UnreadableImage

log = logging.getLogger(__name__)

EMPTY = "empty"
"""The status of an image in which the detector found no animal."""


class Detections:
    """MegaDetector's results.

    Args:
        file: Its JSON file.
        folders: Where its relative paths may start, besides its own folder and the current one.
        least: The confidence below which a box is passed over.
    """

    def __init__(self, file: Path, folders: Sequence[Path], least: float) -> None:
        require(0 <= least <= 1, "min_detection", least, "from 0 to 1")
        self.file, self.starts = file, [*folders, file.parent, Path()]
        try:
            check_file(file, MOST_FOR_A_TABLE)
            self.content = json.loads(file.read_bytes())
            kinds = self.content.get("detection_categories", {"1": "animal"})
            self.animals = {
                image["file"].replace("\\", "/"): [
                    (box, _checked(box["bbox"]))
                    for box in image["detections"]
                    if kinds.get(box["category"]) not in ("person", "vehicle") and box["conf"] >= least
                ]
                for image in self.content["images"]
                if image.get("detections") is not None
            }
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
            raise FgdgError(f"cannot read {file}: {cause}", "give the JSON file that MegaDetector wrote") from error
        self.labelled: list[dict[str, Any] | None] = []
        """For each row of `boxes`, its detection in `content`."""

    def boxes(self, files: Sequence[str]) -> pd.DataFrame:
        """A row for each animal, with `path`, `box` and `input`, and one without an input for an image with none."""
        listed = {os.path.realpath(start / name): name for start in reversed(self.starts) for name in self.animals}
        names = [listed.get(os.path.realpath(file)) for file in files]
        if not any(names):
            raise FgdgError(
                f"{self.file} lists none of these images, but {listing(self.animals, 2) or 'nothing'}",
                "give the folder that MegaDetector was run on",
            )
        if absent := [file for file, name in zip(files, names, strict=True) if name is None]:
            log.warning("%s has no result for %s; those are labelled whole", self.file, listing(absent, 3))
        rows = [row for file, name in zip(files, names, strict=True) for row in self._rows(file, name)]
        self.labelled = [row[-1] for row in rows]
        return pd.DataFrame([row[:-1] for row in rows], columns=["path", "box", "input"], dtype=object)

    def _rows(self, file: str, name: str | None) -> list[tuple[Any, ...]]:
        if name is None or not self.animals[name]:
            return [(file, None, file if name is None else None, None)]
        try:
            width, height = open_image(file).size
        except UnreadableImage:  # The pass says why.
            return [(file, None, file, None)]
        rows = []
        for detection, (x, y, w, h) in self.animals[name]:
            box = x * width, y * height, (x + w) * width, (y + h) * height
            rows.append((file, " ".join(f"{side:.0f}" for side in box), Region(Path(file), box), detection))
        return rows


def with_boxes(table: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """The labels of the boxes, with a row too for each image that has none."""
    cropped = boxes["input"].notna()
    table = table.set_axis(boxes.index[cropped]).reindex(boxes.index).assign(path=boxes["path"], box=boxes["box"])
    if "status" not in table:
        table = table.assign(answer=table["label"], status=table["label"].map(lambda _: "sure", na_action="ignore"))
    return table.assign(status=table["status"].astype(object).where(cropped, EMPTY))


def _checked(box: Sequence[float]) -> tuple[float, float, float, float]:
    left, top, width, height = map(float, box)
    if not all(-1 <= value <= 2 for value in (left, top, width, height)):
        raise ValueError(f"the box {box} is not in shares of the image's sides")
    return left, top, width, height
