"""The one exception that stands for a mistake the user can put right, and how a message names a setting."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

NO_VALUE: Any = object()
Spelling = Callable[[str, Any], str]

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


def setting(name: str, value: Any = NO_VALUE) -> str:
    """A setting such as `model.lr`, and perhaps a value for it, as the user would write them.

    That is an argument in Python and a flag on the command line, so call this when the message is made, and not when
    a module is imported.
    """
    return _spellings[-1](name, value)


def typing_flags() -> bool:
    """Whether the user is at the command line, for a remedy that is another one in Python."""
    return len(_spellings) > 1


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """Have messages name settings in another way."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()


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
    if value is NO_VALUE:
        return argument + "".join(f"[{key!r}]" for key in keys) if keys else f"`{argument}`"
    for key in reversed(keys):
        value = {key: value}
    return f"{argument}={value!r}"


_spellings: list[Spelling] = [_as_argument]
