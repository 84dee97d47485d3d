"""The feature cache as one pass over images uses it. A key stands for a file's bytes, a view, a model and a look."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fgdg.formats.feature_cache import DIGEST_BYTES, FeatureCache
from fgdg.images.cache import FORMAT
from fgdg.images.inputs import ImageInput, Region
from fgdg.images.reading import warn_of
from fgdg.images.views import Views
from fgdg.progress import progress
from fgdg.seeds import derive
from fgdg.version import __version__

_KNOWN_CODE = {"fgdg", "torch", "torchvision", "timm", "open_clip"}
_AT_ONCE = 256


class StoredFeatures:
    """What the cache holds of some images. Those in memory are never stored.

    A value is the feature's bytes, and after them, for an image that came out black or flat, the warning as JSON.

    Args:
        images: They are named by their place here.
        views: What is done to an image.
        seed: That of a training view, or None for the evaluation view.
        key: Gives the `model_key`. That reads every weight, so it is asked only if some image is a file.
        store: Whether `write` does anything.
        looks: Those whose features lie side by side in a row. Each is stored apart.
        in_int16: Whether the pass stands in for one in float32. It then takes that one's features where it has none of
            its own, and never hands its own to it.
    """

    def __init__(
        self,
        images: Sequence[ImageInput],
        views: Views,
        seed: int | None,
        key: Callable[[], bytes | None],
        store: bool,
        looks: Sequence[float] = (1.0,),
        in_int16: bool = False,
    ) -> None:
        self.cache = FeatureCache()
        self.images = images
        self.seed = seed
        self.store = store
        self.looks = [f"look {float(look)} ".encode() for look in looks]
        self.mark = b"int16 " if in_int16 else b""
        self.model_key = key() if any(map(_file_of, images)) else None
        self.rendering = views.rendering
        self.contents: dict[int, bytes] = {}

    def read_into(self, features: Tensor) -> list[int]:
        """Fill in the rows of `features` (N, L · D) that are stored, and give the places of the others."""
        rows = features.unflatten(1, (len(self.looks), -1)).numpy()
        missing = []
        count = len(self.images)
        with progress("looking up features", count) as advance:
            for start in range(0, count, _AT_ONCE):
                places = range(start, min(count, start + _AT_ONCE))
                self._identify(places)
                keys = self._keys(places)
                found = self._find([key for own in keys.values() for key in own])
                for place in places:
                    values = [found.get(key, b"") for key in keys.get(place, [b""])]
                    if min(map(len, values)) >= rows[place, 0].nbytes:
                        self._unpack(values, place, rows[place])
                    else:
                        missing.append(place)
                advance(len(places))
        return missing

    def write(self, places: Sequence[int], features: Tensor) -> None:
        """Store those rows of `features` (N, L · D). A file that changed since it was looked up has no right key."""
        keys = self._keys([place for place in places if self.store and self._is_unchanged(place)]).items()
        values = {
            self.mark + key: feature.numpy().tobytes() + self._notes(place)
            for place, own in keys
            for key, feature in zip(own, features[place].chunk(len(own)), strict=True)
        }
        self.cache.put(values)

    def seeds_of(self, places: Sequence[int]) -> list[int] | None:
        """The seeds of the training views. Each follows its file, and so does not change when others are added."""
        if self.seed is None:
            return None
        return [derive(self.seed, self.contents[place].hex() if place in self.contents else place) for place in places]

    def _find(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        marked = self.cache.get([self.mark + key for key in keys])
        own = {key.removeprefix(self.mark): value for key, value in marked.items()}
        return own | self.cache.get([key for key in keys if self.mark and key not in own])

    def _unpack(self, values: Sequence[bytes], place: int, into: np.ndarray) -> None:
        into[:] = [np.frombuffer(value, np.float32, into.shape[1]) for value in values]
        notes = values[0][into[0].nbytes :]
        if notes:
            warn_of(_file_of(self.images[place]), json.loads(notes), self.rendering)

    def _is_unchanged(self, place: int) -> bool:
        file = _file_of(self.images[place])
        return file is not None and self.cache.still_has(file, self.contents.get(place, b"")[:DIGEST_BYTES])

    def _notes(self, place: int) -> bytes:
        notes = self.rendering.washed_out.get(_file_of(self.images[place]) or Path())
        return json.dumps(notes).encode() if notes else b""

    def _identify(self, places: Sequence[int]) -> None:
        if self.model_key or self.seed is not None:
            files = {place: file for place in places if (file := _file_of(self.images[place]))}
            for place, digest in zip(files, self.cache.digests(list(files.values())), strict=True):
                if digest:
                    image = self.images[place]
                    self.contents[place] = digest + (image.part.encode() if isinstance(image, Region) else b"")

    def _keys(self, places: Sequence[int]) -> dict[int, list[bytes]]:
        if self.model_key is None:
            return {}
        known = (place for place in places if place in self.contents)
        starts = [self.model_key + look for look in self.looks]
        return {place: [hashlib.sha256(start + self.contents[place]).digest() for start in starts] for place in known}


def _file_of(image: ImageInput) -> Path | None:
    return image.path if isinstance(image, Region) else Path(image) if isinstance(image, str | os.PathLike) else None


def model_key(code: type, layers: Mapping[str, nn.Module], views: Views, settings: tuple[object, ...]) -> bytes | None:
    """A digest of all that decides a feature, beside the image: a class, its layers, the views and other settings.

    There is none for a user's own class, layers or transform, whose code may change while the weights stay.
    """
    parts = nn.ModuleDict(layers)
    packages = {cls.__module__.partition(".")[0] for cls in (code, *map(type, parts.modules()))}
    if packages - _KNOWN_CODE or views.transform is not None:
        return None
    versions = __version__, FORMAT, version("pillow"), version("timm")
    digest = hashlib.sha256(repr((versions, code.__name__, parts, replace(views, cache=None), settings)).encode())
    for values in (*parts.parameters(), *parts.buffers()):
        digest.update(values.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.digest()
