"""`fgdg fit`, `validate`, `test` and `check`, whose flags are the settings of a run."""

import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fgdg.cli.ranks import once
from fgdg.cli.words import ANSWERS, Flags, asks_for_help, split
from fgdg.errors import FgdgError, require
from fgdg.extensions import class_name

if TYPE_CHECKING:  # Importing it takes seconds, which the help does not wait for.
    from fgdg.training.settings import Settings

log = logging.getLogger(__name__)

_FIT = """\
usage: fgdg fit PATH [flags]             a folder of images, or a table that lists them
       fgdg fit --config NAME [flags]    a packaged recipe such as cub.yaml, or your own

Train a model, and test it on domains (sites, cameras, styles) that it has not seen.

  --data.root DIR                 where a config's images are
  --data.targets '[a, b]'         domains to keep unseen; --data.sources names the others
  --data.image_size N             side of the square that the model sees
  --data.batch_size N             images a step on each device
  --detections FILE               MegaDetector's results: train on each animal's box
  --data.bursts off               take each file for a picture of its own; or the longest pause in seconds
  --model NAME                    the method, such as ERM, HSSH, FACTDML or mine.MyMethod
  --model.backbone NAME           such as resnet18.a1_in1k, or any other timm name
  --model.lr RATE                 the backbone's learning rate
  --trainer.max_epochs N          the length of the run
  --trainer.devices N             how many GPUs to use
  --trainer.default_root_dir DIR  where the run's folder goes
  --model.look 1                  have the quick recipe read the whole image, and never only its centre
  --time_limit 10m                choose the strongest quick recipe that fits this time
  --seed_everything N             the seed, 0 by default
  --ckpt_path last                go on with the run that stopped
  --init_from FILE                start a new run from a checkpoint's weights

Configs and flags apply from left to right, and --print_config shows the outcome.
--model.help HSSH, --data.help Folder and --help_all list the other flags."""

_SCORE = """\
usage: fgdg {command} {path}--ckpt_path FILE [flags]

{summary}

  --ckpt_path FILE                the best.ckpt of a run
  --data.root DIR                 where the images are, if they have moved
  --data.targets '[a, b]'         other domains to score
  --data.batch_size N             images a step on each device
  --trainer.default_root_dir DIR  where the results go; by default runs/{command}
  --import MODULE                 your own code that the checkpoint needs

--data.help Folder and --help_all list the other flags."""

_CHECK = """\
usage: fgdg check PATH [flags]             a folder of images, or a table that lists them
       fgdg check --config NAME [flags]    as for `fgdg fit`

Count and decode the images, list their faults and draw a contact sheet. Exit 1 if they cannot be trained on.

  --data.root DIR          where a config's images are
  --data.targets '[a, b]'  domains to keep unseen
  --data.layout LEVELS     what the levels of the tree are, as in domain/split/class
  --labels                 also list labels that are probably wrong, and near-duplicates; embeds each image once
  --model.backbone NAME    the backbone for --labels, by default the quick recipe's; --model.pretrained takes a file
  --seed_everything N      the seed of the validation split
  --output DIR             the folder for check.txt and the contact sheets; by default runs/check

Other flags of `fgdg fit` for the model and the trainer are ignored. --data.help Folder lists those for the data."""

_HELP = {
    "check": _CHECK,
    "fit": _FIT,
    "validate": _SCORE.format(command="validate", path="", summary="Score a checkpoint on its validation images."),
    "test": _SCORE.format(
        command="test",
        path="[PATH] ",
        summary="Score a checkpoint on its run's targets, or on every image of PATH: a folder of class\n"
        "folders, or a table that lists labelled images.",
    ),
}
_SWITCHES = ("print_config", "help_all", "labels")
_NOT_OF_DATA = ("output", "labels", "model", "trainer", "figures", "init_from", "time_limit")
_OF_DATA = ("detections", "min_detection", "bursts")
"""Settings of the data that are spelt as in `predict` too."""


