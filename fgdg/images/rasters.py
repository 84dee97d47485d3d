"""Decoding: from a file, a picture or an array to upright pixels, with every band and bit that it has."""

import io
import logging
import math
import os
import random
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_START_OF_JPEG = b"\xff\xd8"
_END_OF_JPEG = b"\xff\xd9"
_DEEP_JPEG = re.compile(rb"\xff[\xc1-\xc3]\x00[\x0b\x11][\x09-\x10](..)(..)", re.DOTALL)
"""The header of a frame with 9 to 16 bits, which Pillow does not read, with its height and width."""
_JPEG_XL_SIZE = re.compile(rb"(?:^|jxl[cp](?:.{4}){0,3}?)\xff\x0a(.{9})", re.DOTALL)
"""The start of the codestream, bare or in its box."""
_JPEG_XL_ASPECTS = (1, 12 / 10, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2)
_MOST_BYTES = 1 << 31
"""Of one decoded stack, and of a file that is read whole."""

with suppress(ImportError):  # It has no wheel for Windows on ARM.
    import pi_heif

    Image.init()  # Pillow's own plugins come first, since some AVIF files begin as HEIF files do.
    pi_heif.register_heif_opener()
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # Photoshop writes long notes and colour profiles.
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # What it logs does not say which file is meant.


@dataclass
class Raster:
    """An image before its bands and range are chosen.

    Args:
        pixels: An ordinary 8-bit picture, or values (H, W, bands) of any type.
        alpha: Whether the file calls the last of the values' bands transparency.
        no_data: The value that the file marks missing pixels with.
        colours: The numbers, from 1, of the bands that the file calls red, green and blue.
        left_out: What else is in the file, as the end of a sentence.
    """

    pixels: Image.Image | np.ndarray
    alpha: bool = False
    no_data: float | None = None
    colours: tuple[int, ...] | None = None
    left_out: list[str] = field(default_factory=list)


def decode(path: Path, least_side: int | None = None) -> Raster:
    """A file, by the library that knows its format. It may come smaller, with both sides at least `least_side`."""
    if path.exists() and not path.is_file():
        raise ValueError("it is a folder, a pipe or a device")
    # Given a path, Pillow maps an uncompressed file into memory, and then scrambles a rotated TIFF.
    with path.open("rb") as stream:
        if stream.peek(4).startswith(_TIFF):
            return _tiff(stream, least_side)
        _limit(0, path.stat().st_size)
        content = stream.read()
    if content.startswith(_START_OF_JPEG):
        return _jpeg(content, least_side)
    if imagecodecs.jpegxl_check(content):
        _limit(max(map(_jpeg_xl_pixels, _JPEG_XL_SIZE.findall(content)), default=0))
        return _from_values(imagecodecs.jpegxl_decode(content, index=0))
    if imagecodecs.jpeg2k_check(content):
        return _jpeg_2000(content)
    return _by_pillow(io.BytesIO(content), least_side)


def is_image(path: Path) -> bool:
    """Whether a file's content is in one of the formats of the web or in TIFF, whatever its name."""
    try:
        Image.open(path, formats=("JPEG", "PNG", "WEBP", "GIF", "AVIF", "TIFF")).close()
    except UnidentifiedImageError:
        return False
    except Exception:  # One that is damaged or too large is reported when it is read.
        return os.access(path, os.R_OK)
    return True


