"""The things that get a label: a file, a box in it, or a video's frame. Each is known by its content and box."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fgdg.errors import FgdgError, listing
from fgdg.images.detections import ANIMAL, EMPTY, PERSON, VEHICLE, Box, Detections, upright
from fgdg.images.finding import find_images, names_of
from fgdg.images.inputs import Region, open_image
from fgdg.images.pictures import Header, contents, file_of, headers, short_digest
from fgdg.images.reading import UnreadableImage
from fgdg.images.videos import MOST_FRAMES
from fgdg.images.walking import is_video

log = logging.getLogger(__name__)

WHOLE = "whole"
"""The kind of an image that no detector has looked at."""
_CARD_FOLDERS = re.compile(r"(/DCIM)?(/\d{3}[A-Z_][A-Z\d_]{4})?$")
"""What a camera makes on its card, as in DCIM/100MEDIA."""


class Part(NamedTuple):
    """One observation of a file."""

    kind: str
    input: Any
    """What a model is shown, or None if there is no animal."""
    detection: dict[str, Any] | None = None


def observe(images: Any, detections: Detections | None = None) -> pd.DataFrame:
    """A row for each observation in some files, folders or images in memory.

    Returns:
        The columns of `identify`, and `path`, `kind` (whole, animal, empty, person or vehicle), and the `detection` of
        a box as the detector's file has it. A frame without an animal has one row, with no `input`.
    """
    images = find_images(images, videos=True)
    digests = contents(images)
    read = headers(images, digests)
    divided = divide(images, read, detections)
    owners = [place for place, parts in enumerate(divided) for _ in parts]
    parts = [part for own in divided for part in own]
    shown = [images[place] if part.input is None else part.input for place, part in zip(owners, parts, strict=True)]
    table = _table(shown, [digests[place] for place in owners], [read[place] for place in owners])
    names = names_of(images)
    table.insert(3, "path", _objects([names[place] for place in owners]))
    return table.assign(**{field: _objects([getattr(part, field) for part in parts]) for field in Part._fields})


def identify(inputs: Sequence[Any], places: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each of some inputs, which are observations already.

    Args:
        inputs: Files, regions or images in memory.
        places: What tells cameras apart that have no serial number. By default, the folder.

    Returns:
        The `key`, which copies share; that of the whole frame, `picture`; that of the file, `content`; and `box`,
        `frame`, `camera`, `time` and `input`.
    """
    digests = contents(inputs)
    return _table(inputs, digests, headers(inputs, digests), places).assign(input=_objects(inputs))


def divide(images: Sequence[Any], read: Sequence[Header], detections: Detections | None) -> list[list[Part]]:
    """The observations of each image or video, given their headers."""
    if detections is None:
        return [_undetected(image, header) for image, header in zip(images, read, strict=True)]
    if not all(isinstance(image, str | os.PathLike) for image in images):
        raise FgdgError(f"images in memory have no names to look up in {detections.file}", "give files or folders")
    found = [detections.boxes(entry) for entry in detections.entries([str(image) for image in images])]
    absent = [image for image, boxes in zip(images, found, strict=True) if boxes is None]
    if absent:
        log.warning("%s has no result for %s; those are taken whole", detections.file, listing(absent, 3))
    return [
        _undetected(image, header) if boxes is None else _detected(image, header, boxes)
        for image, header, boxes in zip(images, read, found, strict=True)
    ]


def _undetected(image: Any, header: Header) -> list[Part]:
    if isinstance(image, str | os.PathLike) and is_video(image):
        return [Part(WHOLE, Region(Path(image), None, frame)) for frame in header.frames or [0]]
    return [Part(WHOLE, image)]


def _detected(image: str | os.PathLike[str], header: Header, boxes: list[Box]) -> list[Part]:
    animals = [box for box in boxes if box.kind == ANIMAL]
    if not animals:
        kinds = {box.kind for box in boxes}
        return [Part(PERSON if PERSON in kinds else VEHICLE if kinds else EMPTY, None)]
    size = header.size
    if size is None and not is_video(image):
        with suppress(UnreadableImage):  # The pass says why.
            size = open_image(image).size
    if size is None or (is_video(image) and any(box.frame is None for box in animals)):
        return _undetected(image, header)
    frames = sorted({box.frame or 0 for box in animals})
    sampled = frames[:: -(-len(frames) // MOST_FRAMES)]
    parts = []
    for box in animals:
        if (box.frame or 0) in sampled:
            sides = upright(box.sides, header.ignored_orientation)
            region = Region(Path(image), _in_pixels(sides, *size), box.frame if is_video(image) else None)
            parts.append(Part(ANIMAL, region, box.detection))
    return parts


def _in_pixels(sides: Sequence[float], width: int, height: int) -> tuple[float, float, float, float]:
    """At least two pixels each way."""
    left, top, right, bottom = (np.array(sides) * [width, height, width, height]).round(2).tolist()
    return left, top, max(right, round(left + 2, 2)), max(bottom, round(top + 2, 2))


def _table(
    inputs: Sequence[Any], digests: Sequence[str], read: Sequence[Header], places: Sequence[str] | None = None
) -> pd.DataFrame:
    regions = [image if isinstance(image, Region) else None for image in inputs]
    boxes = [region and region.box and " ".join(f"{side:.0f}" for side in region.box) for region in regions]
    frames = [region and region.frame for region in regions]
    pictures = list(map(_within, digests, frames))
    places = _folders(inputs, read) if places is None else places
    columns = {
        "key": _objects(list(map(_within, pictures, boxes))),
        "picture": _objects(pictures),
        "content": _objects(digests),
        "box": _objects(boxes),
        "frame": pd.array(frames, "Int64"),
        "camera": _objects(list(map(_camera, read, places))),
        "time": np.array([header.time for header in read], "datetime64[s]"),
    }
    return pd.DataFrame(columns)


def _within(key: str, part: object) -> str:
    return key if part is None else short_digest(f"{key} {part}".encode())


def _camera(header: Header, place: str) -> str | None:
    if not (header.model or header.serial or header.time):
        return None
    words = (header.model, header.serial) if header.serial else (place, header.model)
    return " ".join(filter(None, words))


def _folders(inputs: Sequence[Any], read: Sequence[Header]) -> list[str]:
    """The folder of each file that names a camera or a time, from the last folder that they all share."""
    tagged = [header.model or header.time for header in read]
    files = [file_of(image) if is_tagged else None for image, is_tagged in zip(inputs, tagged, strict=True)]
    parents = [file and file.parent for file in files]
    full = {parent: _CARD_FOLDERS.sub("", parent.resolve().as_posix()).split("/") for parent in set(parents) if parent}
    shared = len(os.path.commonprefix(list(full.values())))  # noqa: RUF071 - These are lists of names.
    start = max(0, shared - any(len(names) == shared for names in full.values()))
    return ["/".join(full[parent][start:]) if parent else "" for parent in parents]


def _objects(values: Sequence[Any]) -> pd.Series:
    """A column that holds each value as it is, be it None, an array or a name that is not valid Unicode."""
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object)