def run(command: str, args: Sequence[str]) -> None:
    """Do what the command says, and print its scores or its report."""
    if asks_for_help(args):
        print(_HELP[command])
        sys.exit(0)
    if command == "check":
        _check(args)
        return
    settings = read(command, args)
    if _is_one_pass(settings):
        once(partial(_finish, settings), [command, *args])
    else:
        _finish(settings)


def read(command: str, args: Sequence[str]) -> "Settings":
    """The settings that the words after `command` add up to."""
    return _settings(command, *split(args, _SWITCHES))


def _is_one_pass(settings: "Settings") -> bool:
    """Whether it fits or tests the quick recipe's kind of model, and so has no Trainer to bring the ranks together."""
    from fgdg.methods import LinearProbe

    if settings.command == "fit":
        return issubclass(settings.class_of("model"), LinearProbe)
    stored = settings.checkpoint and settings.checkpoint.method["name"]
    return settings.command == "test" and stored == class_name(LinearProbe)


def _finish(settings: "Settings") -> None:
    from fgdg.cli.scores import print_table
    from fgdg.ops import ranks
    from fgdg.training import fitting, memory, scoring

    if settings.command == "fit":
        memory.keep_freed_memory()
    finished = fitting.fit(settings) if settings.command == "fit" else scoring.score(settings)
    if ranks.rank() == 0:
        print_table(finished.results)
        log.info("results are in %s", finished.folder)


def _check(args: Sequence[str]) -> None:
    """Print the report, and raise the error that `fit` would."""
    paths, flags = split(args, _SWITCHES)
    own = {"output": "runs/check", "labels": "false"} | dict(flags)
    require(own["labels"].lower() in ANSWERS, "labels", own["labels"], "true or false")
    typed = {name: own.get(f"model.{name}") for name in ("backbone", "pretrained")}
    model = {name: ANSWERS.get(text.lower(), text) for name, text in typed.items() if text}
    settings = _settings("check", paths, [flag for flag in flags if flag[0].partition(".")[0] not in _NOT_OF_DATA])
    from fgdg.training.check import check_data
    from fgdg.training.job import build_data

    found = check_data(build_data(settings), Path(own["output"]).expanduser(), ANSWERS[own["labels"].lower()], model)
    print(found)
    if found.refusal:
        raise found.refusal


def _settings(command: str, paths: list[str], flags: Flags) -> "Settings":
    if len(paths) > 1 or (paths and command == "validate"):
        raise FgdgError(f"{command} does not take {paths[-1]}", "a flag takes one value; quote a list, as in '[a, b]'")
    from fgdg.formats.yaml_text import read_value, write_yaml
    from fgdg.training import memory, process
    from fgdg.training.recipes import Config

    flags = [(f"data.{name}" if name in _OF_DATA else name, text) for name, text in flags]
    layers = [
        Config(text) if name == "config" else {name: read_value(name, text)}
        for name, text in flags
        if name != "print_config"
    ]
    with memory.importing():
        from fgdg.training.settings import read_settings

    process.quieten()
    for name, text in flags:
        if name == "help_all" or name.endswith(".help"):
            _print_options(command, layers, name, text)
            sys.exit(0)
    to_show = "print_config" in dict(flags)
    settings = read_settings(command, layers, paths[0] if paths else None, to_show=to_show)
    if to_show:
        print(write_yaml(settings.values), end="")
        sys.exit(0)
    return settings


def _print_options(command: str, layers: list[dict[str, Any]], flag: str, chosen: str) -> None:
    """List the settings of every run, or those of the method, data module, logger or callback that was `chosen`."""
    from fgdg.training import settings
    from fgdg.training.parser import Parser
    from fgdg.training.recipes import merge

    settings.import_named(merge(layers))
    section = flag.removesuffix(".help")
    if section in settings.BASES:
        parser = Parser(prog=f"fgdg {command}", add_help=False)
        settings.add_class(parser, section, settings.find_class(section, chosen))
        parser.print_help()
    else:
        words = ["--help"] if flag == "help_all" else [f"--{flag}", chosen]
        settings.SettingsCLI(command, settings.BASES, {}).parser.parse_args(words)
