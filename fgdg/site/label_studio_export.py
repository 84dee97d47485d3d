"""The labels in what Label Studio exports as JSON or JSON-MIN. Its CSV is a table like any other."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import FgdgError
from fgdg.formats.limits import MOST_FOR_A_TABLE, check_file

_REMEDY = "give a table, or Label Studio's JSON export of the tasks that `fgdg predict` wrote"


def read_export(file: Path) -> pd.DataFrame:
    """A row for each label that a person submitted, with `path`, `label`, `box` and `frame`, by the task's number.

    A task's predictions are the model's guesses, and are passed over, as are drafts and skipped tasks.
    """
    check_file(file, MOST_FOR_A_TABLE)
    try:
        tasks = json.loads(file.read_bytes())
        if not isinstance(tasks, list):
            raise TypeError("it is not a list of tasks")
        rows = [(number, *row) for number, task in enumerate(tasks, 1) for row in _rows(task)]
    except (OSError, ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks the key {error}" if isinstance(error, KeyError) else error
        raise FgdgError(f"cannot read {file}: {cause}", _REMEDY) from error
    return pd.DataFrame(rows, columns=["task", "path", "label", "box", "frame"], dtype=object).set_index("task")


def _rows(task: dict[str, Any]) -> Iterator[tuple[str, str, str, str]]:
    data = task.get("data", task)
    frame = "" if data.get("frame") is None else str(data["frame"])
    for result in _results(task):
        value = result["value"]
        for label in value.get("choices") or value.get("rectanglelabels") or ():
            yield str(data["path"]), str(label).strip(), _box(result) if "rectanglelabels" in value else "", frame


def _results(task: dict[str, Any]) -> list[dict[str, Any]]:
    if "data" not in task:  # JSON-MIN has only the values.
        given = task.get("label") or []
        values = given if isinstance(given, list) else [given]
        values = [value if isinstance(value, dict) else {"choices": [value]} for value in values]
        return [value | {"value": value} for value in values]
    submitted = [annotation for annotation in task.get("annotations") or () if not annotation.get("was_cancelled")]
    return [result for annotation in submitted for result in annotation["result"] if result["from_name"] == "label"]


def _box(result: dict[str, Any]) -> str:
    """A box that was nudged keeps its id, which holds the box that the model was shown."""
    name = str(result.get("id", ""))
    if name == "whole":
        return ""
    if name.startswith("box-"):
        return " ".join(re.findall(r"-(-?\d+)", name))
    value = result["value"]
    width = result["original_width"] / 100
    height = result["original_height"] / 100
    left = value["x"] * width
    top = value["y"] * height
    return f"{left} {top} {left + value['width'] * width} {top + value['height'] * height}"
