"""CSV files that a spreadsheet shows rightly and does not run."""

import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from fgdg.formats.destinations import new_output

if TYPE_CHECKING:  # A report needs only `as_cell`, and pandas is slow to import.
    import pandas as pd

_FORMULA = re.compile(r"\s*[=+\-@](?!\d+(\.\d+)?\Z)|\s*[=@]")
"""How a cell begins that a spreadsheet would run. A plain signed number is harmless."""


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
    cells = table.copy(deep=False)
    header = [as_cell(str(name)) for name in table.columns]
    plain = all(name.isascii() for name in header)
    for column in table.select_dtypes(exclude=["number", "bool"]):
        texts = {value: as_cell(str(value), column) for value in table[column].dropna().unique()}
        cells[column] = table[column].astype(object).map(texts.get).astype(object)
        plain &= all(text.isascii() for text in texts.values())
    encoding = "utf-8" if plain else "utf-8-sig"
    text = io.TextIOWrapper(stream, encoding, errors="backslashreplace", newline="")
    cells.to_csv(text, header=header, index=False, float_format="%.6g", lineterminator="\r\n")
    text.detach()


def as_cell(value: Any, column: str = "") -> Any:
    """A value that a spreadsheet will not take for a formula. A path still opens its file."""
    if not (isinstance(value, str) and _FORMULA.match(value)):
        return value
    return f"./{value}" if column == "path" else f"'{value}"
