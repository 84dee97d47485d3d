"""Stored files: their format versions, plain values to put in them, and writing that cannot leave half a file."""

import dataclasses
import glob
import json
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fgdg.errors import FgdgError

FORMATS = {
    "assessment": 1,
    "checkpoint": 2,
    "config": 2,
    "features": 2,
    "figure": 1,
    "history": 1,
    "ledger": 1,
    "onnx": 1,
    "plan": 1,
    "predictions": 1,
    "reference": 1,
    "results": 1,
    "sorted": 1,
    "site": 1,
    "split": 1,
    "sweep": 1,
}
"""The version that this release writes. It reads that and every earlier one."""

_HELD_ON_WINDOWS = (5, 32, 33)
"""The errors for a file that another program has open: access denied, and a violation of sharing or of a lock."""
_PAUSES = (0.05, 0.2, 0.75)
_ABANDONED_AFTER = 3600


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
def replacing(path: Path, before: Callable[[Path], None] | None = None) -> Iterator[Path]:
    """Give a path to write to. If the `with` block succeeds, it is shown to `before`, and replaces `path` at once."""
    start = f".{path.name[:50]}."
    partial = path.with_name(f"{start}{secrets.token_hex(3)}.partial")  # Another process may write the same file.
    try:
        _remove_abandoned(path.parent, start)
        yield partial
        with partial.open("rb+") as stream:
            os.fsync(stream.fileno())
        if before is not None:
            before(partial)
        move(partial, path)
    except OSError as error:
        remedy = "close the program that has it open" if _is_held(error) else "make room on that disk"
        raise FgdgError(
            f"could not write {path}: {error.strerror or error}",
            f"{remedy}, or write to another folder; any earlier copy of the file is unchanged",
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def move(file: Path, target: Path) -> None:
    """Rename in one step. On Windows, a virus scanner or a search index holds a new file for a moment."""
    for pause in _PAUSES:
        try:
            file.replace(target)
            return
        except OSError as error:
            if not _is_held(error):
                raise
            time.sleep(pause)
    file.replace(target)


def _is_held(error: OSError) -> bool:
    return getattr(error, "winerror", None) in _HELD_ON_WINDOWS


def _remove_abandoned(folder: Path, start: str) -> None:
    """Delete what a writer that was killed has left."""
    for partial in folder.glob(f"{glob.escape(start)}*partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER:
                partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write indented JSON, whole or not at all."""
    write_text(path, json.dumps(content, indent=1) + "\n")