def is_jpeg(path: Path) -> bool:
    """Whether a file can be opened, and begins as a JPEG does."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(len(_START_OF_JPEG)) == _START_OF_JPEG
    return False


def from_memory(image: Any) -> Raster:
    """A PIL image, or an array or tensor: (H, W), (H, W, bands) or (bands, H, W)."""
    if isinstance(image, Image.Image):
        return _from_picture(image.copy())
    is_tensor = hasattr(image, "detach")
    if is_tensor:
        image = image.detach().cpu()
        image = (image.float() if image.is_floating_point() else image).numpy()
    values = np.asarray(image)
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "biuf":
        raise ValueError(
            f"it has the shape {values.shape} and type {values.dtype}, and not (height, width), "
            "(height, width, bands) or (bands, height, width) of numbers"
        )
    if values.ndim == 2:
        values = values[..., None]
    elif values.shape[0] < values.shape[2] + is_tensor and (is_tensor or values.shape[2] > 4):
        values = np.moveaxis(values, 0, -1)
    if values.dtype == bool:
        values = values.astype(np.uint8) * 255
    elif values.dtype.kind == "i" and values.itemsize >= 4 and 0 <= values.min() <= values.max() <= 255:
        values = values.astype(np.uint8)  # Python's integers, and not a 32-bit sensor.
    return Raster(values, alpha=values.shape[2] == 4)


def _by_pillow(stream: BinaryIO, least_side: int | None = None) -> Raster:
    with Image.open(stream) as image:
        # Pillow would keep only 8 bits of colour that has 16.
        packing = image.tile[0].args if image.tile and image.mode.startswith("RGB") else None
        if image.format == "PNG" and str(packing).endswith(";16B"):
            stream.seek(0)
            values = imagecodecs.png_decode(stream.read())
            with suppress(Exception):
                values = _turned(values, image.getexif()[ExifTags.Base.Orientation])
            return _from_values(values)
        if image.format == "PPM" and packing == ("RGB", 65535) and image.tile[0].codec_name == "ppm":
            stream.seek(image.tile[0].offset)
            values = np.frombuffer(stream.read(), ">u2", 3 * image.width * image.height)
            return Raster(values.reshape(image.height, image.width, 3).astype(np.int32))
        if least_side:
            image.draft("RGB", (least_side, least_side))
        image.load()
        return _from_picture(image)


def _from_picture(image: Image.Image) -> Raster:
    with suppress(Exception):  # Once it has turned the image, it fails to write back tags that are sloppy.
        ImageOps.exif_transpose(image, in_place=True)
    # Pillow's own conversion clips these modes at 255, which turns them white.
    return Raster(np.asarray(image)[..., None] if image.mode.startswith(("I", "F")) else image)


def _from_values(values: np.ndarray) -> Raster:
    values = np.atleast_3d(values)
    return Raster(values, alpha=values.shape[2] in (2, 4))


def _jpeg(content: bytes, least_side: int | None) -> Raster:
    content = content.rstrip(b"\0")  # A copy that was broken off can have its full size, and zeros decode as pixels.
    try:
        return _by_pillow(io.BytesIO(content), least_side)
    except UnidentifiedImageError:
        deep = _DEEP_JPEG.search(content)
        if not deep or _END_OF_JPEG not in content[deep.end() :]:
            raise
        _limit(int.from_bytes(deep[1]) * int.from_bytes(deep[2]))
        return _from_values(imagecodecs.jpeg8_decode(content))
    except OSError:
        if not _lacks_only_its_end(content):
            raise
        return _by_pillow(io.BytesIO(content.rstrip(b"\xff") + _END_OF_JPEG), least_side)


def _lacks_only_its_end(content: bytes) -> bool:
    """Whether a JPEG is whole but for its end marker. Decoders fill a cut one with grey, and do not say which it is.

    Its scans must finish every coefficient, and its pixels must not depend on what follows its last byte.
    """
    own = content.rpartition(_END_OF_JPEG)[2]
    finished = 0
    for scan in re.finditer(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]([\x01-\x04])", own):
        components = scan[1][0]
        first, last, bits = own[scan.end() + 2 * components :][:3].ljust(3, b"\xff")
        finished += components * (last - first + 1) * (bits % 16 == 0)
    content = content.rstrip(b"\xff")  # Half of the marker, or a memory card's unwritten bytes.
    noise = random.Random(0).randbytes(256).replace(b"\xff", b"")
    restarts = b"".join(noise + bytes([0xFF, 0xD0 + number]) for number in range(8))
    with suppress(OSError):
        ended, continued = (Image.open(io.BytesIO(content + tail + _END_OF_JPEG)) for tail in (b"", restarts + noise))
        return finished >= 64 * len(ended.getbands()) and ended.tobytes() == continued.tobytes()
    return False


def _jpeg_2000(content: bytes) -> Raster:
    """Pillow keeps only 8 bits of colour, and reads at most four bands."""
    sizes = content.partition(b"\xff\x4f\xff\x51")[2]
    width, height, bands, depth = struct.unpack_from(">4xII24xHB", sizes)
    if bands == 1 or (bands <= 4 and depth % 128 < 8):
        return _by_pillow(io.BytesIO(content))
    _limit(width * height)
    return _from_values(imagecodecs.jpeg2k_decode(content, planar=False))


def _jpeg_xl_pixels(header: bytes) -> int:
    """The pixels that a SizeHeader states. imagecodecs has no way to ask for them without decoding."""
    bits = int.from_bytes(header, "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height = side()
    aspect = take(3)
    return height * (int(height * _JPEG_XL_ASPECTS[aspect - 1]) if aspect else side())


def _tiff(stream: BinaryIO, least_side: int | None) -> Raster:
    with TiffFile(stream, name="image.tif") as file:
        if _is_cut_stack(file):
            raise ValueError("the TIFF is truncated")
        area = max(map(_area, file.series))
        images = [series for series in file.series if _area(series) == area]  # The others are previews.
        series, page = images[0], images[0].keyframe
        is_picture = _is_for_pillow(series)
        are_pages = not (is_picture or file.is_ome) and all(other.shape == page.shape[:2] for other in images)
        count = 1 if are_pages else max(len(images), series.size // page.size if is_picture else 1)
        left_out = [f"holds {count} images, of which the first is shown"] if count > 1 else []
        if is_picture:
            stream.seek(0)
            return Raster(_by_pillow(stream).pixels, left_out=left_out)
        if are_pages:
            _limit(area, len(images) * series.nbytes)
            values = _as_bands(np.stack([_planes(other, None) for other in images]), "IYX", left_out)
        else:
            values = _planes(series, least_side)
            # tifffile stores an array (H, W, 5) as H pages that are 5 pixels wide.
            is_array = series.axes == "QYX" and _ends_in_bands(*values.shape)
            values = values if is_array else _as_bands(values, series.axes, left_out)
        values = _turned(np.abs(values) if values.dtype.kind == "c" else values, page.tags.valueof("Orientation", 1))
        if page.photometric == PHOTOMETRIC.CFA:
            left_out.append("is a sensor's raw mosaic, which is shown without its colours")
        if page.photometric == PHOTOMETRIC.SEPARATED:
            inks = (values[..., :4] >> page.bitspersample - 8).astype(np.uint8)
            return Raster(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()), left_out=left_out)
        if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = (1 << page.bitspersample) - 1 - values
        alpha = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        no_data = None
        with suppress(TypeError, ValueError):
            no_data = float(page.tags.valueof("GDAL_NODATA"))
        colours = _named_colours(str(page.tags.valueof("GDAL_METADATA", "")))
        return Raster(values, alpha and values.shape[2] == page.samplesperpixel, no_data, colours, left_out)


def _ends_in_bands(first: int, second: int, last: int) -> bool:
    """Bands are the shortest axis, or the odd one beside a square."""
    return last < min(first, second) or first == second != last


def _is_for_pillow(series: Any) -> bool:
    """Whether it is an ordinary picture whose numbers are not yet colours: a palette, inks, 1 bit and the like."""
    page = series.keyframe
    if page.bitspersample != 8:
        return page.bitspersample < 8
    if page.photometric == PHOTOMETRIC.PALETTE:  # ImageJ gives a stack of channels the first one's palette.
        return "C" not in series.axes
    if page.photometric == PHOTOMETRIC.YCBCR:  # Of a slide's JPEG tiles, Pillow would decode only the largest level.
        return not (series.is_pyramidal and page.compression == COMPRESSION.JPEG)
    is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.MINISWHITE)
    return not is_plain or page.compression == COMPRESSION.OJPEG or EXTRASAMPLE.ASSOCALPHA in page.extrasamples


def _planes(series: Any, least_side: int | None) -> np.ndarray:
    """The values of the smallest level of a pyramid that is large enough."""
    side = least_side or math.inf
    large = [level for level in series.levels if min(level.keyframe.imagelength, level.keyframe.imagewidth) >= side]
    series = large[-1] if large else series
    _limit(_area(series), series.nbytes)
    if any(page is None or _is_cut(page, page.parent.filehandle.size) for page in series):
        raise ValueError("some of its planes are missing: it is truncated, or is one file of several")
    return series.asarray(maxworkers=1)


def _is_cut_stack(file: Any) -> bool:
    """Of a stack that is cut short, tifffile would give the pages that are left."""
    if not file.pages:
        return True
    file.filehandle.seek(file.pages.next_page_offset)
    link = int.from_bytes(file.filehandle.read(file.tiff.offsetsize), "little" if file.byteorder == "<" else "big")
    # ImageJ may list only the first plane, with the others behind it. If they fall short, tifffile ignores them.
    page = file.pages.first
    is_one_of_many = len(file.pages) == 1 and (file.imagej_metadata or {}).get("images", 1) > 1
    has_remains = page.offset < page.dataoffsets[0] < file.filehandle.size - page.nbytes
    return link >= file.filehandle.size or (is_one_of_many and has_remains and file.series[0].size == page.size)


def _is_cut(page: Any, size: int) -> bool:
    return any(start + count > size for start, count in zip(page.dataoffsets, page.databytecounts, strict=False))


def _area(series: Any) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _as_bands(values: np.ndarray, axes: str, left_out: list[str]) -> np.ndarray:
    """(H, W, bands) from tifffile's axes: C channel, S sample, Z depth, T time, and I or Q where it does not know."""
    unnamed = [axis for axis in axes if axis in "IQE"]
    bands = "S" if "S" in axes else "C" if "C" in axes or not unnamed else unnamed[-1]
    for place, axis in reversed(list(enumerate(axes))):
        if axis in ("Y", "X", bands) and axis not in axes[place + 1 :]:
            continue
        if (count := values.shape[place]) > 1:
            shown = "slices, of which the maximum" if axis == "Z" else "frames, of which the first"
            left_out.append(f"holds {count} {shown} is shown")
        values = np.fmax.reduce(values, axis=place) if axis == "Z" else values.take(0, axis=place)
        axes = axes[:place] + axes[place + 1 :]
    if bands in unnamed and values.shape[axes.index(bands)] > 1:
        left_out.append(f"has {values.shape[axes.index(bands)]} pages, which are taken for bands")
    return np.moveaxis(values, axes.index(bands), -1) if bands in axes else values[..., None]


def _named_colours(metadata: str) -> tuple[int, ...] | None:
    """GDAL lists what each band is."""
    items = re.findall(r'sample="(\d+)"[^>]*>\s*(red|green|blue)\s*<', metadata, re.IGNORECASE)
    numbers = {colour.lower(): int(sample) + 1 for sample, colour in items}
    return (numbers["red"], numbers["green"], numbers["blue"]) if len(numbers) == 3 else None


def _turned(values: np.ndarray, orientation: int) -> np.ndarray:
    """Values (H, W, bands), upright by their EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _limit(pixels: int, size: int = 0) -> None:
    if Image.MAX_IMAGE_PIXELS and pixels > 2 * Image.MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    if size > _MOST_BYTES:
        raise ValueError(f"it takes more than the limit of {_MOST_BYTES >> 30} GB; save fewer planes, or smaller")
