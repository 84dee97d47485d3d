"""The one exception that stands for a mistake the user can put right, and how a message names a setting."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_NO_VALUE: Any = object()
_typing_flags = False

_OWN_ARGUMENTS = {
    "model": "method",
    "model.backbone": "backbone",
    "data.sources": "sources",
    "data.targets": "targets",
    "seed_everything": "seed",
    "trainer.default_root_dir": "output",
}
"""The settings that `fgdg.fit` takes directly, and not inside a dict."""


class FgdgError(Exception):
    """A cause on the first line, then remedies. The command line prints it without a traceback."""

    def __init__(self, cause: str, *remedies: str) -> None:
        super().__init__("\n  ".join([cause, *remedies]))


def setting(name: str, value: Any = _NO_VALUE) -> str:
    """A setting such as `model.lr`, and perhaps a value for it, as the user would write them.

    That is an argument in Python and a flag on the command line, so call this when the message is made, and not when
    a module is imported.
    """
    return _as_flag(name, value) if typing_flags() else _as_argument(name, value)


def command(name: str, *arguments: Any, **settings: Any) -> str:
    """How to call one of fgdg's functions, as a command or in Python. A setting that is None is left out."""
    if typing_flags():
        return shell_command(name, *arguments, **settings)
    named = [_as_argument(key, _with_text_paths(value)) for key, value in settings.items() if value is not None]
    return f"fgdg.{name}({', '.join([*(repr(_with_text_paths(each)) for each in arguments), *named])})"


def shell_command(name: str, *arguments: Any, **settings: Any) -> str:
    """The same, ready to be pasted into a shell wherever the user is."""
    words = [str(word) for each in arguments for word in (each if isinstance(each, list) else [each])]
    words = [f"./{word}" if word.startswith("-") else word for word in words]
    flags = [_as_flag(key, value) for key, value in settings.items() if value is not None]
    return " ".join(["fgdg", name, *map(quoted, words), *flags])


def typing_flags() -> bool:
    """Whether the user is at the command line, for a remedy that is another one in Python."""
    return _typing_flags


@contextmanager
def at_command_line() -> Iterator[None]:
    """Have messages name settings as flags."""
    global _typing_flags
    _typing_flags = True
    try:
        yield
    finally:
        _typing_flags = False


def as_text(value: Any) -> str:
    """A setting's value as it would be typed."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def quoted(word: object) -> str:
    """One word of a command that a message proposes, for this system's shell."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w+:./\\-]+", text):
        return text
    # Both cmd and PowerShell take double quotes. Inside them, the backslashes before a quote are doubled.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda end: 2 * end[1] + (end[2] and '\\"'), text) + '"'


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def require(holds: bool, name: str, value: object, allowed: str) -> None:
    """Refuse a setting, such as `model.lr`, that is out of range."""
    if not holds:
        raise FgdgError(f"{setting(name)} cannot be {value}", f"it must be {allowed}")


def _as_argument(name: str, value: Any) -> str:
    argument, *keys = _OWN_ARGUMENTS.get(name, name).split(".")
    if value is _NO_VALUE:
        return argument + "".join(f"[{key!r}]" for key in keys) if keys else f"`{argument}`"
    for key in reversed(keys):
        value = {key: value}
    return f"{argument}={value!r}"


def _as_flag(name: str, value: Any) -> str:
    return f"--{name}" if value is _NO_VALUE else f"--{name} {quoted(as_text(_with_text_paths(value)))}"


def _with_text_paths(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_with_text_paths(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
