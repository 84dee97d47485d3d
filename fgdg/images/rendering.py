"""From any bands and any range of values to the 8-bit RGB that a model is shown."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from PIL import Image

from fgdg.errors import listing, require, setting
from fgdg.images.rasters import Raster

ValueRange = tuple[float, float] | Literal["image"] | None
"""The values that become black and white; or `image`, to stretch each by itself; or None, to fit them."""

Notes = dict[str, str]
"""For each kind of doubt about how an image is shown, the end of a sentence that begins with its name."""

_OUT_OF_RANGE = "images outside the value range"
_BLANK = "black or flat images"
_FADED = "faded images"
WASHED_OUT = (_OUT_OF_RANGE, _BLANK, _FADED)
"""The kinds of note that say that little is left of an image."""

_WHITES = {"integer": (255, 1023, 4095, 16383, 65535), "float": (1, 255)}
_LEAST_SPAN = 0.3
"""Values that span less of a usual range than this are stretched."""
_MOST = 0.8
"""The range is fitted on this share of the images, or more."""
_SENTINELS = (-9999, -32767, -32768, -(2**31), 2**32 - 1)
"""What survey software writes for a missing pixel, often without saying so."""
_SAMPLE = 16_384
"""The pixels of an image that its statistics rest on."""


@dataclass(frozen=True)
class Rendering:
    """Which bands become red, green and blue, and which values black and white. It travels in the checkpoint.

    Args:
        bands: One to three band numbers, from 1. By default, those that a file calls red, green and blue, or its first.
        ranges: Black and white for each type of value: `8-bit`, `integer` (any wider one) or `float`. An image of
            a type with no entry is shown in the usual range that its own values suggest. An entry of four or six
            numbers has black and white for each band in turn.
        stretch: Stretch each image that is not 8-bit between its own darkest and brightest values.
    """

    bands: Sequence[int] | None = None
    ranges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    stretch: bool = False

    def __post_init__(self) -> None:
        # One spelling, whether it was just fitted or read from a file, since it is part of the caches' keys.
        object.__setattr__(self, "bands", self.bands and [int(band) for band in self.bands])
        ranges = {kind: list(map(float, ends)) for kind, ends in sorted(self.ranges.items())}
        object.__setattr__(self, "ranges", ranges)

    def __hash__(self) -> int:
        return hash(repr(self))

    @classmethod
    def stored(cls, content: Mapping[str, Any] | None) -> Self:
        """What a checkpoint holds. One that holds nothing was trained on the whole range of each type."""
        return cls(**content) if content else cls(ranges={"integer": (0, 65535), "float": (0, 1)})

    @cached_property
    def reported(self) -> dict[str, set[str]]:
        """The images that have been warned of, for each kind of note."""
        return {}

    @cached_property
    def washed_out(self) -> dict[Path, Notes]:
        """The files that came out black, white, flat or faded, so that a cache of their features can say so again."""
        return {}

    def __str__(self) -> str:
        parts = [f"bands {listing(self.bands)}"] if self.bands else []
        for kind, ends in self.ranges.items():
            spans = ", ".join(f"{low:g} to {high:g}" for low, high in zip(ends[::2], ends[1::2], strict=True))
            parts.append(f"{kind} values from {spans}" + ", band by band" * (len(ends) > 2))
        return "; ".join(parts + ["each image stretched by itself"] * self.stretch)

    def show(self, raster: Raster) -> tuple[Image.Image, Notes]:
        """The RGB image, and what is doubtful about it."""
        notes = {"images with more planes than are shown": "; ".join(raster.left_out)} if raster.left_out else {}
        if isinstance(raster.pixels, Image.Image) and not self.bands and "8-bit" not in self.ranges:
            image = raster.pixels
        else:
            values, alpha = self.select(raster, notes)
            image = _as_picture(self._as_bytes(values, raster.no_data, notes), alpha)
        if image.has_transparency_data:  # What lies under a transparent pixel is arbitrary, and often black.
            image = image.convert("RGBA")
            # A channel that a program has left at 0, over a picture, is unused.
            if not image.getchannel("A").getbbox() and not _blank(image.convert("RGB")):
                image.putalpha(255)
            if sum(image.getchannel("A").histogram()[1:230]) > image.width * image.height / 2:
                remedy = f"if that channel is not transparency, set {setting('data.bands', [1, 2, 3])}"
                notes[_FADED] = f"is mostly half transparent, and so is faded; {remedy}"
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        image = image.convert("RGB")
        if _OUT_OF_RANGE not in notes and (blank := _blank(image)):
            notes[_BLANK] = blank
        return image, notes

    def select(self, raster: Raster, notes: Notes) -> tuple[np.ndarray, np.ndarray | None]:
        """The values (H, W, 1 to 3) of the bands that are shown, and the transparency (H, W) if there is one."""
        values, alpha = raster.pixels, None
        if isinstance(values, Image.Image):
            raster = Raster(values := np.asarray(values.convert("RGBA" if values.has_transparency_data else "RGB")))
            raster.alpha = values.shape[2] == 4
        count = values.shape[2]
        if self.bands and max(self.bands) <= count:
            return values[..., [band - 1 for band in self.bands]], None
        if self.bands:
            if values.dtype != np.uint8 or count - raster.alpha > 3:
                raise ValueError(f"it has {count} bands, and {setting('data.bands')} asks for band {max(self.bands)}")
            notes["images without the chosen bands"] = f"has no band {max(self.bands)}, so its own colours are shown"
        if raster.alpha and _is_mask(values[..., -1]):
            values, alpha, count = values[..., :-1], values[..., -1], count - 1
        named = raster.colours if raster.colours and max(raster.colours) <= count else None
        if count > 3 and not named:
            remedy = f"choose others as in {setting('data.bands', [4, 3, 2])}"
            notes["images with more bands than are shown"] = f"has {count} bands, and 1, 2 and 3 are shown; {remedy}"
        return values[..., [band - 1 for band in named]] if named else values[..., :3], alpha

    def _as_bytes(self, values: np.ndarray, no_data: float | None, notes: Notes) -> np.ndarray:
        kind = kind_of(values)
        if kind == "8-bit" and kind not in self.ranges:
            return values
        ends = np.reshape(self.ranges.get(kind, ()), (-1, 2))
        if len(ends) == values.shape[2] > 1:
            return self._band_by_band(values, no_data, ends, notes)
        sample = known_values(values, no_data)
        if kind not in self.ranges:
            low, high = usual_range(sample, kind, self.stretch)
            if not self.stretch and (low, high) not in ((0, 1), (0, 65535)):
                notes["images that are scaled by themselves"] = (
                    f"has {kind} values for which no range was fitted, so it is shown from {low:g} to {high:g}"
                )
        else:
            low, high = float(ends.min()), float(ends.max())
            if sample.size and (looks := _out_of_range(sample, low, high)):
                least, most = _extent(sample)
                notes[_OUT_OF_RANGE] = (
                    f"looks {looks}: its values run from {least:g} to {most:g}, and {low:g} to {high:g} is shown; "
                    f"rescale it, or train with {setting('data.value_range', 'image')}"
                )
        if _OUT_OF_RANGE not in notes and (bulk := _squeezed(sample, low, high)):
            notes[_FADED] = (
                f"is mostly flat: nine in ten of its values lie from {bulk[0]:g} to {bulk[1]:g}, and {low:g} to "
                f"{high:g} is shown; if those matter more than the rest, set {setting('data.value_range', bulk)}"
            )
        if (low, high) == (0, 65535) and values.shape[2] == 3 and values.dtype.kind == "u" and values.itemsize == 2:
            scaled = values >> 8  # As Pillow reads colour, and so as every model has seen it.
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                shifted = values - np.float64(low) if low else values
                scaled = np.rint(shifted * np.float32(255 / (high - low))).clip(0, 255)
        return np.where(_missing(values, no_data), 0, scaled).astype(np.uint8)

    def _band_by_band(self, values: np.ndarray, no_data: float | None, ends: np.ndarray, notes: Notes) -> np.ndarray:
        """One dark band is no fault: a cell may lack a stain."""
        found: list[Notes] = [{} for _ in ends]
        bands = [
            Rendering(ranges={kind_of(values): ends[band]})._as_bytes(values[..., [band]], no_data, found[band])
            for band in range(len(ends))
        ]
        if all(found):
            notes |= found[0]
        return np.dstack(bands)


def fit(rasters: Iterable[Raster], bands: Sequence[int] | None, value_range: ValueRange) -> Rendering:
    """The same range for all `rasters` of one type of value, so that a brighter image stays brighter."""
    require(not bands or (len(bands) <= 3 and min(bands) >= 1), "data.bands", bands, "one to three numbers, from 1")
    given = None if value_range is None or isinstance(value_range, str) else value_range
    allowed = "image, or the values of black and of white, as in [0, 4095]"
    in_order = given is not None and len(given) == 2 and -math.inf < given[0] < given[1] < math.inf
    require(in_order or value_range in (None, "image"), "data.value_range", value_range, allowed)
    samples: dict[str, list[list[np.ndarray]]] = {}
    most_bands = 0
    for raster in rasters:
        pixels = raster.pixels
        count = max(3, len(pixels.getbands())) if isinstance(pixels, Image.Image) else pixels.shape[2]
        most_bands = max(most_bands, count)
        if not isinstance(pixels, Image.Image) and kind_of(pixels) != "8-bit" and max(bands or [1]) <= count:
            values = Rendering(bands).select(raster, {})[0]
            known = [known_values(values[..., band], raster.no_data) for band in range(values.shape[2])]
            samples.setdefault(kind_of(values), []).append(known)
    if bands:
        most_bands = most_bands or 3
        require(max(bands) <= most_bands, "data.bands", bands, f"at most {most_bands}: the images have no more bands")
    if given:  # Beside deeper images, ordinary photos stay as they are.
        return Rendering(bands, dict.fromkeys(_WHITES if samples else ["8-bit", *_WHITES], given))
    if value_range == "image":
        return Rendering(bands, stretch=True)
    return Rendering(bands, {kind: _fitted_ends(images, kind) for kind, images in samples.items()})


def _fitted_ends(images: list[list[np.ndarray]], kind: str) -> Sequence[float]:
    """One range keeps the colours. Where it would hide a band in every image, as a weak stain, each gets its own."""
    samples = [np.concatenate(image) for image in images]
    low, high = usual_range(np.concatenate(samples), kind)
    # A few clouds, or a stray file of another depth, must not leave all the other images dark.
    dark = [place for place, sample in enumerate(samples) if sample.size and _is_dark(sample, low, high)]
    if len(dark) >= _MOST * len(images):
        images = [images[place] for place in dark]
        low, high = usual_range(np.concatenate([samples[place] for place in dark]), kind)
    if len(set(map(len, images))) == 1:
        bands = [np.concatenate(parts) for parts in zip(*images, strict=True)]
        extents = [_extent(band) for band in bands if band.size]
        if any(least < most < low + (high - low) / 8 for least, most in extents):
            return [end for band in bands for end in usual_range(band, kind)]
    return low, high


def kind_of(values: np.ndarray) -> str:
    """The key of `Rendering.ranges` that applies."""
    return "8-bit" if values.dtype == np.uint8 else "float" if values.dtype.kind == "f" else "integer"


def known_values(values: np.ndarray, no_data: float | None) -> np.ndarray:
    """An even sample of the values (H, W, ...) that are not missing, flattened."""
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _SAMPLE))
    sample = values[::step, ::step].ravel()
    return sample[~_missing(sample, no_data)].astype(np.float64)


def usual_range(sample: np.ndarray, kind: str, stretch: bool = False) -> tuple[float, float]:
    """Black and white: 0 and the top of the least usual depth that holds the values, if they fill enough of that.

    Otherwise, as with temperatures and heights, they are the values' 0.1 and 99.9 percentiles.
    """
    if not sample.size:
        return 0, _WHITES[kind][-1]
    inner = sample[~np.isin(sample, (0, 65535, sample.min(), sample.max()))]
    low, high = _extent(sample)
    # One value far from all the others, such as 0 or -999, stands for no data or for a saturated pixel.
    if inner.size and 0 < np.ptp(_extent(inner)) < (high - low) / 8:
        low, high = _extent(inner)
    # Floats overshoot a little after resampling or atmospheric correction.
    slack = 0.1 if kind == "float" else 0
    white = next((top for top in _WHITES[kind] if -slack * top <= low and high <= (1 + slack) * top), None)
    if low == high:
        return (0, white) if white else (low - 1, low + 1)
    return (0, white) if white and not stretch and high - low >= _LEAST_SPAN * white else (low, high)


def _extent(sample: np.ndarray) -> tuple[float, float]:
    """The least and greatest value, without a few dead or hot pixels unless those are all there is."""
    low, high = np.quantile(sample, [0.001, 0.999], method="nearest")
    return (float(low), float(high)) if low < high else (float(sample.min()), float(sample.max()))


def _missing(values: np.ndarray, no_data: float | None) -> np.ndarray:
    missing = np.zeros(values.shape, bool) if no_data is None else values == no_data
    if values.dtype.kind == "f":
        missing |= ~(np.abs(values) < min(1e30, float(np.finfo(values.dtype).max)))
    if values.dtype.kind != "u" or values.itemsize > 2:
        for sentinel in _SENTINELS:
            missing |= values == np.float64(sentinel)
    return missing


def _is_dark(sample: np.ndarray, low: float, high: float) -> bool:
    return _extent(sample)[1] - low <= (high - low) / 4


def _squeezed(sample: np.ndarray, low: float, high: float) -> list[float] | None:
    """The range of most values, if a few bright ones leave it little room, as in radar. An even background is none."""
    sample = sample[(low < sample) & (sample < high)]
    least, most = np.quantile(sample, [0.05, 0.95]) if sample.size else (0, 0)
    return [float(f"{end:.5g}") for end in (least, most)] if 0 < most - least < (high - low) / 8 else None


def _out_of_range(sample: np.ndarray, low: float, high: float) -> str | None:
    least, most = ((end - low) / (high - low) for end in _extent(sample))
    if _is_dark(sample, low, high):
        return "black" if most < 0.125 else "dark"
    if (sample > high).mean() > 0.5:
        return "white"
    if (sample[sample != 0] < low).mean() > 0.5:
        return "black"
    return "flat" if 0 < most - least < 0.125 else None


def _is_mask(band: np.ndarray) -> bool:
    """Whether a band that a file calls transparency is that. Many programs call any fourth band so, infrared too."""
    top = 1 if band.dtype.kind == "f" else np.iinfo(band.dtype).max
    return bool(0 < band.min() == band.max() or ((band == top).any() and ((band == 0) | (band == top)).mean() >= 0.5))


def _as_picture(values: np.ndarray, alpha: np.ndarray | None) -> Image.Image:
    if values.shape[2] == 2:
        values = np.dstack([values, np.zeros_like(values[..., 0])])
    image = Image.fromarray(np.ascontiguousarray(values[..., 0] if values.shape[2] == 1 else values))
    if alpha is not None:
        if alpha.dtype != np.uint8:
            alpha = np.rint(np.nan_to_num(alpha / np.nanmax(alpha)).clip(0) * 255).astype(np.uint8)
        image.putalpha(Image.fromarray(np.ascontiguousarray(alpha)))
    return image


def _blank(image: Image.Image) -> str | None:
    """Few images need more than a glance at some of their pixels."""
    for view in (image.resize((8, 8), Image.Resampling.NEAREST), image):
        ends: Any = view.getextrema()
        least, most = min(low for low, _ in ends), max(high for _, high in ends)
        if most >= 32 and most - least >= 32:
            return None
    return f"is {'black' if most < 32 else 'flat'}: it is shown with values from {least} to {most}, of 255"
