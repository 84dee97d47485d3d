"""A figure with its numbers, and the look that all figures share."""

import io
import json
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor

from fgdg.formats.destinations import new_output, write_output
from fgdg.formats.files import FORMATS

# Okabe and Ito's colours, which stay apart under every common form of colour blindness.
BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, SKY, PURPLE, "#000000")
MARKERS = "os^DvPX*<>ph"

_DPI = 130
_QUICKLY: dict[str, Any] = {"pil_kwargs": {"compress_level": 1}}
"""Photographs hardly shrink at higher levels, which take three times as long."""
_WIDE_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei", "Droid Sans Fallback")


class NothingToDraw(ValueError):
    """The figure has no subject, as when there is no mistake to show."""


@contextmanager
def figure_style() -> Iterator[None]:
    """The settings under which a figure is built and rendered. Names are never read as TeX."""
    settings = {
        "text.parse_math": False,
        "text.usetex": False,
        "font.family": _fonts(),
        "font.size": 9,
        "axes.titlesize": 9.5,
        "figure.titlesize": 11,
        "legend.fontsize": 8,
        "legend.frameon": False,
        "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    }
    with matplotlib.rc_context(settings):  # type: ignore[arg-type]
        yield


@cache
def _fonts() -> list[str]:
    installed = font_manager.get_font_names()
    return ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed)]


@dataclass
class Drawing:
    """A drawn figure. A notebook shows it as a picture.

    Args:
        name: The stem of its files.
        figure: Matplotlib's.
        numbers: What it shows, as plain values. Under `models` there is an entry for each study.
    """

    name: str
    figure: Figure
    numbers: dict[str, Any]

    def save(self, folder: str | Path) -> Path:
        """Write PNG, PDF and JSON files into the folder, and give the path of the first."""
        stem = Path(folder, self.name)
        stem.parent.mkdir(parents=True, exist_ok=True)
        for kind in ("png", "pdf"):
            with new_output(stem.with_suffix(f".{kind}")) as partial:
                partial.write_bytes(self._rendered(kind))
        numbers = {"format": FORMATS["figure"], "figure": self.name, **self.numbers}
        write_output(stem.with_suffix(".json"), json.dumps(numbers, indent=1) + "\n")
        return stem.with_suffix(".png")

    def _repr_png_(self) -> bytes:
        return self._rendered("png")

    def _rendered(self, kind: str) -> bytes:
        with figure_style(), io.BytesIO() as stream:
            self.figure.savefig(stream, format=kind, dpi=_DPI, **_QUICKLY if kind == "png" else {})
            self.figure.set_layout_engine(None)  # The layout is solved now, and that is half the time.
            return stream.getvalue()


def rounded(values: Any) -> Any:
    """A tensor or array as nested lists, to four decimals."""
    return (values.numpy() if isinstance(values, Tensor) else values).astype(float).round(4).tolist()


def shortened(name: str, width: int = 32) -> str:
    """A name on one line. A long one loses its middle, since names tend to differ at their ends."""
    name = " ".join(name.splitlines())
    return name if len(name) <= width else f"{name[: width // 2]}…{name[-((width - 1) // 2) :]}"


def wrapped(name: str, width: int = 24) -> str:
    """A name on at most two lines, for the caption of a tile."""
    lines = textwrap.wrap(name, width)
    if len(lines) > 2:
        name = shortened(name, 2 * width)
        lines = [name[:width], name[width:]]
    return "\n".join(lines)


def legend_entry(label: str, colour: str, marker: str = "o", filled: bool = True) -> Line2D:
    """An entry of a legend."""
    face = colour if filled else "none"
    return Line2D([], [], color=colour, marker=marker, markerfacecolor=face, linestyle="", label=label)


class Tile(NamedTuple):
    """One picture of a grid."""

    image: Tensor
    """(3, H, W) in [0, 1]."""
    caption: str = ""
    colour: str = "black"


def image_grid(title: str, rows: Sequence[tuple[str, Sequence[Tile | None]]], headings: Sequence[str] = ()) -> Figure:
    """A grid of pictures, with a label left of each row. One axes holds them all, which is several times faster."""
    side, gap, left, line = 1.3, 0.1, 0.45, 0.125  # Inches.
    width = max(4.6, left + max(len(tiles) for _, tiles in rows) * (side + gap))
    title = "\n".join(textwrap.fill(part, int(width * 12)) for part in title.splitlines())
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.text(width / 2, 0.12, title, ha="center", va="top", size=10)
    top = 0.3 + 0.17 * len(title.splitlines()) + (0.2 if headings else 0)
    for column, heading in enumerate(headings):
        axes.text(left + column * (side + gap) + side / 2, top - 0.05, heading, ha="center", va="bottom", size=8.5)
    for label, tiles in rows:
        axes.text(left - 0.07, top + side / 2, label, ha="right", va="center", ma="center", rotation=90, size=7.5)
        for column, tile in enumerate(tiles):
            if tile is not None:
                x, pixels = left + column * (side + gap), tile.image.clamp(0, 1).mul(255).round().byte()
                extent = x, x + side, top + side, top
                axes.imshow(pixels.permute(1, 2, 0).numpy(), extent=extent, interpolation="none")
                axes.text(x + side / 2, top + side + 0.04, tile.caption, ha="center", va="top", size=7, c=tile.colour)
        top += side + gap + line * max((len(tile.caption.splitlines()) for tile in tiles if tile), default=0)
    axes.set(xlim=(0, width), ylim=(top, 0), aspect="auto")
    axes.set_axis_off()
    figure.set_size_inches(width, top)
    return figure
