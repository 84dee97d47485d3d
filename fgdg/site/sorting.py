"""Copying or linking images into a folder for each answer.

The folder keeps a record of what was put where. Sorting again moves only those files, and only while each still has
the bytes of an image that is being sorted. So nothing that is moved or deleted is the last of its kind.
"""

import itertools
import json
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from filelock import FileLock

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.feature_cache import FeatureCache
from fgdg.formats.files import FORMATS, check_format, move, write_json
from fgdg.formats.names import folder_name, shortened

log = logging.getLogger(__name__)

_RECORD = ".sorted.json"
_BEST_FIRST = ("labelled", "sure", "likely", "group", "unsure", "unknown", "vehicle", "empty")
"""A video goes where its best frames go."""


class _Step(NamedTuple):
    """An image to put into a folder, by moving the `earlier` copy if there is one."""

    image: Path
    folder: Path
    digest: str
    earlier: Path | None = None


def check_sort_folder(name: str | Path, searched: Sequence[Path]) -> Path:
    """Refuse a folder whose content the next search would take for new images."""
    folder = Path(name).expanduser()
    if folder.is_file() or any(folder.resolve().is_relative_to(each.resolve()) for each in searched):
        raise FgdgError(f"{setting('sort')} cannot be {folder}", "it must be a folder outside those of the images")
    _read_record(folder)
    return folder


