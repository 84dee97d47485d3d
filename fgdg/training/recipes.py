"""Configs by name, the recipe that a user's own images get, and how a list of settings adds up.

A layer is a dict of settings: a config, one flag, or the arguments of `fgdg.fit`. Its names may be nested or dotted.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fgdg.errors import FgdgError, listing
from fgdg.formats.earlier_runs import upgrade_config
from fgdg.formats.files import check_format
from fgdg.formats.settings import short_name
from fgdg.formats.yaml_text import read_yaml

_PACKAGE = Path(__file__).parent.parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""A wheel holds the configs inside the package, and a checkout beside it."""

Layers = Sequence[Mapping[str, Any]]


class Config(dict[str, Any]):
    """The layer in a file, or in the packaged config of that name."""

    def __init__(self, name: str | Path) -> None:
        self.path = find_config(name)
        content = read_yaml(self.path, f"the config {self.path}")
        if not isinstance(content, dict):
            raise FgdgError(f"the config {self.path} holds no settings", "give it sections such as model: and trainer:")
        if isinstance(content.get("config_format"), int):
            check_format("config", content["config_format"], self.path)
        if content.get("config_format") == 1:
            upgrade_config(content)
        super().__init__(content)


def find_config(name: str | Path) -> Path:
    """The file of that name if there is one, otherwise the packaged config."""
    for path in (Path(name).expanduser(), CONFIGS / name, CONFIGS / f"{name}.yaml"):
        if path.exists() and not path.is_dir():
            return path
    folder = CONFIGS / Path(name).parent
    folder = folder if folder.is_dir() and folder.is_relative_to(CONFIGS) else CONFIGS
    known = sorted(f"{path.relative_to(CONFIGS)}{'/' if path.is_dir() else ''}" for path in folder.iterdir())
    raise FgdgError(f"no config called {name}", f"give the path of a YAML file, or one of: {listing(known, 30)}")


def merge(layers: Layers, arguments_of: Callable[[str, Any], Collection[str]] | None = None) -> dict[str, Any]:
    """What the layers add up to, from left to right, under names such as `model` for a class and `model.lr`.

    Args:
        layers: A name that ends in + adds to a list.
        arguments_of: The settings that a section has with some class. When a layer changes the class, those of the
            old one stay if the new one has them too. Without this function, all stay.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in sorted(_entries(layer), key=lambda entry: "." in entry[0]):
            if name in ("model", "data") and name in merged and arguments_of:
                lost = set(arguments_of(name, merged[name])).difference(arguments_of(name, value))
                merged = {other: kept for other, kept in merged.items() if other not in lost}
            if name.endswith("+"):
                merged[name[:-1]] = [*as_list(merged.get(name[:-1])), *as_list(value)]
            else:
                merged[name] = _laid_over(merged.get(name), value)
    return merged


def with_recipe(layers: Layers, data: str) -> Layers:
    """`layers`, for training on a user's own images, which the data module `data` reads.

    Unless they hold a whole recipe, the recommended one comes first. Unless they name a method, first weights, a
    part to tune or a checkpoint file, `quick.yaml` follows it.
    """
    given = merge(layers)
    if {"model", "data"} <= given.keys() or given.get("ckpt_path") not in (None, "last"):
        return layers
    recipe = Config(CONFIGS / ("folder.yaml" if data == "Folder" else "manifest.yaml"))
    if "model" in given or given.get("init_from") or given.get("model.tune", "all") != "all":
        return [recipe, *layers]
    return [recipe, Config(CONFIGS / "quick.yaml"), *layers]


def with_data(layers: Layers, data: Mapping[str, Any]) -> Layers:
    """`layers`, with the layer `data` over their configs' data, and under their flags."""
    ends = [end for end, layer in enumerate(layers, 1) if isinstance(layer, Config) and "data" in merge([layer])]
    end = max(ends, default=0)
    return [*layers[:end], data, *layers[end:]]


def suited_to_backbone(layers: Layers) -> Layers:
    """`layers`, with `plain.yaml` right after the recommended recipe if they replace DINOv2.

    The recipe's add-ons were chosen for DINOv2, and hold other backbones back. Later layers still overrule it.
    """
    recipes = CONFIGS / "folder.yaml", CONFIGS / "manifest.yaml"
    ends = [end for end, layer in enumerate(layers, 1) if isinstance(layer, Config) and layer.path in recipes]
    backbone = merge(layers).get("model.backbone")
    if not ends or (isinstance(backbone, str) and "dinov2" in backbone):
        return layers
    return [*layers[: ends[-1]], Config(CONFIGS / "plain.yaml"), *layers[ends[-1] :]]


def as_list(value: Any) -> list[Any]:
    """A setting that may be a list, one value or None."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def _entries(layer: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under a name of two parts at most: `model.dml.weight` is a mapping under `model.dml`."""
    for key, value in layer.items():
        name = short_name(f"{prefix}{key}")
        if name in ("model", "data", "trainer", "figures") and isinstance(value, Mapping | None):
            yield from _entries(value or {}, f"{name}.")
            continue
        parts = name.split(".")
        for part in reversed(parts[2:]):
            value = {part: value}
        yield ".".join(parts[:2]), value


def _laid_over(old: Any, new: Any) -> Any:
    """A mapping changes only what it names: in a group of settings, or among the arguments of the last class named."""
    if not isinstance(new, dict):
        return new
    if "class_path" in new:
        if not isinstance(old, dict) or old.get("class_path") != new["class_path"]:
            return new
    elif isinstance(old, list) and old:
        return [*old[:-1], _laid_over(old[-1], new)]
    if isinstance(old, str):
        old = {"class_path": old}
    if not isinstance(old, dict):
        return new
    if "class_path" in old and new.keys().isdisjoint({"class_path", "init_args", "dict_kwargs"}):
        new = {"init_args": new}
    return old | {key: _laid_over(old.get(key), value) for key, value in new.items()}
