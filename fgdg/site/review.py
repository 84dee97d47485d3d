"""Going through a site's observations by class, status, camera and day."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fgdg.site.site import Site

FILTERS = ("label", "status", "camera", "day")
ORDERS = {"class": ["guess", "confidence"], "doubt": ["confidence"], "time": ["time"]}
"""No label changes an order, so a correction does not move the later pages."""


class Page(NamedTuple):
    """Some of the observations that pass the filters.

    Args:
        table: Their `label`, `probability` and `status`, by their rows.
        before: How many come earlier.
        total: How many pass.
        next: The `start` of the following page, if there is one.
        choices: For each filter, how many observations each of its values would give.
    """

    table: pd.DataFrame
    before: int
    total: int
    next: int | None
    choices: dict[str, dict[str, int]]


class Review:
    """The table of `predict` in pages, without the copies and the unreadable files."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._made_for: Any = None
        self._table = pd.DataFrame()

    def page(self, filters: Mapping[str, str], order: str, start: int, count: int) -> Page:
        """The first `count` that pass, from the place `start` in one of `ORDERS` of all the observations."""
        table = self._current().sort_values(ORDERS[order], kind="stable")
        passes = {name: (table[name] == value).to_numpy(bool) for name, value in filters.items()}

        def passing(but_for: str | None = None) -> np.ndarray:
            masks = [mask for name, mask in passes.items() if name != but_for]
            return np.all([np.ones(len(table), bool), *masks], 0)

        places = np.flatnonzero(passing())
        later = places[places >= start]
        choices = {name: table[name][passing(name)].value_counts().sort_index().to_dict() for name in FILTERS}
        following = int(later[count]) if len(later) > count else None
        return Page(table.iloc[later[:count]], len(places) - len(later), len(places), following, choices)

    def _current(self) -> pd.DataFrame:
        site = self.site
        labels = site.labels()
        if self._made_for is None or self._made_for[0] is not labels or self._made_for[1] is not site.model:
            evidence = site.current.guesses.evidence.set_axis(site.pile.rows)
            table = site.table(top_k=1)
            days = table["time"].to_numpy().astype("datetime64[D]").astype(str).astype(object)
            table["day"] = pd.Series(days, dtype=object).where(table["time"].notna())
            table = table.assign(guess=evidence["predicted"], confidence=evidence["probability"])
            self._table = table[table["error"].isna() & ~site.observations["key"].duplicated()]
            self._made_for = labels, site.model
        return self._table
