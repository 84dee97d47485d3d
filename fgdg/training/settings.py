"""The settings of `fit`, `validate` or `test`: a checkpoint's, then configs and flags from left to right.

The command line and `fgdg.fit` both come through here, so the same settings give the same run.
"""

import json
import logging
import os
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from fgdg import extensions
from fgdg.backbones.create import is_class_path
from fgdg.callbacks import Figures
from fgdg.data import DomainData, Folder
from fgdg.data.sources import describe_source
from fgdg.errors import FgdgError, listing, require, setting
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import FORMATS, is_plain, plain
from fgdg.formats.hub_files import is_on_hub
from fgdg.formats.run_folders import newest, to_resume
from fgdg.formats.settings import flatten
from fgdg.methods import Method
from fgdg.seeds import run_seed
from fgdg.training.defaults import argument_names
from fgdg.training.parser import Parser, reasons
from fgdg.training.recipes import Config, Layers, as_list, merge, suited_to_backbone, with_data, with_recipe
from fgdg.training.resuming import stored_config

log = logging.getLogger(__name__)

BASES: dict[str, Any] = {"model": Method, "data": DomainData}
OF_ONE_TREE = ("root", "sources", "targets", "layout", "split_names", "detections")
"""The data settings that do not carry over from a run to other images."""


@dataclass
class Settings:
    """All that was asked of one command, with its types checked.

    Args:
        command: fit, validate, test or check.
        values: Plain values, as in `config.yaml`.
        trainer: The Trainer's arguments, with its callbacks and loggers built.
        classes: The method under `model`, and the data module under `data`.
        checkpoint: The one to resume or to score.
        objects: Values from Python that no config can hold, by short name, such as a module for `model.backbone`.
        typed: The short names of the flags, or of the arguments of `fgdg.fit`, and `source` if images were given.
    """

    command: str
    values: dict[str, Any]
    trainer: dict[str, Any]
    classes: dict[str, type]
    checkpoint: Checkpoint | None
    objects: dict[str, Any]
    typed: set[str]

    @property
    def seed(self) -> int:
        """Every random choice is derived from it."""
        return self.values["seed_everything"]

    def class_of(self, section: str) -> Any:
        """The method for `model`, or the data module for `data`."""
        return self.classes[section]

    def arguments_of(self, section: str) -> dict[str, Any]:
        """The constructor's arguments for `model` or `data`."""
        return self.values[section]["init_args"] | _section(self.objects, section)


def read_settings(command: str, layers: Layers, source: Any = None, *, to_show: bool = False) -> Settings:
    """Add up a command's settings. Only the modules that they name are imported.

    Args:
        command: fit, validate, test or check.
        layers: Configs, and dicts of what the user typed.
        source: The user's images, in any form that `fgdg.fit` takes.
        to_show: The settings will not be run, so they need not be complete, and no callback or logger is built.
    """
    typed = set(flatten(merge([layer for layer in layers if not isinstance(layer, Config)]), keep_empty=True))
    objects: dict[str, Any] = {}
    if source is not None:
        typed.add("source")
        layers, objects = _with_source(command, layers, source)
    layers = suited_to_backbone(layers)
    given = merge(layers)
    import_named(given)
    path = _find_checkpoint(command, given)
    checkpoint = Checkpoint.read(path) if path else None
    if checkpoint:
        layers = [stored_config(checkpoint, command == "fit", own_data="data" in given or "data" in objects), *layers]

    merged = merge(layers, _settings_of)
    classes = {section: find_class(section, merged.pop(section)) for section in BASES if section in merged}
    for section in ["model", "data"] if command == "fit" else ["data"]:
        if section not in classes and section not in objects and not to_show:
            raise FgdgError(
                f"no {section} was chosen",
                f"give a folder of images, a config, as in {setting('config', 'demo.yaml')}, "
                f"or a checkpoint in {setting('ckpt_path')}",
            )
    if not isinstance(plain(merged.get("model.plugin")), dict | None):
        remedy = f"turn it on with {setting('config', 'dml/plugin.yaml')}"
        raise FgdgError(f"{setting('model.plugin')} is a group of settings", remedy)
    objects |= {name: value for name, value in merged.items() if not is_plain(value)}
    cli = SettingsCLI(command, BASES | classes, merged, objects)
    values = cli.values | dict.fromkeys(BASES)
    for section, cls in classes.items():
        values[section] = {"class_path": extensions.class_name(cls), "init_args": cli.values.get(section, {})}
    trainer = {} if to_show or command == "check" else cli.trainer_arguments() | _section(objects, "trainer")
    return Settings(command, values, trainer, classes, checkpoint, objects, typed)


