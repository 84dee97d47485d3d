"""Checkpoints are shared, so they do not name the user's folders.

A folder is written as `private-folder-` and a digest of its path. What that stands for is noted in the run's folder,
and in `$XDG_STATE_HOME/fgdg` for a checkpoint that is copied out of there.
"""

import hashlib
import json
import logging
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from torch import Tensor

from fgdg.errors import FgdgError
from fgdg.formats.files import replacing

log = logging.getLogger(__name__)

_ALIAS = re.compile(r"private-folder-[0-9a-f]{16}")
_ABSOLUTE = re.compile(r"/|~[/\\]|\\\\|[a-zA-Z]:[/\\]")
_NO_PATHS = ("state_dict", "optimizer_states", "task", "reference", "blueprint", "backbone")
_NOTES = ".folders"
_HOME_DEPTH = 3
"""The parts of `/home/ann`. Images are grouped by so many, so that a group's shared folder is at least a home."""


def hide_folders(content: dict[str, Any], file: Path) -> dict[str, Any]:
    """A checkpoint's content as it is to be written to `file`."""
    folders: dict[str, str] = {}

    def hidden(path: str, folder: str) -> str:
        if not folder or _ALIAS.match(path):
            return path
        folders.setdefault(folder, _alias(folder))
        return folders[folder] + path[len(folder) :]

    def of_setting(key: object, text: str) -> str:
        folder = text[: max(text.rfind("/"), text.rfind("\\"), 0)]
        if not (key == "root" or _ABSOLUTE.match(text) or (folder and os.path.exists(text))):  # noqa: PTH110
            return text
        is_file = key != "root" and Path(text).suffix and not os.path.isdir(text)  # noqa: PTH112
        return hidden(text, folder if is_file else text)

    def of_images(paths: list[str]) -> list[str]:
        shared = _shared_folders([path for path in paths if _ABSOLUTE.match(path)])
        return [hidden(path, shared.get(path, "")) for path in paths]

    content = _rewritten(content, of_setting, of_images)
    for notes in _places_of_notes(file):
        _note(folders, notes)
    return content


def restore_folders(content: dict[str, Any], file: Path) -> dict[str, Any]:
    """The content of `file` with its folders, as far as this user has notes of them."""
    known: dict[str, str] = {}

    def restored(text: str) -> str:
        found = _ALIAS.match(text)
        if found is None:
            return text
        if found[0] not in known:
            known[found[0]] = _looked_up(found[0], file)
        return known[found[0]] + text[found.end() :]

    return _rewritten(content, lambda _, text: restored(text), lambda paths: list(map(restored, paths)))


def _rewritten(
    value: Any,
    of_setting: Callable[[object, str], str],
    of_images: Callable[[list[str]], list[str]],
    key: object = None,
) -> Any:
    """A copy in which the settings, the split's images and the data's packed rows have been through those functions."""
    if key in _NO_PATHS:
        return value
    if isinstance(value, str):
        return of_setting(key, value)
    if type(value) is dict:
        # Lightning's ModelCheckpoint has paths as keys.
        names = {name: of_setting(None, name) if key == "best_k_models" else name for name in value}
        return {names[name]: _rewritten(item, of_setting, of_images, name) for name, item in value.items()}
    if key == "val" and isinstance(value, list):
        return of_images(value)
    if key == "rows" and isinstance(value, Tensor) and value.dtype == torch.uint8:
        return _with_paths(value, of_images)
    return value


def _with_paths(packed: Tensor, of_images: Callable[[list[str]], list[str]]) -> Tensor:
    rows = json.loads(zlib.decompress(packed.cpu().numpy().tobytes()))
    paths = of_images(rows["path"])
    if paths == rows["path"]:
        return packed
    text = json.dumps(rows | {"path": paths})
    return torch.frombuffer(bytearray(zlib.compress(text.encode(), 3)), dtype=torch.uint8)


def _shared_folders(paths: list[str]) -> dict[str, str]:
    """For each path, the deepest folder that it shares with all others of its home or drive."""
    groups = defaultdict(list)
    for path in paths:
        groups[PurePosixPath(path).parent.parts[:_HOME_DEPTH]].append(path)
    shared: dict[str, str] = {}
    for group in groups.values():
        start = os.path.commonprefix(group)  # noqa: RUF071 - It is cut at a slash.
        shared |= dict.fromkeys(group, start.rpartition("/")[0])
    return shared


def _alias(folder: str) -> str:
    return f"private-folder-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"


def _places_of_notes(file: Path) -> list[Path]:
    own = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "fgdg" / "folders"
    of_a_run = file.name in ("best.ckpt", "last.ckpt") and file.with_name("config.yaml").is_file()
    return [own, file.parent / _NOTES] if of_a_run else [own]


def _note(folders: dict[str, str], notes: Path) -> None:
    try:
        for folder, alias in folders.items():
            if not (notes / alias).is_file():
                notes.mkdir(parents=True, exist_ok=True)
                with replacing(notes / alias) as partial:
                    partial.write_bytes(os.fsencode(folder))
    except (OSError, FgdgError):
        log.warning("cannot note in %s where the data is, so a copy of the checkpoint will have to be told", notes)


def _looked_up(alias: str, file: Path) -> str:
    for notes in _places_of_notes(file):
        with suppress(OSError, ValueError):
            folder = os.fsdecode((notes / alias).read_bytes())
            if _alias(folder) == alias:
                return folder
    return alias
