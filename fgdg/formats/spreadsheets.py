"""Named columns of text from a CSV, TSV or XLSX file, as people save them."""

import csv
import datetime
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import FgdgError, listing
from fgdg.formats.limits import MOST_FOR_A_LIST, MOST_FOR_A_TABLE, check_file, check_size

Rows = Iterator[tuple[int, list[str]]]
"""The number and the cells of each row."""

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 50
"""The header is looked for among this many rows."""
_FAILED = ("#N/A", "#NAME?", "#VALUE!", "#REF!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!", "#NV")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")
"""What comes along, unseen, with a name from a web page or a path from Windows' Properties."""
_UNDECODED = "\ufffd"
_SAVE_AS = "save it as CSV UTF-8 or as XLSX"


def read_table(file: Path, required: Sequence[str], optional: Sequence[str]) -> pd.DataFrame:
    """Those of the named columns that the file has, as trimmed text, indexed by row number. Empty rows are left out.

    The header is the first row that has every required name, in any case. It also settles the separator and the sheet.
    """
    if file.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise FgdgError(f"cannot read {file}: {file.suffix} files are not supported", _SAVE_AS)
    check_file(file, MOST_FOR_A_TABLE)
    read = _read_workbook if file.suffix.lower() in (".xlsx", ".xlsm") else _read_separated
    table = read(file, required, [*required, *optional])
    for name, column in table.items():
        for text in column.unique():
            if text in _FAILED:
                fault = f"has the error {text} as its {name}", "correct the formula, or type the value"
            elif _UNDECODED in text:
                fault = "is not UTF-8 text, so its accents cannot be known", _SAVE_AS
            elif "\n" in text:
                fault = "has a line break in a cell", "remove it, or close the quote"
            else:
                continue
            raise FgdgError(f"row {(column == text).idxmax()} of {file} {fault[0]}", fault[1])
    return table


def read_lines(file: Path, *, strict: bool = True, most_bytes: int = MOST_FOR_A_LIST) -> list[str]:
    """The lines of a UTF-8 or UTF-16 file. Unless `strict`, other bytes become the replacement character."""
    check_file(file, most_bytes)
    try:
        content = file.read_bytes()
        text = content.decode(json.detect_encoding(content), "strict" if strict else "replace")
    except OSError as error:
        raise FgdgError(f"cannot read {file}: {error.strerror}", "give the path of a table or a list") from error
    except UnicodeDecodeError as error:
        raise FgdgError(f"{file} is not UTF-8 text", "save it as UTF-8") from error
    return re.split("\r\n?|\n", text)


