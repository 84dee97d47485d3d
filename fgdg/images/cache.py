"""Resized images on disk, shared by loader workers, ranks and runs.

An entry is one line of JSON and then the raw RGB pixels, so reading it gives exactly what making it again would.
"""

import hashlib
import json
import tempfile
import uuid
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import PIL
from PIL import Image

from fgdg.errors import FgdgError, setting

FORMAT = 1
"""Raise it whenever decoding or resizing changes. An entry of another format is made again."""


def prepare_cache(folder: Path | None) -> None:
    """Make the folder, if there is to be one, and see that it can be written to."""
    if folder is None:
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FgdgError(
            f"cannot write to the image cache {folder}: {error.strerror}",
            f"set {setting('data.cache')} to a writable folder, or to null",
        ) from error


def cached(folder: Path | None, path: Path, recipe: str, make: Callable[[], Image.Image]) -> Image.Image:
    """The RGB image that `make` derives from the file at `path`, kept in `folder` under the name of its recipe."""
    if folder is None:
        return make()
    try:
        status = path.stat()
    except OSError:
        return make()
    # The change time gives away a replacement whose size and modification time were kept.
    stamp = [FORMAT, PIL.__version__, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    key = hashlib.blake2b(repr((str(path.absolute()), recipe)).encode(), digest_size=16).hexdigest()
    entry = folder / key[:2] / f"{key[2:]}.rgb"
    with suppress(OSError, ValueError, TypeError), entry.open("rb") as stream:
        stored, size, checksum = json.loads(stream.readline())
        if stored == stamp and zlib.crc32(pixels := stream.read()) == checksum:
            return Image.frombytes("RGB", size, pixels)
    image = make()
    pixels = image.tobytes()
    _store(entry, json.dumps([stamp, image.size, zlib.crc32(pixels)]).encode() + b"\n" + pixels)
    return image


def _store(entry: Path, content: bytes) -> None:
    partial = entry.with_name(f".{uuid.uuid4().hex}")  # Several workers may be making the same entry.
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)
        partial.replace(entry)
    except OSError as error:  # A full disk should slow a run down, not end it.
        warnings.warn(f"cannot add to the image cache {entry.parent.parent}: {error.strerror}", stacklevel=1)
        with suppress(OSError):
            partial.unlink()
