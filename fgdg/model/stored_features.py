"""The feature cache as one pass over images uses it. A key stands for the file's bytes, the view and the model."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from fgdg import __version__
from fgdg.images.inputs import ImageInput, Region
from fgdg.images.cache import FORMAT
from fgdg.images.reading import warn_of
from fgdg.images.views import Views
from fgdg.formats.feature_cache import FeatureCache
from fgdg.seeds import derive

_KNOWN_CODE = {"fgdg", "torch", "torchvision", "timm", "open_clip"}
_AT_ONCE = 256


class StoredFeatures:
    """What the cache holds of some images. Those in memory are never stored.

    A value is the feature's bytes, and after them, for an image that came out black or flat, the warning as JSON.

    Args:
        model: Its head is no part of the key, unless that is not linear.
        images: They are named by their place here.
        views: What is done to an image.
        seed: That of a training view, or None for the evaluation view.
    """

    def __init__(self, model: Any, images: Sequence[ImageInput], views: Views, seed: int | None) -> None:
        self.cache, self.images, self.seed = FeatureCache(), images, seed
        if seed is None:  # Augmentations do not touch the evaluation view.
            views = Views(views.size, views.test_crop, rendering=views.rendering)
        self.model_key = _model_key(model, views, seed) if any(map(_file_of, images)) else None
        self.rendering = views.rendering
        self.contents: dict[int, bytes] = {}

    def read_into(self, features: Tensor) -> list[int]:
        """Fill in the rows of `features` (N, D) that are stored, and give the places of the others."""
        rows, missing, count = features.numpy(), [], len(self.images)
        with tqdm(desc="looking up features", total=count, unit="image", leave=False, delay=2, disable=None) as bar:
            for start in range(0, count, _AT_ONCE):
                places = range(start, min(count, start + _AT_ONCE))
                self._identify(places)
                keys = self._keys(places)
                found = self.cache.get(list(keys.values()))
                for place in places:
                    if (value := found.get(keys.get(place, b""))) and len(value) >= rows[place].nbytes:
                        rows[place] = np.frombuffer(value, np.float32, rows.shape[1])
                        if notes := value[rows[place].nbytes :]:
                            warn_of(_file_of(self.images[place]), json.loads(notes), self.rendering)
                    else:
                        missing.append(place)
                bar.update(len(places))
        return missing

    def write(self, places: Sequence[int], features: Tensor) -> None:
        """Store those rows of `features` (N, D)."""
        keys = self._keys(places).items()
        self.cache.put({key: features[place].numpy().tobytes() + self._notes(place) for place, key in keys})

    def seed_of(self, place: int) -> int:
        """The seed of an image's training view. It follows the file, and so does not change when others are added."""
        return derive(self.seed or 0, self.contents[place].hex() if place in self.contents else place)

    def _notes(self, place: int) -> bytes:
        notes = self.rendering.washed_out.get(_file_of(self.images[place]) or Path())
        return json.dumps(notes).encode() if notes else b""

    def _identify(self, places: Sequence[int]) -> None:
        if self.model_key or self.seed is not None:
            files = {place: file for place in places if (file := _file_of(self.images[place]))}
            for place, digest in zip(files, self.cache.digests(list(files.values())), strict=True):
                if digest:
                    image = self.images[place]
                    self.contents[place] = digest + (repr(image.box).encode() if isinstance(image, Region) else b"")

    def _keys(self, places: Sequence[int]) -> dict[int, bytes]:
        if self.model_key is None:
            return {}
        known = (place for place in places if place in self.contents)
        return {place: hashlib.sha256(self.model_key + self.contents[place]).digest() for place in known}


def depends_on_batch(model: Any) -> bool:
    """Whether an image's feature depends on other images, as with ARM."""
    return model.needs.batches == "one_domain"


def _file_of(image: ImageInput) -> Path | None:
    return image.path if isinstance(image, Region) else Path(image) if isinstance(image, str | os.PathLike) else None


def _model_key(model: Any, views: Views, seed: int | None) -> bytes | None:
    """A digest of all that decides a feature, beside the image.

    There is none for a user's own layers or transform, whose code may change while the weights stay.
    """
    own_code = {type(layer).__module__.partition(".")[0] for layer in model.modules()} - _KNOWN_CODE
    if own_code or views.transform is not None or depends_on_batch(model):
        return None
    linear = model.linear_head is not None
    parts = nn.ModuleDict({name: part for name, part in model.named_children() if name != "head" or not linear})
    code = __version__, FORMAT, version("pillow"), version("timm"), type(model).__name__, model.backbone.name
    digest = hashlib.sha256(repr((code, parts, replace(views, cache=None), seed, model.pass_precision)).encode())
    for values in (*parts.parameters(), *parts.buffers()):
        digest.update(values.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.digest()
