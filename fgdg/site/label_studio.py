"""Writing answers as Label Studio's tasks, with the XML for the project's labelling interface."""

import hashlib
import json
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

import pandas as pd

from fgdg.formats.destinations import output_folder, write_output
from fgdg.formats.feature_cache import FeatureCache
from fgdg.formats.files import replacing
from fgdg.formats.names import printable
from fgdg.images.detections import upright
from fgdg.images.inputs import Region, open_image
from fgdg.images.pictures import contents, headers
from fgdg.images.reading import UnreadableImage
from fgdg.images.rendering import Rendering
from fgdg.images.task import Task
from fgdg.version import __version__

log = logging.getLogger(__name__)

_SHOWN_BY_BROWSERS = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp")
_PREVIEWS = "_previews"
"""A search for images passes over a folder of this name."""
_PREVIEW_SIDE = 2048


class _Picture(NamedTuple):
    """What a task shows."""

    path: str
    frame: int | None


def write_label_studio(table: pd.DataFrame, task: Task, file: Path, with_boxes: bool) -> None:
    """A task for each image or frame, with the likeliest class of it or of each of its boxes.

    Args:
        table: That of `predict`, with the columns `status`, `box`, `frame` and `detection`.
        task: The model's.
        file: The JSON file to write. The XML goes beside it.
        with_boxes: Whether a detector was used.
    """
    pictures = defaultdict(list)
    table = table[table["error"].isna()]
    if with_boxes:
        paths = table["path"].tolist()
        table = table.assign(orientation=[header.ignored_orientation for header in headers(paths, contents(paths))])
    for row in table.to_dict("records"):
        pictures[_Picture(row["path"], int(row["frame"]) if pd.notna(row["frame"]) else None)].append(row)
    served, root = _served(pictures, file.resolve().parent / _PREVIEWS, Rendering.stored(task.rendering))
    tasks = []
    for picture, shown in served.items():
        address = f"/data/local-files/?d={quote(shown.relative_to(root).as_posix())}"
        data: dict[str, Any] = {"image": address, "path": picture.path}
        if picture.frame is not None:
            data["frame"] = picture.frame
        tasks.append(_task(data, pictures[picture], with_boxes))
    guessed = [name for rows in pictures.values() for row in rows if (name := _guess(row))]
    write_output(file, json.dumps(tasks, indent=1) + "\n")
    write_output(file.with_suffix(".xml"), _interface([*task.classes, *guessed, "unknown"], with_boxes))


def _task(data: dict[str, Any], rows: list[dict[Any, Any]], with_boxes: bool) -> dict[str, Any]:
    """Its status and score are those of its least certain box."""
    doubtful = min(rows, key=_score)
    results = [_result(row, with_boxes) for row in rows if _guess(row)]
    guess = {"model_version": f"fgdg {__version__}", "score": _score(doubtful), "result": results}
    return {"data": data | {"status": doubtful["status"]}, "predictions": [guess]}


def _guess(row: dict[Any, Any]) -> str | None:
    if pd.notna(row["label"]):
        return row["label"]
    return None if pd.isna(row["detection"]) else row["status"]  # A person or a vehicle.


def _score(row: dict[Any, Any]) -> float:
    return 1.0 if row["status"] == "labelled" or pd.isna(row["probability"]) else round(row["probability"], 4)


def _result(row: dict[Any, Any], with_boxes: bool) -> dict[str, Any]:
    kind = "rectanglelabels" if with_boxes else "choices"
    value: dict[str, Any] = {kind: [printable(_guess(row) or "")]}
    result = {"from_name": "label", "to_name": "image", "type": kind, "value": value}
    if with_boxes:
        shares = [0, 0, 1, 1] if pd.isna(row["detection"]) else row["detection"]["bbox"]
        left, top, width, height = map(float, shares)
        left, top, right, bottom = upright((left, top, left + width, top + height), row["orientation"])
        percents = [round(100 * share, 4) for share in (left, top, right - left, bottom - top)]
        value.update(zip(("x", "y", "width", "height"), percents, strict=True), rotation=0)
        result["id"] = "whole" if pd.isna(row["box"]) else "-".join(["box", *row["box"].split()])
    return result


def _interface(names: Sequence[str], with_boxes: bool) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    control, option = ("RectangleLabels", "Label") if with_boxes else ("Choices", "Choice")
    options = ElementTree.SubElement(view, control, name="label", toName="image")
    options.extend(ElementTree.Element(option, value=printable(name)) for name in dict.fromkeys(names))
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"


def _served(pictures: Collection[_Picture], previews: Path, rendering: Rendering) -> tuple[dict[_Picture, Path], Path]:
    """The file to show for each picture, and the folder that Label Studio is to serve from.

    It serves only the files of a storage, which is a folder inside that one. What a browser cannot show, or no storage
    can hold, gets a JPEG in `previews`.
    """
    files = {picture: Path(picture.path).resolve() for picture in pictures}
    direct = {picture: file for picture, file in files.items() if _can_be_shown(file)}
    storage = _storage(direct.values())
    if storage is None or (len(direct) < len(files) and storage.drive != previews.drive):
        direct = {}
    storages = [Path(storage)] if storage and direct else []
    if len(direct) < len(files):
        storages.append(output_folder(previews, "label_studio"))
    root = Path(os.path.commonpath([each.parent for each in storages or [previews]]))
    served = {picture: direct.get(picture) or _preview(picture, previews, rendering) for picture in pictures}
    log.info(
        "for Label Studio, serve local files from %s, and add %s as a source storage\n"
        "  start it with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT=%s",
        *(root, " and ".join(map(str, storages)), root),
    )
    return {picture: file for picture, file in served.items() if file}, root


def _can_be_shown(file: Path) -> bool:
    return file.suffix.lower() in _SHOWN_BY_BROWSERS and printable(str(file)) == str(file)


def _storage(files: Collection[PurePath]) -> PurePath | None:
    """The deepest folder that holds them all, unless that is a whole disk or they lie on several."""
    first = next(iter(files), PurePath())
    folders = {file.parent for file in files}
    return next((up for up in first.parents[:-1] if all(folder.is_relative_to(up) for folder in folders)), None)


def _preview(picture: _Picture, folder: Path, rendering: Rendering) -> Path | None:
    """It is named by what it shows, so that no other tasks' preview is replaced."""
    path = Path(picture.path)
    shows = FeatureCache().digests([path]), picture.frame, rendering
    name = hashlib.sha256(repr(shows).encode()).hexdigest()
    file = folder / name[:2] / f"{name[2:24]}.jpg"
    if not file.exists():
        try:
            image = open_image(path if picture.frame is None else Region(path, None, picture.frame), None, rendering)
        except UnreadableImage as error:  # The model has not read an image in which the detector found nothing.
            log.warning("%s, so it gets no task", error)
            return None
        image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        output_folder(file.parent, "label_studio")
        with replacing(file) as partial:
            image.save(partial, "JPEG", quality=90)
    return file
