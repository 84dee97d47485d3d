"""Choosing the strongest `LinearProbe` that this machine can fit in a given time."""

import logging
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from fgdg.backbones import create_backbone
from fgdg.backbones.precision import Precision, in_precision, usable_precision
from fgdg.data import DomainData
from fgdg.errors import FgdgError, require, setting
from fgdg.model.passes import evaluating, images_at_once, read_batches
from fgdg.training.settings import Settings

log = logging.getLogger(__name__)

SMALL, BASE = "facebook/dinov2-small", "facebook/dinov2-base"
STRONG = f"{BASE}+ViT-B-16-SigLIP2.webli"
_COSTS = {BASE: 3.6, STRONG: 6.6}
"""The time that each takes, as a multiple of SMALL's."""
_STARTING = 15
"""The seconds that importing, saving and drawing take on a slow processor."""
_SHARE = 0.85
"""Of the limit, what is planned for. A machine's speed drifts."""
_LEAST_SHARE = 0.1
"""Of the limit, what the images get even if starting takes all of it. A weaker model would save next to nothing."""
_SECONDS = {"h": 3600, "m": 60, "s": 1}


class Choice(NamedTuple):
    """The settings that trade time for accuracy."""

    backbone: Any
    size: int
    views: int


QUICK = Choice(SMALL, 224, 0)
LADDER = (
    Choice(STRONG, 224, 1),
    Choice(STRONG, 224, 0),
    Choice(BASE, 224, 0),
    Choice(BASE, 154, 0),
    QUICK,
    Choice(SMALL, 154, 0),
    Choice(SMALL, 112, 0),
    Choice(SMALL, 84, 0),
)
"""The costliest first, which is taken to be the strongest."""


def seconds_in(limit: str | float) -> float:
    """Read `90s`, `10m`, `1h30m`, `10 minutes` or a number of seconds."""
    text = str(limit).strip().lower()
    part = r"(\d*\.?\d+) *(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) *"
    text += "s" if text[-1:].isdigit() and text.replace(".", "").isdigit() else ""
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text) else []
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in parts)
    require(seconds > 0, "time_limit", limit, "a time such as 90s, 10m or 1h30m")
    return seconds


def fit_into(limit: float, settings: Settings, data: DomainData, device: torch.device) -> DomainData:
    """Put into the settings the best choice that takes at most `limit` seconds, and give the data at its size.

    What the user chose stays.
    """
    started, arguments = time.monotonic(), settings.arguments_of("model")
    given = Choice(arguments["backbone"], data.views.size, arguments["views"])
    kept = {
        field: value
        for field, name, value, default in zip(
            Choice._fields, ("model.backbone", "data.image_size", "model.views"), given, QUICK, strict=True
        )
        if name in settings.typed or value != default
    }
    if settings.values["init_from"] or isinstance(arguments["pretrained"], str):  # Those weights fit one backbone.
        kept["backbone"] = given.backbone
    if settings.values["init_from"]:
        kept["size"] = given.size
    table = data.index.table
    sources, images = (int(table["domain"].isin(names).sum()) for names in (data.roles[0], data.domain_names))
    precision = usable_precision(arguments["precision"], device)
    decoding, passing = _measure(given.backbone, data, device, precision)
    spent = time.monotonic() - started + _STARTING

    def needed(choice: Choice) -> float:
        """An image is decoded once to check it, and once to embed it."""
        larger = _COSTS[choice.backbone] if choice.backbone != given.backbone else 1
        each = 2 * decoding + passing * larger * (choice.size / given.size) ** 2
        return spent + each * (images + choice.views * sources)

    options = [*dict.fromkeys(choice._replace(**kept) for choice in LADDER)]
    planned = max(_SHARE * limit, spent + _LEAST_SHARE * limit)
    fitting = (choice for choice in options if needed(choice) <= planned)
    choice = next((each for each in fitting if each.backbone == given.backbone or _at_hand(each)), options[-1])
    log.info(
        "chose %s at %d pixels with %d augmented view%s, in %s: about %s for %d images",
        getattr(choice.backbone, "_get_name", lambda: choice.backbone)(),
        *(choice.size, choice.views, "s" * (choice.views != 1), precision, _in_words(needed(choice)), images),
    )
    if needed(choice) > limit:
        log.warning("the run will take longer than %s allows", setting("time_limit"))
    chosen = {"views": choice.views} | ({} if "backbone" in kept else {"backbone": choice.backbone})
    settings.values["model"]["init_args"] |= chosen
    settings.values["time_limit"] = None  # The run's config holds the choice, and so gives the same run anywhere.
    resized = data.replaced(image_size=choice.size)
    resized.index = data.index
    return resized


def _measure(name: Any, data: DomainData, device: torch.device, precision: Precision) -> tuple[float, float]:
    """The seconds that an image takes to decode, and to go through the backbone."""
    count = images_at_once(device, data.views.size, data.batch_size)
    table = data.index.table
    inputs = data.inputs(table[table["domain"].isin(data.roles[0])].sample(count, replace=True, random_state=0))
    decoding = _seconds(lambda: list(read_batches(data.views, inputs, count))) / count
    with torch.random.fork_rng(devices=[]):
        backbone = create_backbone(name, False, data.views.size).to(device)
        images = torch.rand(count, 3, data.views.size, data.views.size, device=device)
    with evaluating(backbone), in_precision(backbone, precision):
        backbone(images)  # The first pass compiles kernels and takes memory.
        return decoding, _seconds(lambda: backbone(images).cpu()) / count


def _seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _at_hand(choice: Choice) -> bool:
    """Whether its weights are on disk or can be downloaded."""
    with suppress(FgdgError), torch.random.fork_rng(devices=[]):
        return bool(create_backbone(choice.backbone, True, choice.size))
    return False


def _in_words(seconds: float) -> str:
    return f"{seconds:.0f} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"
