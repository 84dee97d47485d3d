"""Observations as JPEG files, which any browser shows, whatever the format and the bit depth of their own files."""

import io
from dataclasses import replace
from typing import Any

from PIL import ImageDraw

from fgdg.images.inputs import Region, open_image
from fgdg.images.rendering import Rendering

_BOX_COLOUR = "#ffd23f"


def thumbnail(image: Any, side: int, rendering: Rendering, whole_frame: bool = False) -> bytes:
    """The image with no side above `side`. With `whole_frame`, a box is outlined in its frame and not cut out."""
    box = image.box if whole_frame and isinstance(image, Region) else None
    picture = open_image(replace(image, box=None) if box else image, side, rendering).copy()
    if box:
        ImageDraw.Draw(picture).rectangle(box, outline=_BOX_COLOUR, width=1 + max(picture.size) // 500)
    picture.thumbnail((side, side))
    picture.info.clear()  # A mailed page must not give a photograph's place away.
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=90)
    return stream.getvalue()
