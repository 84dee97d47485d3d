"""A site's images as the page names and shows them. It can ask for no file but these."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fgdg.errors import FgdgError
from fgdg.images.inputs import Region
from fgdg.images.rendering import Rendering
from fgdg.images.walking import is_video
from fgdg.site.examples import EXAMPLES, site_examples, source_examples
from fgdg.site.labels import NO_CLASS
from fgdg.site.site import Site
from fgdg.site.thumbnails import thumbnail

_SIDES = {"small": 288, "medium": 900, "whole": 2400}
_FRAMES = 9
"""Of a burst, around the one in hand."""


class Cards:
    """An observation goes by its key, which holds from one start to the next, as its row may not."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._keys = site.observations["key"].tolist()
        self._rows = {key: row for row, key in reversed(list(enumerate(self._keys)))}
        self._bursts = site.observations["burst"].to_numpy(float, na_value=np.nan)
        self._rendering = Rendering.stored(site.model.task.rendering)
        self._sources: dict[str, Any] = {}
        self._sources_of: dict[str, list[str]] = {}
        for name, images in source_examples(site.given.model.checkpoint_file).items():
            own = {f"source-{len(self._sources) + place}": image for place, image in enumerate(images)}
            self._sources |= own
            self._sources_of[name] = list(own)

    def row_of(self, key: Any) -> int:
        """The observation that the page means."""
        if not isinstance(key, str) or key not in self._rows:
            raise FgdgError("that image is not one of this site's", "load the page again")
        return self._rows[key]

    def describe(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """Each one's `id`, file `name`, `camera` and `time`, and the `frames` of its burst. No guess is among them."""
        table = self._site.observations.iloc[list(rows)]
        return [
            {
                "id": key,
                "name": Path(path).name,
                "camera": None if pd.isna(camera) else camera,
                "time": None if pd.isna(time) else str(time),
                "frames": self._frames(row),
            }
            for row, key, path, camera, time in table[["key", "path", "camera", "time"]].itertuples()
        ]

    def classes(self, besides: Sequence[int] = ()) -> list[dict[str, Any]]:
        """Each label's `name`, and the ids of its `examples`: the site's own first, but not those of `besides`."""
        here = site_examples(self._site, besides)
        names = [NO_CLASS, *(name for name in self._site.classes if name != NO_CLASS)]
        classes = []
        for name in names:
            examples = [self._keys[row] for row in here.get(name, [])] + self._sources_of.get(name, [])
            classes.append({"name": name, "examples": examples[:EXAMPLES]})
        return classes

    def picture(self, key: str, size: str) -> bytes:
        """A JPEG file of an observation or an example: `small`, `medium`, or the `whole` frame."""
        if size not in _SIDES:
            raise FgdgError("there is no such size of picture", "load the page again")
        image = self._sources[key] if key in self._sources else self._input(self.row_of(key))
        return thumbnail(image, _SIDES[size], self._rendering, whole_frame=size == "whole")

    def _input(self, row: int) -> Any:
        image = self._site.observations["input"].iloc[row]
        if image is not None:
            return image
        path = Path(self._site.observations["path"].iloc[row])  # A detector has found no animal in it.
        return Region(path, None, 0) if is_video(path) else path

    def _frames(self, row: int) -> list[str]:
        rows = np.flatnonzero(self._bursts == self._bursts[row])
        keys = list(dict.fromkeys(self._keys[other] for other in rows)) or [self._keys[row]]
        start = max(0, min(keys.index(self._keys[row]) - _FRAMES // 2, len(keys) - _FRAMES))
        return keys[start : start + _FRAMES]