def _read_separated(file: Path, required: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    # Other encodings matter only in the columns that are used.
    lines = read_lines(file, strict=False, most_bytes=MOST_FOR_A_TABLE)
    top = lines[:_TITLE_ROWS]
    for (place, line), separator in product(enumerate(top), _SEPARATORS):
        if not _is_header(line.split(separator), required):
            continue
        lines = lines[place:]
        # If every line is a whole row, no quote hides a tab or a line break. Databases export so, and quote nothing.
        if separator == "\t" and len({line.count("\t") for line in lines if line.strip()}) == 1:
            rows = ([_unquoted(cell) for cell in line.split("\t")] for line in lines)
            return _columns(file, names, enumerate(rows, place + 1))
        return _columns(file, names, _records(file, lines, separator, place + 1))
    if "\0" in "".join(top):
        raise FgdgError(f"{file} is not a table of text", "give a folder of images, or a CSV, TSV or XLSX file")
    raise _no_header(file, required, [re.split(f"[{_SEPARATORS}]", line) for line in top])


def _unquoted(cell: str) -> str:
    quoted = '"' in cell and re.fullmatch(r' *"((?:[^"]|"")*)" *', cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _records(file: Path, lines: list[str], separator: str, first: int) -> Rows:
    """Each record from the header on, with the number of its first line."""
    lines = [*lines, separator * lines[0].count(separator)]  # A quote that is never closed swallows this empty row.
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    header = next(reader)
    yield first, header
    width = len(header)
    # An empty cell too many is a trailing separator if every row has it, and a shifted row if only some do.
    are_trailing = all(line.count(separator) >= width for line in lines[1:] if line.strip(f" {separator}"))
    number = first + reader.line_num
    try:
        for cells in reader:
            if len(cells) > width and "".join(cells[width if are_trailing else width - 1 :]).strip():
                raise FgdgError(
                    f"row {number} of {file} has more cells than the header's {width}",
                    f"put double quotes around a cell that holds {separator!r}",
                )
            continued = lines[number - first + 1 : reader.line_num]
            if any(line.count(separator) >= width - 1 for line in continued):
                raise csv.Error("it runs on over the next rows")
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        remedy = 'quote the whole cell, and write "" for a quote in it'
        raise FgdgError(f"row {number} of {file} has a stray quote ({error})", remedy) from error


def _read_workbook(file: Path, required: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    tables = _sheets(file, required, names, formulas=False)
    filled = [title for title, table in tables.items() if len(table)]
    if len(filled) > 1:
        raise FgdgError(
            f"several sheets of {file} could be the table: {listing(filled)}", "join them, or hide all but one"
        )
    title = next(iter(filled or tables))
    empty = [name for name, column in tables[title].items() if (column == "").all()]
    if empty:
        for name, column in _sheets(file, required, empty, formulas=True)[title].items():
            if column.str.startswith("=").any():
                raise FgdgError(
                    f"the column {name} of {file} has formulas, and no values",
                    "open it in a spreadsheet and save it, which computes them, or remove the column",
                )
    return tables[title]


def _sheets(file: Path, required: Sequence[str], names: Sequence[str], formulas: bool) -> dict[str, pd.DataFrame]:
    """The table of each visible sheet that has the header, with its formulas or with their stored values."""
    import openpyxl

    tables = {}
    top = []
    try:
        with zipfile.ZipFile(file) as archive:
            check_size(file, sum(part.file_size for part in archive.infolist()), MOST_FOR_A_TABLE)
        with (
            warnings.catch_warnings(action="ignore"),  # About styles and extensions, which do not matter here.
            closing(openpyxl.load_workbook(file, read_only=True, data_only=not formulas)) as book,
        ):
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # Some programs store a wrong size, which would cut the table short.
                rows = ((number, list(map(_shown, row))) for number, row in enumerate(sheet.iter_rows(), 1) if row)
                for number, cells in islice(rows, _TITLE_ROWS):
                    if _is_header(cells, required):
                        tables[sheet.title] = _columns(file, names, chain([(number, cells)], rows))
                        break
                    top.append(cells)
    except FgdgError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, in the XML parser or in openpyxl itself.
        reason = getattr(error, "strerror", None) or "it is not an XLSX workbook, or is damaged"
        raise FgdgError(f"cannot read {file}: {reason}", _SAVE_AS) from error
    if not tables:
        raise _no_header(file, required, top)
    return tables


def _shown(cell: Any) -> str:
    """A cell as its sheet shows it: the number 8 in the format 00 is `08`."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    if re.fullmatch(r"0\.0+", cell.number_format):
        return f"{value:.{len(cell.number_format) - 2}f}"
    digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return str(int(value)).zfill(digits) if value == int(value) else str(value)


def _name(cell: str) -> str:
    return cell.strip().strip('\ufeff#" ').lower()


def _is_header(cells: Iterable[str], required: Sequence[str]) -> bool:
    return set(required) <= set(map(_name, cells))


def _no_header(file: Path, required: Sequence[str], top: list[list[str]]) -> FgdgError:
    widest = max(([cell.strip()[:40] for cell in cells if cell.strip()] for cells in top), key=len, default=[])
    return FgdgError(
        f"{file} has no header with the columns {' and '.join(required)}",
        f"the likeliest row reads: {listing(map(repr, widest))}" if widest else "it is empty",
        "name the columns so, and separate them with commas, semicolons, tabs or |",
    )


def _columns(file: Path, names: Sequence[str], rows: Rows) -> pd.DataFrame:
    """The table whose header is the first of `rows`."""
    header = [_name(cell) for cell in next(rows)[1]]
    twice = [name for name in names if header.count(name) > 1]
    if twice:
        raise FgdgError(f"{file} has more than one column called {listing(twice)}", "rename or remove the others")
    present = [name for name in names if name in header]
    places = [header.index(name) for name in present]
    found = {}
    for number, cells in rows:
        values = [_INVISIBLE.sub("", cells[place]).strip() if place < len(cells) else "" for place in places]
        # Files that were joined end to end repeat their header.
        if any(values) and not all(_name(value) == name for value, name in zip(values, present, strict=True)):
            found[number] = values
    return pd.DataFrame(found.values(), pd.Index(found, dtype=int), present, dtype=str)
