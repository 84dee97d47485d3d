"""A sweep's values as text. `fgdg fit` reads each by its setting's type, so the sweep must not guess one."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from fgdg.errors import FgdgError, as_text
from fgdg.extensions import class_name


class Quoted(str):
    """Text that is put in quotes inside a list: the domain "007" is not the number 7."""


def typed(value: Any, nested: bool = False) -> str:
    """Nested text as it would be typed after a flag."""
    if isinstance(value, list):
        return f"[{', '.join(typed(item, True) for item in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{typed(key, True)}: {typed(item, True)}' for key, item in value.items())}}}"
    if value is None:
        return "null"
    quoted = nested and (isinstance(value, Quoted) or not re.fullmatch(r"[\w.+-]+", str(value)))
    return json.dumps(value, ensure_ascii=False) if quoted else str(value)


def from_python(value: Any) -> Any:
    """Python's values as the nested text that a file with the same content gives."""
    if isinstance(value, str | os.PathLike):
        return Quoted(os.fspath(value))
    if isinstance(value, Mapping):
        return {str(key): from_python(item) for key, item in value.items()}
    if isinstance(value, type) and value.__module__ != "__main__":
        return class_name(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return from_python(value.tolist())
    if isinstance(value, list | tuple | range):
        return [from_python(item) for item in value]
    if isinstance(value, int | float):
        return as_text(value)
    if value is None:
        return None
    raise FgdgError(
        f"a sweep cannot pass {getattr(value, '__name__', type(value).__name__)} to its runs, which are processes",
        "define the class in a file such as mine.py, and give it by its name, as in 'mine.Smoothed'",
    )


def names(domains: Iterable[str]) -> str:
    """A list of domains as it would be typed."""
    return typed([Quoted(name) for name in domains])