class _Parser(Parser, LightningArgumentParser):
    pass


class SettingsCLI(LightningCLI):
    """LightningCLI as far as checking goes. It seeds nothing, and builds only what the Trainer is given.

    Args:
        command: What messages and the help call it.
        classes: Those whose arguments are the settings under `model` and `data`.
        merged: The settings, by short name.
        objects: Those that are not plain values. Only their names are checked.
    """

    parser: _Parser

    def __init__(
        self, command: str, classes: Mapping[str, type], merged: Mapping[str, Any], objects: Collection[str] = ()
    ) -> None:
        self.classes = classes
        self.objects = objects
        super().__init__(
            args={name: plain(value) for name, value in merged.items() if name not in objects},
            run=False,
            seed_everything_default=0,
            parser_class=_Parser,
            parser_kwargs={"prog": f"fgdg {command}", "description": None},
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """The model and the data are built later, since the one needs the other's classes."""
        parser.add_lightning_class_args(self.trainer_class, "trainer")
        quiet = {"num_sanity_val_steps": 0, "enable_model_summary": False, "log_every_n_steps": 10}
        parser.set_defaults({f"trainer.{name}": value for name, value in quiet.items()})
        for section, cls in self.classes.items():
            add_class(parser, section, cls, skip=_section(dict.fromkeys(self.objects), section))
        add_class(parser, "figures", Figures)
        for name, kind, meaning in (
            ("ckpt_path", str | None, "A checkpoint to resume or to score: a file, or the newest `last` or `best`."),
            ("init_from", str | None, "Start a new run from this checkpoint's weights."),
            ("time_limit", str | float | None, "Fit the strongest quick recipe that takes this long, as 10m."),
            ("import", list[str] | str | None, "Modules or .py files to import first."),
            ("config_format", int | None, "The format version of a saved config."),
        ):
            parser.add_argument(f"--{name}", type=kind, help=meaning)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Check the settings, and keep them as plain `values`."""
        self.config = self.parser.check(args)
        classes: dict[str, Any] = {**self.classes, "trainer": self.trainer_class, "figures": Figures}
        for name in self.objects:
            section, _, argument = name.partition(".")
            if name != "data" and (section not in classes or argument not in argument_names(classes[section])):
                self.parser.refuse_option(name)
        self.values = json.loads(parser.dump(self.config, format="json", skip_unset=False, skip_validation=True))
        self.values["config_format"] = FORMATS["config"]
        del self.values["ckpt_path"]  # As null, it would overrule a flag that stands before the config.
        seed = self.values["seed_everything"]
        require(seed is not False and 0 <= seed < 2**32, "seed_everything", seed, "a whole number from 0 to 4294967295")
        if seed is True:  # Lightning hands its seed to the other ranks through the environment.
            self.values["seed_everything"] = run_seed(None, otherwise=secrets.randbits(32))
        self.config.seed_everything = False

    def instantiate_classes(self) -> None:
        """Leave that to the run."""

    def trainer_arguments(self) -> dict[str, Any]:
        """With the callbacks and loggers built."""
        try:
            return dict(vars(self.parser.instantiate(Namespace(trainer=self.config.trainer)).trainer))
        except (ModuleNotFoundError, ValueError) as error:
            raise FgdgError(f"a logger or callback cannot be used: {' '.join(reasons(str(error)))}") from error


def add_class(parser: Parser | LightningArgumentParser, section: str, cls: type, skip: Collection[str] = ()) -> None:
    """Make a class's arguments the settings of a section, apart from those that the run itself gives."""
    parser.add_class_arguments(cls, section, skip={"task", "seed", *skip}, instantiate=False, fail_untyped=False)


def find_class(section: str, chosen: Any) -> type:
    """The method or data module that a name or a class path stands for. A bare name is looked up in the registry."""
    base, found = BASES[section], chosen
    choices = f"set {setting(section)} to one of: {listing(sorted(base.registry), 60)}"
    if isinstance(chosen, str):
        _import_module_of(chosen)
        found = extensions.imported(chosen) or base.registry.find(chosen)
        if found is None:
            own = f"for a class of your own in mine.py, write {setting(section, 'mine.' + chosen.rpartition('.')[2])}"
            raise FgdgError(f"unknown {section} {chosen}", choices, own)
    if not isinstance(found, type):
        remedy = f"give the name of a subclass of {base.__name__}, or the class itself"
        raise FgdgError(f"{setting(section)} cannot be an instance of {type(found).__name__}", remedy)
    require(issubclass(found, base), section, found.__name__, f"a subclass of {base.__name__}")
    if base.registry.find(extensions.class_name(found)) is None:
        raise FgdgError(f"{found.__name__} is only a base class", choices)
    return found


def import_named(given: Mapping[str, Any]) -> None:
    """Import the installed extensions, and the modules that the user named. A checkpoint's settings never come here."""
    for base in BASES.values():
        extensions.installed(base.registry.group)
    for module in as_list(given.get("import")):
        extensions.import_named(str(module))
    backbone = given.get("model.backbone")
    if isinstance(backbone, str) and is_class_path(backbone):
        _import_module_of(backbone)
    for path in [given.get("model"), given.get("data"), *as_list(given.get("data.transform"))]:
        if isinstance(path, str):
            _import_module_of(path)


def _import_module_of(path: str) -> None:
    module = path.rpartition(".")[0]
    if module and all(map(str.isidentifier, path.split("."))) and not extensions.imported(path):
        extensions.import_named(module)


def _settings_of(section: str, chosen: Any) -> set[str]:
    parser = Parser()
    add_class(parser, section, find_class(section, chosen))
    return {f"{section}.{name}" for name in vars(parser.get_defaults().get(section, Namespace()))}


def _with_source(command: str, layers: Layers, source: Any) -> tuple[Layers, dict[str, Any]]:
    """`layers`, made to read `source`, and what they cannot hold of it."""
    if isinstance(source, DomainData):
        return with_recipe(layers, type(source).__name__), {"data": source}
    cls, arguments = describe_source(source)
    given = {f"data.{name}": value for name, value in arguments.items()}
    data = {name: value for name, value in given.items() if isinstance(value, str | os.PathLike)}
    objects = {name: value for name, value in given.items() if name not in data}
    names_benchmark = merge(layers).get("data", "Folder") not in ("Folder", "Manifest")
    if not (names_benchmark and cls is Folder):  # A benchmark's config reads its folder in its own way.
        data["data"] = extensions.class_name(cls)
    if command == "test":
        return with_data(layers, {f"data.{name}": None for name in OF_ONE_TREE} | data), objects
    return with_data(with_recipe(layers, cls.__name__), data), objects


def _find_checkpoint(command: str, given: Mapping[str, Any]) -> Path | None:
    name = given.get("ckpt_path")
    root = Path(str(given.get("trainer.default_root_dir") or "runs")).expanduser()
    if name is None and command in ("validate", "test"):
        raise FgdgError(f"{command} needs a trained model", f"set {setting('ckpt_path')} to the best.ckpt of a run")
    if command == "fit" and is_on_hub(str(name)):
        raise FgdgError(
            "a run goes on in its own folder, and not from the hub",
            f"start a new run from those weights with {setting('init_from', name)}",
        )
    if name not in ("last", "best"):
        return None if name is None else Path(str(name)).expanduser()
    if (command, name) == ("fit", "last"):
        path = to_resume(root)
        if path is None:
            log.info("the newest run under %s, if any, has no last.ckpt, so this is a new run", root)
        return path
    path = newest(root, f"{name}.ckpt")
    if path is None:
        raise FgdgError(
            f"no {name}.ckpt under {root}",
            f"give {setting('ckpt_path')} a file, or set {setting('trainer.default_root_dir')}",
        )
    return path


def _section(objects: Mapping[str, Any], section: str) -> dict[str, Any]:
    return {name.partition(".")[2]: value for name, value in objects.items() if name.startswith(f"{section}.")}
