"""A function of `cli/commands.py` as a command.

Its flags are its own keyword arguments. If it takes `**options`, they are also those of the library's function of the
same name, so that each argument is typed and described in one place.
"""

import argparse
import ast
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from importlib.resources import files
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import docstring_parser

from fgdg import api
from fgdg.cli.words import asks_for_help, split
from fgdg.errors import FgdgError, setting
from fgdg.extensions import import_named
from fgdg.formats.yaml_text import read_names, read_value
from fgdg.training import memory
from fgdg.training.parser import Parser

_OF_PYTHON = ("overrides", "launch")
"""The arguments of `fgdg.sweep` that its command sets from other flags."""
_OF_ONE_PASS = ("predict", "assess", "adapt", "calibrate")


def call(command: Callable[..., None], args: Sequence[str]) -> None:
    """Run `command` with the words that follow its name."""
    name = command.__name__
    own = list(inspect.signature(command).parameters.values())
    inherits = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own)
    if asks_for_help(args):
        _print_help(command, inherits)
        sys.exit(0)
    with memory.importing("torch"):
        inherited = inspect.signature(api.function(name)).parameters.values() if inherits else ()
    types = {each.name: each.annotation for each in (*inherited, *own) if each.kind is each.KEYWORD_ONLY}
    alone, flags = split(args, [flag for flag, kind in types.items() if kind is bool])
    _check_count(name, own, alone)

    prog = f"fgdg {name}"
    values: dict[str, Any] = {}
    for flag, text in flags:
        group, _, key = flag.partition(".")
        if "overrides" in types and (flag in ("data", "import") or key):
            values.setdefault("overrides", {})[flag] = read_names(text) if flag == "import" else text
        elif flag == "import" and _takes_checkpoint(command):
            for module in read_names(text) or ():
                import_named(module)
        elif key and any(get_origin(kind) is dict for kind in _members(types.get(group))):
            values.setdefault(group, {})[key] = read_value(flag, text)
        elif flag in types and flag not in _OF_PYTHON:
            values[flag] = _value(prog, flag, text, types[flag])
        else:
            Parser(prog=prog).refuse_option(flag)
    if name in _OF_ONE_PASS:
        memory.keep_freed_memory()
    command(*alone, **values)


def _check_count(name: str, parameters: list[inspect.Parameter], words: list[str]) -> None:
    """A `*paths` parameter takes one word or more."""
    wanted = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.VAR_POSITIONAL)]
    if len(words) < len(wanted):
        missing = wanted[len(words)].name.upper()
        raise FgdgError(f"{name} needs {missing}", f"`fgdg {name} {setting('help')}` says what that is")
    if len(words) > len(wanted) and not any(each.kind is each.VAR_POSITIONAL for each in wanted):
        raise FgdgError(f"{name} does not take {words[-1]}", "a flag takes one value; quote a list, as in '[a, b]'")


def _members(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _value(prog: str, flag: str, text: str, kind: Any) -> Any:
    """A flag's value. Names and paths stay as they were typed, alone or in a list."""
    kinds = _members(kind)
    value: Any = text
    if {list, Sequence} & set(map(get_origin, kinds)):
        # `Path.exists` raises on a list that is too long for a file's name.
        is_list = text.startswith("[") and not os.path.exists(text)  # noqa: PTH110
        value = read_names(text) if is_list or str not in kinds else text
    if kind is Any or (str in kinds and bool not in kinds):
        return None if text == "null" and NoneType in kinds else value
    parser = Parser(prog=prog)
    parser.add_argument(f"--{flag}", type=kind)
    return parser.check({flag: value})[flag]


def _takes_checkpoint(command: Callable[..., None]) -> bool:
    return any(name.startswith("ckpt") for name in inspect.signature(command).parameters)


def _print_help(command: Callable[..., None], inherits: bool) -> None:
    name = command.__name__
    docstring = docstring_parser.parse(command.__doc__ or "")
    epilog = "A list is written as '[a, b]'. A flag that is true or false is true if it stands alone."
    parser = argparse.ArgumentParser(f"fgdg {name}", description=docstring.description, epilog=epilog)
    meanings = {entry.arg_name: entry.description for entry in docstring.params}
    for each in inspect.signature(command).parameters.values():
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.VAR_POSITIONAL):
            nargs = "+" if each.kind is each.VAR_POSITIONAL else None
            parser.add_argument(each.name.upper(), nargs=nargs, help=meanings[each.name])
    flags = _described_flags(api.MODULES[name], name) if inherits else {}
    flags |= _described_flags(command.__module__, name)
    if _takes_checkpoint(command):
        flags["import"] = "Your own code that the checkpoint needs."
    for flag, meaning in flags.items():
        parser.add_argument(f"--{flag}", metavar="VALUE", help=meaning.replace("%", "%%"))
    parser.print_help()


def _described_flags(module: str, name: str) -> dict[str, str]:
    """The meaning and default of a function's keyword arguments. Its file is read, since importing it takes seconds."""
    source = files("fgdg").joinpath(module.removeprefix("fgdg.").replace(".", "/") + ".py").read_text(encoding="utf-8")
    (function,) = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef) and node.name == name)
    docstring = docstring_parser.parse(ast.get_docstring(function) or "")
    meanings = {entry.arg_name: entry.description or "" for entry in docstring.params}
    described = {}
    for argument, default in zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True):
        shown = f" (default: {default.value!s})" if isinstance(default, ast.Constant) and default.value else ""
        if argument.arg not in _OF_PYTHON:
            described[argument.arg] = meanings.get(argument.arg, "") + shown
    return described
