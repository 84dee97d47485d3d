"""The tables in a site's folder. One that holds a label is never replaced: it gets a number, and is still read."""

import itertools
import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd

from fgdg.errors import FgdgError
from fgdg.formats.assessment import FILE as ASSESSMENT
from fgdg.formats.files import move
from fgdg.formats.tables import write_csv
from fgdg.site.matching import Images, row_name
from fgdg.site.store import ASKED, FILE, SKIPPED, Cell, Label, Store

log = logging.getLogger(__name__)

AUDIT = "audit.csv"
TO_LABEL = "to_label.csv"
_TABLES = re.compile(r"(audit|to_label)(_\d+)?\.(csv|xlsx)")


def is_site_folder(folder: Path) -> bool:
    """Whether `assess` wrote it, in this release or an earlier one."""
    return (folder / FILE).is_file() or (folder / ASSESSMENT).is_file()


def is_site_table(file: Path) -> bool:
    """Whether it is one of `tables_in` a site's folder."""
    return bool(_TABLES.fullmatch(file.name)) and file.is_file() and is_site_folder(file.parent)


def tables_in(folder: Path) -> list[Path]:
    """The two tables, the earlier ones of their kind, and workbooks that a spreadsheet has saved in their place."""
    return sorted(file for file in folder.iterdir() if _TABLES.fullmatch(file.name))


def close_round(store: Store) -> None:
    """Make way for the next round, if this one has been filled in. Its blank rows are not asked for again."""
    with store.writing():
        cells = [cell for file in _filled(store, TO_LABEL) for cell in store.cells(file.name).values()]
        labels = store.labels()
        blank = dict.fromkeys(cell.key for cell in cells if cell.key not in labels)
        store.record((key, Label(SKIPPED, ASKED)) for key in blank)
    _put_away(store, TO_LABEL)


def write_table(
    store: Store, name: str, images: Images, rows: np.ndarray, labels: pd.Series, chosen: str, renew: bool
) -> None:
    """List some observations, unless the table does so already.

    Args:
        store: The folder's.
        name: `AUDIT` or `TO_LABEL`.
        images: The pile.
        rows: The observations.
        labels: Those that the store has, by observation. They are filled in.
        chosen: How the images were chosen.
        renew: Whether a table that has been filled in makes way. Otherwise it stays, as the next command may name it.
    """
    assert store.folder is not None
    listed = images.observations.loc[rows]
    given = [labels.get(row) or None for row in rows]
    cells = {
        row_name(path, images.parts[row]): Cell(images.key_of(row), label, chosen)
        for row, path, label in zip(rows, listed["path"], given, strict=True)
    }
    wanted, there = ({(text, cell.key) for text, cell in each.items()} for each in (cells, store.cells(name)))
    is_filled = bool(_filled(store, name))
    if (store.folder / name).exists() and (wanted <= there if is_filled else wanted == there):
        return
    if is_filled and not renew:
        log.info("%s has been filled in, so it is left as it is", store.folder / name)
        return
    _put_away(store, name)
    table = pd.DataFrame({"path": listed["path"].tolist(), "label": given, "chosen": chosen}, dtype=object)
    for column in ("box", "frame"):
        if listed[column].notna().any():
            table[column] = listed[column].astype(object).to_numpy()
    with store.writing():
        store.set_cells(name, cells)
        write_csv(table, store.folder / name)


def _filled(store: Store, name: str) -> list[Path]:
    """The table and its workbook, if they held a label when they were last read."""
    assert store.folder is not None
    files = [store.folder / name, (store.folder / name).with_suffix(".xlsx")]
    return [file for file in files if file.exists() and any(cell.label for cell in store.cells(file.name).values())]


def _put_away(store: Store, name: str) -> None:
    with store.writing():
        for file in _filled(store, name):
            numbered = (file.with_stem(f"{file.stem}_{number}") for number in itertools.count(1))
            kept = next(other for other in numbered if not other.exists())
            store.set_cells(kept.name, store.cells(file.name))
            store.set_cells(file.name, {})
            try:
                move(file, kept)
            except OSError as error:
                remedy = "close it if it is open in a program such as Excel; its labels are saved"
                raise FgdgError(f"cannot rename {file}: {error.strerror}", remedy) from error
            log.info("the labels of %s are saved, and that table is now %s", file, kept.name)
