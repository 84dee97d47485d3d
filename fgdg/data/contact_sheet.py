"""Pages of small images, as the model is shown them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fgdg.data.index import Index
from fgdg.images.inputs import ImageInput
from fgdg.images.views import Views

_SIDE, _STEP, _GAP, _HEAD, _NAMES = 96, 98, 14, 30, 230
_ROWS, _ACROSS = 25, 12
MOST_CLASSES, MOST_DOMAINS = 10 * _ROWS, _ACROSS

_TILE, _LINE, _TILES_ACROSS, _CASES_DOWN, _CASE_PAGES = 150, 17, 9, 8, 10

Tile = tuple[ImageInput, Sequence[str]]
"""An image, and the lines below it."""


def contact_sheets(
    index: Index, labels: list[str], titles: dict[str, str], views: Views, unreadable: Collection[str]
) -> Iterator[Image.Image]:
    """A row for each label and a block for each domain that has a title, with a few images in each cell."""
    font = _font(14)
    views = replace(views, size=_SIDE, cache=None)
    labels, domains = labels[:MOST_CLASSES], list(titles)[:MOST_DOMAINS]
    each = _ACROSS // len(domains)
    block = each * _STEP + _GAP
    table = index.table[~index.table["path"].isin(unreadable)]
    cells = table.groupby(["label", "domain"]).indices
    for start in range(0, len(labels), _ROWS):
        part = labels[start : start + _ROWS]
        sheet = Image.new("RGB", (_NAMES + len(domains) * block, _HEAD + len(part) * (_STEP + 4)), "white")
        draw = ImageDraw.Draw(sheet)
        for column, domain in enumerate(domains):
            draw.text((_NAMES + column * block, 8), _fitted(titles[domain], font, block - _GAP), "black", font)
        for row, label in enumerate(part):
            top = _HEAD + row * (_STEP + 4)
            draw.text((8, top + _SIDE // 2), _fitted(label, font, _NAMES - 16), "black", font, anchor="lm")
            for column, domain in enumerate(domains):
                left, found = _NAMES + column * block, table.iloc[cells.get((label, domain), [])]
                if not len(found):
                    draw.text((left, top + _SIDE // 2), "no images", "firebrick", font, anchor="lm")
                # Spread over the folder, because neighbouring files often show one scene.
                for place, number in enumerate(np.linspace(0, len(found) - 1, min(each, len(found)), dtype=int)):
                    sheet.paste(_picture(views, index.inputs(found.iloc[[number]])[0]), (left + place * _STEP, top))
        yield sheet


def case_sheets(title: str, cases: Sequence[Sequence[Tile]], views: Views) -> Iterator[Image.Image]:
    """Up to ten pages of cases. A case is a few images side by side, the first of which is the one in question."""
    if not cases:
        return
    font, views = _font(12), replace(views, size=_TILE, cache=None)
    across = _TILES_ACROSS // len(cases[0])
    width, height = len(cases[0]) * (_TILE + 4) + 2 * _GAP, _TILE + len(cases[0][0][1]) * _LINE + _GAP
    each = across * _CASES_DOWN
    for start in range(0, min(len(cases), each * _CASE_PAGES), each):
        part = cases[start : start + each]
        sheet = Image.new("RGB", (across * width, _HEAD + _GAP + -(-len(part) // across) * height), "white")
        draw = ImageDraw.Draw(sheet)
        draw.text((_GAP, 12), f"{title} ({start + 1} to {start + len(part)} of {len(cases):,})", "black", _font(16))
        for number, case in enumerate(part):
            top = _HEAD + _GAP + number // across * height
            for place, (image, lines) in enumerate(case):
                left = _GAP + number % across * width + place * (_TILE + 4)
                sheet.paste(_picture(views, image), (left, top))
                for row, line in enumerate(lines):
                    colour = "black" if place else "firebrick"
                    draw.text((left, top + _TILE + 2 + row * _LINE), _fitted(line, font, _TILE), colour, font)
        yield sheet


def _picture(views: Views, image: ImageInput) -> Image.Image:
    return Image.fromarray(views.evaluation(image).permute(1, 2, 0).numpy())


def _font(size: int) -> ImageFont.FreeTypeFont:
    import matplotlib

    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)


def _fitted(text: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    """One line, cut in the middle if it is too long: look-alike classes often differ only at the end."""
    text = shown = " ".join(text.split())
    for kept in range(min(40, len(text) // 2), 0, -1):
        if font.getlength(shown) <= width:
            break
        shown = f"{text[:kept]}…{text[-kept:]}"
    return shown
