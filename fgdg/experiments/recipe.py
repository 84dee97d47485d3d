"""The recommended recipe's add-ons were chosen for DINOv2, and hold other backbones back, so they go when it goes."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from fgdg.parsing import CONFIGS

_RECIPES = {(CONFIGS / name).resolve() for name in ("folder.yaml", "manifest.yaml")}
_PLAIN = {"head_lr_scale": 10, "head_first": 0.0, "warmup": 0.0, "average_from": None}


def suited_to_backbone(args: Sequence[str], backbone_of: Callable[[list[str]], str]) -> list[str]:
    """`args`, with plain fine-tuning right after the recipe if they replace DINOv2. Later flags still overrule it."""
    ends = [
        place + 1
        for place, word in enumerate(args)
        if place and args[place - 1] in ("-c", "--config") and Path(word).resolve() in _RECIPES
    ]
    # Parsing --print_config would print and exit, before the change is made.
    if not ends or "dinov2" in backbone_of([word for word in args if not word.startswith("--print_config")]):
        return list(args)
    return [*args[: ends[-1]], "--config", json.dumps({"model": {"init_args": _PLAIN}}), *args[ends[-1] :]]
