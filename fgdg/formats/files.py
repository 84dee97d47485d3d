"""Stored files: their format versions, plain values to put in them, and writing that cannot leave half a file."""

import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fgdg.errors import FgdgError

FORMATS = {
    "assessment": 1,
    "checkpoint": 2,
    "config": 1,
    "features": 1,
    "figure": 1,
    "history": 1,
    "ledger": 1,
    "onnx": 1,
    "plan": 1,
    "predictions": 1,
    "reference": 1,
    "results": 1,
    "split": 1,
    "sweep": 1,
}
"""The version that this release writes. It reads that and every earlier one."""


def check_format(kind: str, found: int, source: object) -> None:
    """Refuse a file from a later release."""
    if found > FORMATS[kind]:
        raise FgdgError(f"{source} has {kind} format {found}; this fgdg reads up to {FORMATS[kind]}", "upgrade fgdg")


def plain(value: Any) -> Any:
    """`value` as dicts, lists and scalars, which YAML, JSON and `torch.load(weights_only=True)` all accept."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if type(value).__module__.partition(".")[0] in ("numpy", "pandas") and hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def is_plain(value: Any) -> bool:
    """Whether `plain` leaves no object in `value`."""
    try:
        json.dumps(plain(value))
    except TypeError:
        return False
    return True


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to. It replaces `path` in one step if the `with` block succeeds."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise FgdgError(
            f"could not write {path}: {error.strerror or error}",
            "make room on that disk, or write to another folder; any earlier copy of the file is unchanged",
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write indented JSON, whole or not at all."""
    write_text(path, json.dumps(content, indent=1) + "\n")
