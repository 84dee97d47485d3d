"""A person's label wins over the model's."""

import numpy as np
import pandas as pd

from fgdg.images.task import Task
from fgdg.model.pile import with_statuses
from fgdg.site.labels import LABELLED


def with_labels(table: pd.DataFrame, names: pd.Series, observations: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Put people's labels into predict's table, by their rows. The model's other guesses go, and its novelty stays."""
    if names.empty:
        return table
    table = with_statuses(table)
    table = _replaced(table, _contradicted(table, names, observations), {"answer": None, "status": "unsure"})
    columns = {"label": names, "probability": 1.0, "answer": names, "status": LABELLED}
    if task.coarse_level is not None:
        groups = dict(zip(task.classes, task.levels[task.coarse_level], strict=True))
        columns |= {"coarse": names.map(lambda name: groups.get(name, name)), "coarse_probability": 1.0}
    columns |= dict.fromkeys(table.filter(regex=r"_\d+$"), np.nan)
    return _replaced(table, table.index.isin(names.index), columns)


def _contradicted(table: pd.DataFrame, names: pd.Series, observations: pd.DataFrame) -> np.ndarray:
    """The rows whose claim a person has denied in another frame of the burst. Several boxes may be several species."""
    burst = observations["burst"]
    distinct = observations.drop_duplicates("key")
    crowded = distinct["burst"][distinct.duplicated("picture")]
    claims = table["status"].isin(["sure", "likely", "group"]) & burst.isin(burst[names.index]) & ~burst.isin(crowded)
    said = set(zip(burst[names.index], names, strict=True))
    rows = table.index[claims]
    return table.index.isin(rows[[pair not in said for pair in zip(burst[rows], table["label"][rows], strict=True)]])


def _replaced(table: pd.DataFrame, rows: np.ndarray, columns: dict[str, object]) -> pd.DataFrame:
    return table.assign(**{column: table[column].mask(rows, value) for column, value in columns.items()})
