"""Copying or linking images into a folder for each answer. Nothing is moved or overwritten."""

import filecmp
import itertools
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fgdg.errors import FgdgError, setting

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^[._]|[. ]$')
"""What some system forbids in a name, or hides a folder for. The statuses' own folders begin with an underscore."""


def check_sort_folder(name: str | Path, searched: Sequence[Path]) -> Path:
    """Refuse a folder whose content the next search would take for new images."""
    folder = Path(name).expanduser()
    if folder.is_file() or any(folder.resolve().is_relative_to(each.resolve()) for each in searched):
        raise FgdgError(f"{setting('sort')} cannot be {folder}", "it must be a folder outside those of the images")
    return folder


def sort_images(table: pd.DataFrame, folder: Path, link: bool) -> None:
    """Put each readable image into the folder of its class, `_group/NAME`, `_unsure` or `_unknown`.

    A name that is taken by another image gets a number. An image that is already there is left as it is.
    """
    table = table[table["error"].isna()]
    statuses, answers = table.get("status", ["sure"] * len(table)), table.get("answer", table["label"])
    free_from: dict[Path, int] = {}
    for path, status, answer in dict.fromkeys(zip(table["path"], statuses, answers.fillna(""), strict=True)):
        own = folder / ("" if status == "sure" else f"_{status}") / _UNSAFE.sub(lambda m: f"%{ord(m[0]):02X}", answer)
        image = Path(path)
        try:
            own.mkdir(parents=True, exist_ok=True)
            for number in itertools.count(free_from.get(own / image.name, 1)):
                if _placed(image, own / (image.name if number == 1 else f"{image.stem}_{number}{image.suffix}"), link):
                    free_from[own / image.name] = number + 1
                    break
        except OSError as error:
            remedy = f"leave out {setting('link')} to make copies" if link else "make room, or sort into another folder"
            raise FgdgError(f"could not put {image} into {own}: {error.strerror}", remedy) from error


def _placed(image: Path, file: Path, link: bool) -> bool:
    try:
        if link:
            file.symlink_to(image.absolute())
        else:
            file.touch(exist_ok=False)  # Takes the name, or fails if anything has it.
    except FileExistsError:
        return file.is_file() and filecmp.cmp(image, file, shallow=False)
    if not link:
        try:
            shutil.copy2(image, file)
        except BaseException:
            file.unlink()
            raise
    return True
