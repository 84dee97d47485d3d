"""What is remembered of a picture under its content: its size, camera and time, and a thumbnail to compare it by."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from fgdg.formats.feature_cache import FeatureCache
from fgdg.images.inputs import Item, Region
from fgdg.images.reading import UnreadableImage, inspect_image
from fgdg.images.rendering import Rendering
from fgdg.images.videos import read_frame, read_video
from fgdg.images.walking import is_video
from fgdg.progress import progress

SIDE = 32
"""Of a thumbnail."""
_AT_ONCE = 1024


class Header(NamedTuple):
    """What a file says of itself."""

    size: tuple[int, int] | None = None
    """The upright width and height. None if they cannot be told without decoding it."""
    model: str = ""
    serial: str = ""
    time: str | None = None
    """By the camera's clock, in ISO 8601."""
    frames: list[int] | None = None
    """Those of a video that are looked at."""
    ignored_orientation: int = 1
    """The EXIF orientation, if MegaDetector leaves it out: it turns no grey JPEG, and none that is mirrored."""


def short_digest(content: bytes) -> str:
    """32 hexadecimal characters that stand for the bytes."""
    return hashlib.sha256(content).hexdigest()[:32]


def file_of(image: Any) -> Path | None:
    """The file that an input is, or is a part of."""
    return image.path if isinstance(image, Region) else Path(image) if isinstance(image, str | os.PathLike) else None


def contents(images: Sequence[Any]) -> list[str]:
    """A digest of each file or image in memory. One that cannot be read goes by its name."""
    files = [file_of(image) for image in images]
    distinct = list(dict.fromkeys(file for file in files if file is not None))
    digests = dict(zip(distinct, FeatureCache().digests(distinct), strict=True))
    found = []
    for place, (image, file) in enumerate(zip(images, files, strict=True)):
        if file is None:
            found.append(_memory_digest(image, place))
        else:
            digest = digests[file]
            found.append(digest.hex()[:32] if digest else short_digest(os.fsencode(file.absolute())))
    return found


def headers(images: Sequence[Any], contents: Sequence[str]) -> list[Header]:
    """The header of each image's file. It is blank if there is none, or none that can be read."""
    values = _remembered("header 2", images, contents, lambda image: json.dumps(_header(image)).encode())
    return [Header(*json.loads(value)) if value else Header() for value in values]


def thumbnails(images: Sequence[Any], contents: Sequence[str]) -> np.ndarray:
    """(N, SIDE, SIDE, 3) bytes: the whole frame of each image, squashed. None, or an unreadable one, is black."""
    pixels = np.zeros((len(images), SIDE, SIDE, 3), np.uint8)
    for place, value in enumerate(_remembered(f"thumbnail {SIDE}", images, contents, _thumbnail)):
        if value:
            pixels[place] = np.frombuffer(value, np.uint8).reshape(SIDE, SIDE, 3)
    return pixels


def _remembered(
    what: str, images: Sequence[Any], contents: Sequence[str], make: Callable[[Any], bytes]
) -> Iterator[bytes | None]:
    """What `make` gives for each image, or None if it cannot be read. That of a file is made only once."""

    def attempt(image: Any) -> bytes | None:
        with suppress(UnreadableImage):
            return None if image is None else make(image)
        return None

    with (
        ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool,
        progress("looking for bursts", len(images)) as advance,
    ):
        for start in range(0, len(images), _AT_ONCE):
            cache = FeatureCache()
            places = range(start, min(len(images), start + _AT_ONCE))
            keys = {place: f"{what} {contents[place]} {_frame_of(images[place])}".encode() for place in places}
            known = cache.get(list(keys.values()), "pictures")
            missing = {place: file_of(images[place]) for place in places if keys[place] not in known}
            files = {place: file for place, file in missing.items() if file}
            read = zip(files, cache.digests(list(files.values())), strict=True)
            digests = {place: digest for place, digest in read if digest}
            made = dict(zip(digests, pool.map(attempt, [images[place] for place in digests]), strict=True))
            unchanged = {
                place
                for place, digest in digests.items()
                if digest.hex().startswith(contents[place]) and cache.still_has(files[place], digest)
            }
            cache.put({keys[place]: value for place, value in made.items() if value and place in unchanged}, "pictures")
            for place in places:
                yield made.get(place) if place in files else known.get(keys[place]) or attempt(images[place])
            advance(len(places))


def _frame_of(image: Any) -> int | None:
    return image.frame if isinstance(image, Region) else None


def _header(image: Any) -> Header:
    file = file_of(image)
    if file is None:
        return Header()
    if is_video(file):
        video = read_video(file)
        return Header(video.size, time=_time(video.time), frames=video.frames)
    with suppress(Exception), Image.open(file) as opened:  # EXIF is often sloppy, and Pillow opens only some formats.
        exif = opened.getexif()
        tags = {**exif, **exif.get_ifd(IFD.Exif)}
        size = None
        ignored = 1
        if opened.format in ("JPEG", "MPO"):
            orientation = tags.get(Base.Orientation)
            size = opened.size[::-1] if orientation in (5, 6, 7, 8) else opened.size
            if orientation in (2, 4, 5, 7) or (orientation in (3, 6, 8) and opened.mode == "L"):
                ignored = int(orientation)
        model = _text(tags.get(Base.Model)) or _text(tags.get(Base.Make))
        serial = _text(tags.get(Base.BodySerialNumber))
        is_real = len(set(serial)) > 1  # Cheap cameras all say 0000.
        # An editor sets DateTime when it saves, so a folder that was exported in one go would be one moment.
        saved = None if Base.Software in tags and not model else tags.get(Base.DateTime)
        time = _time(tags.get(Base.DateTimeOriginal)) or _time(tags.get(Base.DateTimeDigitized)) or _time(saved)
        return Header(size, model, serial if is_real else "", time, ignored_orientation=ignored)
    return Header()


def _text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")
    return " ".join(text.partition("\0")[0].split())[:80]


def _time(value: Any) -> str | None:
    with suppress(TypeError, ValueError, OverflowError):
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", _text(value))[:6])
        if 1970 < year < 2200:
            return datetime(year, month, day, hour, minute, second).isoformat()
    return None


def _thumbnail(image: Any) -> bytes:
    if isinstance(image, Region) and image.frame is not None:
        picture = read_frame(image.path, image.frame)
    else:
        picture = inspect_image(file_of(image) or _loaded(image), Rendering(), 2 * SIDE)[0]
    return picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=3).tobytes()


def _loaded(image: Any) -> Any:
    return image.load() if isinstance(image, Item) else image


def _memory_digest(image: Any, place: int) -> str:
    try:
        image = _loaded(image)
        if isinstance(image, str | os.PathLike):
            return contents([image])[0]
        if isinstance(image, Image.Image) and image.palette:
            image = image.convert("RGB")
        values = np.asarray(image.detach().cpu().float() if hasattr(image, "detach") else image)
        return short_digest(f"{values.shape} {values.dtype}".encode() + values.tobytes())
    except (UnreadableImage, OSError, ValueError):
        return short_digest(f"unreadable {place}".encode())
