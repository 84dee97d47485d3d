"""What each screen of the page shows, and what its keys do: a `Site`'s answers as plain values."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import FgdgError
from fgdg.formats.tables import as_csv
from fgdg.labelling.cards import Cards
from fgdg.site.adapt import save_adapted
from fgdg.site.assessment_page import PAGE, render_page, settling, verdict
from fgdg.site.differences import Differences, find_differences
from fgdg.site.labels import class_named
from fgdg.site.next_steps import free_name
from fgdg.site.results import COUNTS, count_table, render_results, standing
from fgdg.site.review import FILTERS, ORDERS, Review
from fgdg.site.site import Site
from fgdg.site.store import ASKED, PICKED, RANDOM, SKIPPED

ROUND = 12
_PAGE = 48
_GUESSES = 5
_CHOSEN = {"teach": ASKED, "check": RANDOM, "review": PICKED}
_PREDICTIONS = "predictions.csv"

Json = dict[str, Any]


class Screens:
    """The methods that take a request are the page's actions. All tabs share them, and so see the same rounds.

    Args:
        site: One that has a folder.
        folders: Those of its images, whose names an adapted model keeps.
    """

    def __init__(self, site: Site, folders: Sequence[Path]) -> None:
        if not len(site.pile.rows):
            raise FgdgError("there is no animal in these images to label", "give other images")
        assert site.store.folder is not None
        self._site = site
        self._folder = site.store.folder
        self._names = [os.fsdecode(folder.resolve().name) for folder in folders]
        self._cards = Cards(site)
        self._review = Review(site)
        self._lock = threading.Lock()
        self._in_hand: dict[str, list[int]] = {"teach": [], "check": []}
        self.picture = self._cards.picture
        self.summary = {
            "name": ", ".join(self._names),
            "folder": str(self._folder),
            "images": len(site.observations),
            "bursts": len(site.pile.shown),
            "can_learn": site.model.linear_head is not None,
        }

    def label(self, request: Json) -> Json:
        """Save the `labels` of the images `ids`, on a `screen`. It waits for no other action."""
        rows = [self._cards.row_of(key) for key in _field(request, "ids", list)]
        typed = _field(request, "labels", list)
        screen = _field(request, "screen", str)
        if screen not in _CHOSEN or len(typed) != len(rows) or not all(isinstance(text, str | None) for text in typed):
            raise FgdgError("the request does not give a screen, and a label for each image", "load the page again")
        own = self._site.given.model.task.classes
        others = set(typed) - {*own, None, SKIPPED}
        known = [*own, *self._site.store.names()] if others else own
        spelled = {text: class_named(text, known) for text in others}
        names = [spelled.get(text, text) for text in typed]
        return {"step": self._site.label(rows, names, _CHOSEN[screen]), "labels": names}

    def undo(self, request: Json) -> Json:
        """Take back a `step`."""
        self._site.undo(_field(request, "step", int))
        return {}

    def teach(self, _: Json) -> Json:
        """The round in hand, or once that is answered the next, with the model's guesses."""
        with self._thinking() as site:
            if self._is_answered("teach"):
                site.keep_up()
                self._in_hand["teach"] = site.next_round(ROUND).tolist()
            rows = self._in_hand["teach"]
            sheet = self._sheet(rows)
            for card, (_, guesses) in zip(sheet["cards"], site.guesses(rows, _GUESSES).iterrows(), strict=True):
                names = guesses.filter(regex=r"^label")
                shares = guesses.filter(regex=r"^probability")
                card["guesses"] = [{"name": name, "share": share} for name, share in zip(names, shares, strict=True)]
            return sheet | {"taught": int(site.teaching().count())}

    def check(self, request: Json) -> Json:
        """The next images of the audit, or with `skipped` those that were passed over, after that many of them."""
        with self._thinking() as site:
            site.keep_up()
            if request.get("skipped") is not None:
                first = _field(request, "skipped", int)
                rows = site.next_audit(first + ROUND, skipped=True)[first:].tolist()
                return {"cards": self._cards.describe(rows), "classes": self._cards.classes(rows)}
            if self._is_answered("check"):
                self._in_hand["check"] = site.next_audit(ROUND).tolist()
            return self._sheet(self._in_hand["check"])

    def standing(self, _: Json) -> Json:
        """The audit's figures so far."""
        with self._thinking() as site:
            site.keep_up()
            found = standing(site)
        accuracy = found.accuracy and found.accuracy._asdict()
        return found._asdict() | {"accuracy": accuracy, "settling": settling(found.labels_needed, found.likely)}

    def review(self, request: Json) -> Json:
        """A page of the images that pass the `filters`, in an `order`, from `start`. With `learn`, by a new model."""
        filters = _field(request, "filters", dict)
        order = _field(request, "order", str)
        if order not in ORDERS or not all(name in FILTERS and isinstance(filters[name], str) for name in filters):
            raise FgdgError("the request has an unknown order or filter", "load the page again")
        with self._thinking() as site:
            if request.get("learn"):
                site.keep_up()
            page = self._review.page(filters, order, _field(request, "start", int), _PAGE)
            shown = page.table[["label", "probability", "status"]].astype(object)
            facts = shown.where(shown.notna(), None).to_dict("records")
            cards = [card | own for card, own in zip(self._cards.describe(page.table.index), facts, strict=True)]
            classes = self._cards.classes()
        choices = {name: list(sizes.items()) for name, sizes in page.choices.items()}
        places = {"before": page.before, "total": page.total, "next": page.next}
        return {"cards": cards, "classes": classes, "choices": choices, **places}

    def results(self, _: Json) -> Json:
        """The verdict, and the sections that `report.html` has too."""
        with self._thinking() as site:
            site.keep_up()
            assessment = site.assessment(ask=0)
            sections = render_results(site, assessment, count_table(site), self._differences)
            can_save = site.current is not site.given and site.model.checkpoint_file is not None
        figures = {"trust": assessment["trust"], "audited": assessment["audited"], "counted": "counts" in assessment}
        return {"verdict": verdict(assessment), "sections": sections, "can_save": can_save, **figures}

    def save_model(self, _: Json) -> Json:
        """Write the adapted model into the site's folder, under a name that is free."""
        with self._thinking() as site:
            site.keep_up()
            if site.current is site.given:
                raise FgdgError("the model has learnt nothing yet", "teach it first")
            file = free_name(self._folder / "site.ckpt")
            save_adapted(site, file, self._names)
        return {"file": str(file)}

    def download(self, name: str) -> bytes:
        """The table of `predict`, the counts or the report."""
        with self._thinking() as site:
            site.keep_up()
            if name == _PREDICTIONS:
                return as_csv(site.table())
            counts = count_table(site)
            if name == COUNTS and counts is not None:
                return as_csv(counts)
            if name == PAGE:
                page = render_page(site, site.assessment(ask=0), counts, self._differences)
                return page.encode(errors="backslashreplace")
        raise FgdgError("there is no such file to download", "the counts come with the first label in Check")

    @contextmanager
    def _thinking(self) -> Iterator[Site]:
        """One action at a time has the site. Labels that are saved meanwhile count from the next one."""
        with self._lock, self._site.held_still():
            yield self._site

    @cached_property
    def _differences(self) -> Differences:
        return find_differences(self._site)

    def _is_answered(self, screen: str) -> bool:
        return bool(pd.Index(self._in_hand[screen], int).isin(self._site.labels().index).all())

    def _sheet(self, rows: list[int]) -> Json:
        labels = self._site.labels()["label"]
        cards = [card | {"label": labels.get(row)} for row, card in zip(rows, self._cards.describe(rows), strict=True)]
        return {"cards": cards, "classes": self._cards.classes(rows)}


def _field(request: Json, name: str, kind: type) -> Any:
    if not isinstance(request.get(name), kind):
        raise FgdgError(f"the request lacks its {name}", "load the page again")
    return request[name]
