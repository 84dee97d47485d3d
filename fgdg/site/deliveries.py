"""The files that `predict` writes: checked before the work, and written after it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import FgdgError, setting
from fgdg.formats.destinations import output_file
from fgdg.formats.tables import write_csv
from fgdg.images.task import Task
from fgdg.site.label_studio import write_label_studio
from fgdg.site.megadetector import write_megadetector
from fgdg.site.sorting import check_sort_folder, sort_images

_GLANCE = 4096


class Deliveries:
    """Where the answers are to go. The first five arguments are those of `predict`.

    Args:
        output: The table.
        sort: The folder to sort into.
        link: Whether to make links there.
        megadetector: The file in MegaDetector's format.
        label_studio: The file of tasks.
        folders: Those that are searched for images.
        inputs: The arguments that may name files which the command reads.
    """

    def __init__(
        self,
        output: str | Path | None,
        sort: str | Path | None,
        link: bool,
        megadetector: str | Path | None,
        label_studio: str | Path | None,
        *,
        folders: Sequence[Path],
        inputs: Sequence[object],
    ) -> None:
        self.folders = folders
        self.link = link
        self.table = output_file(output, ".csv", "output", inputs) if output else None
        self.megadetector = output_file(megadetector, ".json", "megadetector", inputs) if megadetector else None
        inputs = [*inputs, self.megadetector]
        self.label_studio = output_file(label_studio, ".json", "label_studio", inputs) if label_studio else None
        self.sort = check_sort_folder(sort, folders) if sort else None
        # Other commands read these two, and would take the model's guesses for what was there.
        words = _words_in(self.table)
        if {"path", "label"} <= words and "probability" not in words:
            cause = f"{self.table} looks like a manifest, and would be replaced"
            raise FgdgError(cause, f"choose another {setting('output')}")
        words = _words_in(self.megadetector)
        if "detector" in words and "fgdg" not in words:
            raise FgdgError(
                f"{self.megadetector} holds a detector's results, and would be replaced",
                f"to label its boxes, set {setting('detections')} to it, and {setting('megadetector')} to a new file",
            )

    def check_images(self, images: Sequence[Any]) -> None:
        """Refuse images in memory if their files are needed."""
        if (self.sort or self.megadetector or self.label_studio) and not all(isinstance(each, str) for each in images):
            raise FgdgError("images in memory have no files to sort or to list", "give files or folders")

    def write(
        self,
        table: pd.DataFrame,
        task: Task,
        content: dict[str, Any] | None = None,
        detections: Sequence[dict[str, Any] | None] | None = None,
    ) -> None:
        """Write all that was asked for.

        Args:
            table: That of `predict`.
            task: The model's.
            content: The detector's results, if there are any.
            detections: For each row, its detection in `content`.
        """
        if self.table:
            write_csv(table, self.table)
        if not (self.megadetector or self.label_studio or self.sort):
            return
        table = table.reset_index(drop=True)
        doubt = {} if "status" in table else {"status": "unsure"}  # A task shows its status, which must be earned.
        # A model without held-out images has no statuses, and a pile without boxes or videos has no such columns.
        defaults = {"status": "sure", "answer": table["label"], "box": None, "frame": None}
        table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
        table["detection"] = None if detections is None else pd.Series(list(detections), dtype=object)
        if self.megadetector:
            write_megadetector(table, self.megadetector, self.folders, content)
        if self.label_studio:
            write_label_studio(table.assign(**doubt), task, self.label_studio, with_boxes=content is not None)
        if self.sort:
            sort_images(table, task.classes, self.sort, self.link)


def _words_in(file: Path | None) -> set[str]:
    """Those near the start of a table, or near either end of JSON. UTF-16 has a zero byte beside each letter."""
    if file is None or not file.is_file():
        return set()
    with file.open("rb") as stream:
        text = stream.read(_GLANCE)
        if file.suffix.lower() == ".json":
            stream.seek(max(0, file.stat().st_size - _GLANCE))
            text += stream.read()
    return set(re.findall("[a-z]+", text.replace(b"\0", b"").decode("latin-1").lower()))
