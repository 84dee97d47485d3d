"""Named columns of text from a CSV, TSV or XLSX file, as people save them."""

import codecs
import csv
import datetime
import io
import itertools
import re
import sys
import warnings
from array import array
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import FgdgError, listing

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
"""The header is looked for among this many rows."""
_UNDECODED = re.compile("[\udc80-\udcff]")
_FAILED = ("#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "#NV")
_UNSEEN = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
"""What comes along, unseen, with a name from a web page or a path from Windows' Properties."""
_SAVE_AS = "save it as CSV UTF-8 or as XLSX"


def read_table(file: Path, required: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    """Those of the named columns that the file has, as trimmed text, indexed by row number. Empty rows are left out.

    The header is the first row that has every required name, in any case. It also settles the separator and the sheet.
    """
    try:
        if file.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise FgdgError(f"cannot read {file}: {file.suffix} files are not supported", _SAVE_AS)
        read = _read_workbook if file.suffix.lower() in (".xlsx", ".xlsm") else _read_text
        return _without_errors(read(file, required, [*required, *optional]), file)
    except OSError as error:
        raise FgdgError(f"cannot read {file}: {error.strerror}", "give the path of a CSV, TSV or XLSX file") from error
    except UnicodeDecodeError as error:
        raise FgdgError(f"{file} is not UTF-8 text", _SAVE_AS) from error


def read_lines(file: Path) -> list[str]:
    """The lines of a text file, in any encoding that a table may have."""
    content = file.read_bytes()
    try:
        return content.decode(_encoding(content[:4])).splitlines()
    except UnicodeDecodeError as error:
        raise FgdgError(f"{file} is not UTF-8 text", "save it as UTF-8") from error


def _read_text(file: Path, required: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    with file.open("rb") as content:
        # Bytes that are not UTF-8 matter only in the columns that are used.
        stream = io.TextIOWrapper(content, _encoding(content.peek(4)[:4]), "surrogateescape", newline="")
        top = list(itertools.islice(stream, _TITLE_ROWS))
        for (number, line), separator in itertools.product(enumerate(top, 1), _SEPARATORS):
            header = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
            if _is_header(header, required):
                lines = itertools.chain(top[number - 1 :], stream)
                return _collect(file, names, _records(file, lines, separator, number))
    if any("\0" in line for line in top):
        raise FgdgError(f"{file} is not a table of text", "give a folder of images, or a CSV, TSV or XLSX file")
    raise _no_header(file, required, [re.split(f"[{_SEPARATORS}]", line.strip()) for line in top])


def _encoding(head: bytes) -> str:
    """Excel's "Unicode text" is UTF-16 with a byte-order mark. Without one, the first letter's zero byte shows it."""
    if head in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "utf-32"
    if head[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(head.find(0), "utf-8-sig")


def _records(file: Path, lines: Iterator[str], separator: str, first: int) -> Iterator[tuple[int, list[str]]]:
    """Each record from the header on, with the number of its first line."""
    # Without `strict`, a quote that is never closed would swallow the rest of the file.
    reader = csv.reader((_unpadded(line) for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    number, width = first, None
    fitting = overhanging = 0
    try:
        for cells in reader:
            width = width or len(cells)
            # An empty cell too many is a trailing separator if every row has it, and a shifted row if only some do.
            if len(cells) == width and number > first and cells[0]:
                fitting = number
            elif len(cells) > width and "".join(cells[width - 1 :]).strip():
                overhanging = number
            if overhanging and (fitting or "".join(cells[width:]).strip()):
                raise FgdgError(
                    f"row {overhanging} of {file} has more cells than the header's {width}",
                    f"put double quotes around a cell that holds {separator!r}",
                )
            if first + reader.line_num > number + 1 and _swallows_rows(cells, separator, width):
                raise csv.Error("it runs on over the next rows")
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise FgdgError(
            f"row {number} of {file} has a stray quote ({error})",
            'quote the whole cell, and write "" for a quote in it',
        ) from error


def _swallows_rows(cells: list[str], separator: str, width: int) -> bool:
    """Whether a quoted cell holds what looks like a whole row, as it does between two ditto marks."""
    return any(line.count(separator) >= width - 1 for cell in cells for line in cell.split("\n")[1:])


def _unpadded(line: str) -> str:
    return line.rstrip(" \r\n") + "\n"


def _read_workbook(file: Path, required: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    import openpyxl

    tables, tops = {}, []
    with file.open("rb") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions, which do not matter here.
        try:
            with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
                for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                    sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table short.
                    rows = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
                    for number, cells in itertools.islice(rows, _TITLE_ROWS):
                        if _is_header(cells, required):
                            tables[sheet.title] = _collect(file, names, itertools.chain([(number, cells)], rows))
                            break
                        tops.append(cells)
        except FgdgError:
            raise
        except Exception as error:  # A damaged workbook fails in zipfile, in the XML parser or in openpyxl itself.
            raise FgdgError(f"{file} is not an XLSX workbook, or is damaged", _SAVE_AS) from error
    if not tables:
        raise _no_header(file, required, tops)
    filled = {title: table for title, table in tables.items() if len(table)}
    if len(filled) > 1:
        raise FgdgError(
            f"several sheets of {file} could be the table: {listing(filled)}", "join them, or hide all but one"
        )
    title, table = next(iter((filled or tables).items()))
    for name, column in table.items():
        if (column == "").all() and _has_formulas(file, title, str(name)):
            raise FgdgError(
                f"the column {name} of {file} has formulas, and no values",
                "open it in a spreadsheet and save it, which computes them, or remove the column",
            )
    return table


def _without_errors(table: pd.DataFrame, file: Path) -> pd.DataFrame:
    """A formula that failed is saved as text too, and would become a class."""
    for name, column in table.items():
        if (failed := column.isin(_FAILED)).any():
            raise FgdgError(
                f"row {failed.idxmax()} of {file} has the error {column[failed].iloc[0]} as its {name}",
                "correct the formula, or type the value",
            )
    return table


def _has_formulas(file: Path, title: str, name: str) -> bool:
    import openpyxl

    with file.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        columns = openpyxl.load_workbook(stream)[title].iter_cols()
    named = (cells for cells in columns if name in (_name(str(cell.value)) for cell in cells[:_TITLE_ROWS]))
    return any(cell.data_type == "f" for cells in named for cell in cells)


def _shown(cell: Any) -> str:
    """A cell as its sheet shows it: the number 8 in the format 00 is `08`."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float) and (places := re.fullmatch(r"0\.(0+)", cell.number_format)):
        return f"{value:.{len(places[1])}f}"
    if isinstance(value, int | float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return str(value)


def _name(cell: str) -> str:
    return cell.strip().lstrip("\ufeff#").strip().lower()


def _is_header(cells: Sequence[str], required: Sequence[str]) -> bool:
    return set(required) <= set(map(_name, cells))


def _no_header(file: Path, required: Sequence[str], top: list[list[str]]) -> FgdgError:
    widest = max(([cell.strip()[:40] for cell in cells if cell.strip()] for cells in top), key=len, default=[])
    return FgdgError(
        f"{file} has no header with the columns {' and '.join(required)}",
        f"the likeliest row reads: {listing(map(repr, widest))}" if widest else "it is empty",
        "name the columns so, and separate them with commas, semicolons, tabs or |",
    )


def _collect(file: Path, names: Sequence[str], rows: Iterator[tuple[int, list[str]]]) -> pd.DataFrame:
    """The table whose header is the first of `rows`."""
    header = [_name(cell) for cell in next(rows)[1]]
    if twice := [name for name in names if header.count(name) > 1]:
        raise FgdgError(f"{file} has more than one column called {listing(twice)}", "rename or remove the others")
    present = [name for name in names if name in header]
    places = [header.index(name) for name in present]
    columns: list[list[str]] = [[] for _ in present]
    numbers = array("q")
    for number, cells in rows:
        values = [cells[place].strip() if place < len(cells) else "" for place in places]
        if not any(values) or (_name(values[0]) == present[0] and list(map(_name, values)) == present):
            continue  # Files that were joined end to end repeat their header.
        if not (joined := "".join(values)).isascii() and _UNDECODED.search(joined):
            raise FgdgError(f"row {number} of {file} is not UTF-8 text, so its accents cannot be known", _SAVE_AS)
        if not joined.isascii():
            values = [_UNSEEN.sub("", value).strip() for value in values]
        if "\n" in joined:
            raise FgdgError(f"row {number} of {file} has a line break in a cell", "remove it, or close the quote")
        numbers.append(number)
        columns[0].append(values[0])
        for column, value in zip(columns[1:], values[1:], strict=True):
            column.append(sys.intern(value))  # A million rows share a few labels.
    return pd.DataFrame(dict(zip(present, columns, strict=True)), index=pd.Index(numbers, dtype=int), dtype=str)
