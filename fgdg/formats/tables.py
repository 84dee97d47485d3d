"""CSV files that a spreadsheet shows rightly and does not run."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from fgdg.formats.destinations import new_output

if TYPE_CHECKING:  # A report needs only `as_cell`, and pandas is slow to import.
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@](?!\d+(\.\d+)?\Z)|\s*[=@]")
"""How a cell begins that a spreadsheet would run. A plain signed number is harmless."""
_BLOCK = 10_000


def write_csv(table: "pd.DataFrame", file: Path) -> None:
    """Write a file, whole or not at all."""
    with new_output(file) as new, new.open("wb") as stream:
        _write(table, stream)


def as_csv(table: "pd.DataFrame") -> bytes:
    """What that file would hold."""
    stream = io.BytesIO()
    _write(table, stream)
    return stream.getvalue()


def _write(table: "pd.DataFrame", stream: BinaryIO) -> None:
    """Write UTF-8.

    Excel needs a byte order mark to show accents, and simple readers take one for part of the first name. So it is
    there only if some text is not ASCII.
    """
    header = [as_cell(str(name)) for name in table.columns]
    of_text = table.iloc[:0].select_dtypes(exclude=["number", "bool"]).columns
    texts = (value for block in _blocks(table) for column in of_text for value in block[column].dropna().unique())
    encoding = "utf-8" if all(str(text).isascii() for text in chain(header, texts)) else "utf-8-sig"
    out = io.TextIOWrapper(stream, encoding, errors="backslashreplace", newline="")
    table.iloc[:0].to_csv(out, header=header, index=False, lineterminator="\r\n")
    for block in _blocks(table):
        for column in of_text:
            cells = {value: as_cell(str(value), column) for value in block[column].dropna().unique()}
            block[column] = block[column].astype(object).map(cells.get).astype(object)
        block.to_csv(out, header=False, index=False, float_format="%.6g", lineterminator="\r\n")
    out.detach()


def _blocks(table: "pd.DataFrame") -> Iterator["pd.DataFrame"]:
    """Copies of a few rows at a time, so that writing a long table takes no more memory than a short one."""
    return (table.iloc[start : start + _BLOCK].copy() for start in range(0, len(table), _BLOCK))


def as_cell(value: Any, column: str = "") -> Any:
    """A value that a spreadsheet will not take for a formula. A path still opens its file."""
    if not (isinstance(value, str) and _FORMULA.match(value)):
        return value
    return f"./{value}" if column == "path" else f"'{value}"