def sort_images(table: pd.DataFrame, classes: Sequence[str], folder: Path, link: bool) -> None:
    """Put each readable image into the folder of its class, or `_likely/CLASS`, `_group/GROUP` or `_STATUS`.

    The table is that of `predict`, with the columns `status`, `answer` and `frame`.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".sorted.lock"):
            _Sorting(folder, classes, link).run(_places(table, classes))
    except OSError as error:
        remedy = f"leave out {setting('link')} to make copies" if link else "make room, or sort into another folder"
        raise FgdgError(f"could not sort {error.filename or 'all'} into {folder}: {error.strerror}", remedy) from error


def _places(table: pd.DataFrame, classes: Sequence[str]) -> list[tuple[Path, Path]]:
    """Each image with its subfolder. One with boxes of several answers has several."""
    table = table[table["error"].isna()]
    rank = table["status"].astype(object).map({status: place for place, status in enumerate(_BEST_FIRST)})
    table = table[table["frame"].isna() | ~(rank > rank.groupby(table["path"]).transform("min"))]
    names = table["answer"].astype(object).fillna(table["label"])
    rows = zip(table["path"], table["status"], names, strict=True)
    return list(dict.fromkeys((Path(path), _subfolder(status, name, classes)) for path, status, name in rows))


def _subfolder(status: str, name: str, classes: Sequence[str]) -> Path:
    if status == "labelled" and name == "unknown" and name not in classes:
        return Path("_unknown")
    if status in ("sure", "labelled"):
        return Path(folder_name(name))
    return Path(f"_{status}", folder_name(name) if status in ("likely", "group") else "")


class _Sorting:
    """One sorting into a folder that may hold earlier ones, and the user's own files."""

    def __init__(self, folder: Path, classes: Sequence[str], link: bool) -> None:
        self.folder = folder
        self.link = link
        self.class_folders = set(map(folder_name, classes))
        self.record = _read_record(folder)
        """The digest of each file that was put there."""
        self.originals: set[str] = set()

    def run(self, places: list[tuple[Path, Path]]) -> None:
        images = [image for image, _ in places]
        self.originals = {*map(_real_name, images), *map(os.path.realpath, images)}
        wanted = defaultdict(list)
        for (image, subfolder), digest in zip(places, FeatureCache().digests(images), strict=True):
            if digest is None:
                raise FgdgError(f"cannot read {image} to sort it", "leave the images as they are while they are sorted")
            wanted[digest.hex()].append(_Step(image, self.folder / subfolder, digest.hex()))
        present = self._present({image.stat().st_size for image in images})

        steps: list[_Step] = []
        spare: list[Path] = []
        chosen: list[Path] = []
        for content, own_steps in wanted.items():
            left, ours, theirs = self._unmatched(own_steps, present.get(content, []))
            chosen += theirs[: len(left)]
            for step in left[len(theirs) :]:
                copies = [file for file in ours if not file.is_symlink()]
                steps.append(step._replace(earlier=ours.pop(ours.index(copies[0])) if copies else None))
            spare += ours
        self._carry_out(steps, spare)
        if chosen:
            log.warning(
                "%d images stay where you put them, though their answers differ: %s", len(chosen), listing(chosen, 3)
            )

    def _present(self, sizes: Collection[int]) -> dict[str, list[Path]]:
        """The sorted files that may be one of the images, by their digests."""
        files = [*self.folder.glob("[!.]*/[!.]*"), *self.folder.glob("_*/*/[!.]*")]
        files = sorted(file for file in files if file.is_symlink() or file.stat().st_size in sizes)
        sorted_before = set(self.record.values())
        present = defaultdict(list)
        for file, found in zip(files, FeatureCache().digests(files), strict=True):
            digest = found.hex() if found else self.record.get(file, "")  # A link may lead nowhere.
            top = file.relative_to(self.folder).parts[0]
            if digest in sorted_before or top in self.class_folders or top.startswith("_"):
                present[digest].append(file)
        return present

    def _unmatched(self, steps: list[_Step], files: list[Path]) -> tuple[list[_Step], list[Path], list[Path]]:
        """Of one content: the steps still to take, and the files in other folders that we and the user put there."""
        left = list(steps)
        ours = []
        theirs = []
        for file in files:
            is_original = _real_name(file) in self.originals
            is_ours = file in self.record and (file.is_symlink() or self.record[file] == steps[0].digest)
            is_ours &= not is_original
            if is_ours and file.is_symlink() and not (self.link and file.exists()):
                ours.append(file)
            elif any(step.folder == file.parent for step in steps):
                done = next((step for step in left if step.folder == file.parent), None)
                left = [step for step in left if step is not done]
            elif is_ours:
                ours.append(file)
            elif not is_original:
                theirs.append(file)
        return left, ours, theirs

    def _carry_out(self, steps: list[_Step], spare: list[Path]) -> None:
        """The record comes first, so that after a kill no copy passes for the user's."""
        for file in spare:
            file.unlink()
            del self.record[file]
        targets = list(_free_names(steps))
        self.record |= {target: step.digest for target, step in zip(targets, steps, strict=True)}
        self._write_record()
        for target, step in zip(targets, steps, strict=True):
            step.folder.mkdir(parents=True, exist_ok=True)
            if step.earlier:
                move(step.earlier, target)
                del self.record[step.earlier]
            elif self.link:
                target.symlink_to(step.image.resolve())
            else:
                self._copy(step.image, target)
        self._write_record()
        for emptied in {file.parent for file in [*spare, *(step.earlier for step in steps if step.earlier)]}:
            with suppress(OSError):
                os.removedirs(emptied)

    def _copy(self, image: Path, target: Path) -> None:
        partial = self.folder / ".sorted.partial"
        try:
            shutil.copyfile(image, partial)
            with partial.open("rb+") as stream:
                os.fsync(stream.fileno())
            status = image.stat()
            os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
            move(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def _write_record(self) -> None:
        files = {file.relative_to(self.folder).as_posix(): digest for file, digest in self.record.items()}
        write_json(self.folder / _RECORD, {"format": FORMATS["sorted"], "files": files})


def _free_names(steps: list[_Step]) -> Iterator[Path]:
    """A name that is taken gets a number. Some disks take names in any case for one."""
    taken = set()
    free_from: dict[Path, int] = {}
    for step in steps:
        first = step.folder / step.image.name
        for number in itertools.count(free_from.get(first, 1)):
            target = first if number == 1 else first.with_stem(f"{shortened(first.stem)}_{number}")
            if str(target).casefold() not in taken and not os.path.lexists(target):
                break
        free_from[first] = number + 1
        taken.add(str(target).casefold())
        yield target


def _real_name(file: Path) -> str:
    """Where a file is, without following it if it is itself a link."""
    return str(file.parent.resolve() / file.name)


def _read_record(folder: Path) -> dict[Path, str]:
    file = folder / _RECORD
    if not file.is_file():
        return {}
    try:
        content = json.loads(file.read_bytes())
        check_format("sorted", content["format"], file)
        return {folder / name: digest for name, digest in content["files"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        remedy = "delete it, and the files that are sorted already will stay where they are"
        raise FgdgError(f"cannot read {file}, the record of an earlier sorting", remedy) from error
