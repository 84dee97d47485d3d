"""A model at a site. `predict`, `assess` and `adapt` are views of one `Site`, so they agree."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fgdg.errors import FgdgError
from fgdg.evaluation.answers import STATUSES, Thresholds, is_unknown
from fgdg.evaluation.audit import UNKNOWN, UNLABELLED, Labels, audited_accuracy
from fgdg.evaluation.counts import counts
from fgdg.evaluation.estimates import estimated_accuracy, signals, source_accuracy, trust
from fgdg.evaluation.likeliest import likeliest_classes
from fgdg.evaluation.rounds import to_teach
from fgdg.formats.assessment import Assessment
from fgdg.formats.files import FORMATS
from fgdg.model.model import Model
from fgdg.model.pile import Guesses, Pile
from fgdg.site.audit import audit_length, audit_order
from fgdg.site.labels import LABELLED, NO_CLASS, known_names
from fgdg.site.learning import Taught, class_numbers, learned_bursts, teach
from fgdg.site.matching import Images
from fgdg.site.overruling import with_labels
from fgdg.site.store import RANDOM, SKIPPED, Key, Label, Sample, Store

AUDIT_SIZE = 100


class Bursts(NamedTuple):
    """The B bursts that the model was shown, and what people have said of them.

    Args:
        shown: (B), the output that stands for each: the labelled one, if there is one.
        labels: Their class numbers are places in `Site.classes`.
        order: The bursts that the audit may draw, in its order.
        skipped: (B), those that a person has passed over.
    """

    shown: np.ndarray
    labels: Labels
    order: np.ndarray
    skipped: np.ndarray


class _Said(NamedTuple):
    """The store's labels by observation, at one of its versions."""

    version: tuple[int, int]
    labels: pd.DataFrame
    samples: list[Sample]
    order: np.ndarray
    shown: np.ndarray


class Site:
    """A model, a pile of images, and people's labels of them. An image goes by its row in `observations`.

    Args:
        model: As it was given.
        guesses: What it makes of the pile.
        images: The pile's observations.
        store: It is closed with the site. Labels that others write to it are seen at once.
    """

    def __init__(self, model: Model, guesses: Guesses, images: Images, store: Store) -> None:
        self.model = model
        """The given one, or after `learn` the adapted one."""
        self.pile: Pile = guesses.pile
        self.observations = self.pile.observations
        self.images = images
        self.store = store
        self.given = Taught(model, guesses, 0.0)
        self.current = self.given
        self.also_teaching: Collection[Key] = ()
        """Audit images that the user wants the model to learn from all the same."""
        self._output_of = np.full(len(self.observations), -1)
        self._output_of[self.pile.rows] = np.arange(len(self.pile.rows))
        self._said: _Said | None = None
        self._is_still = False
        self._taught: tuple[Any, Taught] | None = None
        self._learned: tuple[Model, np.ndarray] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    @property
    def classes(self) -> list[str]:
        """The model's, and then those that only the labels have."""
        own = self.model.task.classes
        return [*own, *sorted(set(self.labels()["label"]) - {*own, NO_CLASS, SKIPPED})]

    def label(self, rows: Sequence[int], names: str | Sequence[str | None] | None, chosen: str) -> int:
        """Save one label for all the rows, or one for each, and give the step that `undo` takes.

        Args:
            rows: The observations.
            names: A class, new or old, `NO_CLASS` or `SKIPPED`. None takes a label back.
            chosen: `RANDOM` for what `next_audit` gave, `ASKED` for `next_round`, and otherwise `PICKED`.
        """
        names = [names] * len(rows) if names is None or isinstance(names, str) else names
        given = [(self.images.key_of(row), Label(name, chosen)) for row, name in zip(rows, names, strict=True)]
        cleared = {row for row, name in zip(rows, names, strict=True) if name is None}
        if cleared:  # The label may be stored for the whole frame, where this is a box.
            keys = [key for key in self.store.labels() if cleared.intersection(self.images.rows_of(key))]
            given += [(key, Label(None, chosen)) for key in keys]
        return self.store.record(given)

    def undo(self, step: int) -> list[int]:
        """Take back one call of `label`, and give its rows."""
        return sorted({row for key in self.store.undo(step) for row in self.images.rows_of(key)})

    def labels(self) -> pd.DataFrame:
        """The `label` and `chosen` of the observations that have one, or were skipped."""
        return self._now().labels

    @contextmanager
    def held_still(self) -> Iterator[None]:
        """Figures that are worked out in here all come from the same labels, whatever is saved meanwhile."""
        self._now()
        self._is_still = True
        try:
            yield
        finally:
            self._is_still = False

    def bursts(self) -> Bursts:
        """What the labels say of each burst."""
        said = self._now()
        fine = self._fine(self.classes)
        at_random = self._of_bursts(said.labels["chosen"].eq(RANDOM) & said.labels["label"].ne(SKIPPED))
        shown = said.shown.copy()
        others = np.flatnonzero((fine != UNLABELLED) & (fine[shown] == UNLABELLED)[self.pile.burst])[::-1]
        shown[self.pile.burst[others]] = others
        labelled = fine[shown] != UNLABELLED
        has_learned = self._has_learned()
        order = said.order[(labelled | ~has_learned)[said.order]]
        drawn = np.zeros(len(shown), bool)
        drawn[order[: audit_length(labelled[order], at_random[order])]] = True
        skipped = self._of_bursts(said.labels["label"].eq(SKIPPED)) & ~labelled
        return Bursts(shown, Labels(fine[shown], drawn, has_learned), order, skipped)

    def audit(self, count: int = AUDIT_SIZE) -> np.ndarray:
        """The first rows of the audit, labelled or not: that many, or as far as people have got if that is more."""
        bursts = self.bursts()
        reach = 0 if bursts.labels.labelled.all() else int(bursts.labels.drawn.sum())
        return self.pile.rows[bursts.shown[bursts.order[: max(count, reach)]]]

    def next_audit(self, count: int, skipped: bool = False) -> np.ndarray:
        """The next rows of the audit that nobody has seen, or those that were `skipped`."""
        bursts = self.bursts()
        waiting = ~bursts.labels.labelled & (bursts.skipped == skipped)
        return self.pile.rows[bursts.shown[bursts.order[waiting[bursts.order]][:count]]]

    def next_round(self, count: int, audit: int = AUDIT_SIZE) -> np.ndarray:
        """The rows whose labels would teach most, given those so far. The first `audit` of the audit are spared."""
        bursts = self.bursts()
        candidates = ~(bursts.labels.labelled | bursts.labels.learned | bursts.skipped)
        spared = candidates & ~bursts.labels.drawn
        spared[bursts.order[:audit]] = False
        candidates = spared if spared.sum() >= count else candidates
        if not (count and candidates.any()):
            return np.zeros(0, int)
        teaching = self.teaching()
        known = self._has_learned() | (np.bincount(self.pile.burst, teaching.notna()) > 0)
        can_learn = teaching.notna().any() and self.model.linear_head is not None
        head = self._teach(teaching).guesses.head if can_learn else self.given.guesses.head
        outputs = replace(self.pile.outputs, head=head)
        if len(bursts.shown) < len(outputs):
            outputs = outputs.take(bursts.shown)
        chosen = to_teach(outputs, self.given.guesses.temperature, known, candidates, count)
        return self.pile.rows[bursts.shown[chosen]]

    def teaching(self) -> pd.Series:
        """(N): the label that each output teaches, or None. A burst of the audit teaches nothing."""
        labels = self.labels()
        labels = labels[(labels["label"] != SKIPPED) & (self._output_of[labels.index] >= 0)]
        wanted = labels.index.isin([row for key in self.also_teaching for row in self.images.rows_of(key)])
        measures = self._of_bursts(labels["chosen"].eq(RANDOM))[self.pile.burst[self._output_of[labels.index]]]
        names = np.full(len(self.pile.rows), None, object)
        teaches = labels[wanted | ~measures]
        names[self._output_of[teaches.index]] = teaches["label"].to_numpy()
        return pd.Series(names, dtype=object)

    def learn(self) -> None:
        """Adapt the given model to the pile and its `teaching` labels. All figures are then the adapted model's."""
        self.current = self._teach(self.teaching())
        self.model = self.current.model

    def keep_up(self) -> None:
        """`learn` if there is a label to learn from, and the model can. Otherwise the model is the given one."""
        if self.teaching().notna().any() and self.model.linear_head is not None:
            self.learn()
        else:
            self.current = self.given
            self.model = self.given.model

    def guesses(self, rows: Sequence[int], top_k: int = 5) -> pd.DataFrame:
        """The likeliest classes of some observations that the model was shown, whatever people have said."""
        guesses = self.current.guesses
        rows = [row for row in rows if self._output_of[row] >= 0]
        outputs = guesses.pooled_of(self._output_of[rows])
        return likeliest_classes(outputs, guesses.task, guesses.temperature, top_k).set_axis(rows)

    def predicted(self) -> np.ndarray:
        """(B): the model's class for each burst, or `UNKNOWN` where it sets one aside."""
        evidence = self.current.guesses.evidence_of(self.bursts().shown)
        return np.where(evidence["aside"], UNKNOWN, evidence["predicted"])

    def thresholds(self, alone: bool = False) -> Thresholds | None:
        """Those that the pile has earned, for a burst or an image `alone`. None if the model gives no statuses."""
        bursts = self.bursts()
        return self.current.guesses.thresholds(bursts.shown, bursts.labels, alone)

    def labels_needed(self) -> int | None:
        """About how many more audit labels would make the `likely` images `sure`. None if they are too often wrong."""
        guesses = self.current.guesses
        thresholds = self.thresholds()
        if guesses.answerer is None or thresholds is None:
            return 0
        bursts = self.bursts()
        return guesses.answerer.labels_to_settle(guesses.evidence_of(bursts.shown), thresholds, bursts.labels)

    def table(self, top_k: int = 5) -> pd.DataFrame:
        """The table of `fgdg predict`. A person's label wins over the model's."""
        guesses = self.current.guesses
        table = guesses.table(top_k, self.thresholds())
        names = self.labels()["label"]
        # That a frame shows none of the classes is no news if the detector found no animal in it.
        names = names[(names != SKIPPED) & ((names != NO_CLASS) | (self._output_of[names.index] >= 0))]
        names = names[table["error"][names.index].isna()]
        return with_labels(table, names, self.observations, guesses.task)

    def counts(self, by: ArrayLike | None = None) -> pd.DataFrame | None:
        """The bursts of each class (`label`), as `predicted` and as the audit corrects that.

        There are none without an audit, unless a person has seen every burst.

        Args:
            by: A value for each observation, such as its camera or week. There are then rows for each `subset`.
        """
        bursts = self.bursts()
        labelled = bursts.labels.labelled
        has_seen_all = labelled.any() and (labelled | bursts.skipped).all()
        if not (bursts.labels.measuring.any() or has_seen_all):
            return None
        subsets = None if by is None else np.asarray(by)[self.pile.rows[bursts.shown]]
        classes = np.array(self.classes, object)
        table = counts(self.predicted(), bursts.labels, len(classes), subsets)
        return table.assign(fine=classes[table["fine"]]).rename(columns={"fine": "label"})

    def assessment(self, ask: int = 30, audit: int = AUDIT_SIZE) -> Assessment:
        """The content of assessment.json, with a round of `ask` images and the first `audit` of the audit."""
        guesses = self.current.guesses
        answerer = guesses.answerer
        thresholds = self.thresholds()
        if answerer is None or thresholds is None:
            raise FgdgError("there is no animal in these images to assess the model on", "give other images")
        bursts = self.bursts()
        evidence = guesses.evidence_of(bursts.shown)
        estimates = signals(answerer, guesses.pooled.take(bursts.shown), evidence)
        unknown = float(is_unknown(evidence, answerer.thresholds.novelty).mean())
        accuracy = audited_accuracy(self.predicted(), bursts.labels)
        accuracy = accuracy or estimated_accuracy(estimates, unknown, len(evidence))
        table = self.table(top_k=1)
        statuses = table["status"].value_counts()
        audited = self.audit(audit)
        paths = self.observations["path"]
        assessment = Assessment(
            format=FORMATS["assessment"],
            images=int(table["error"].isna().sum()),
            unreadable=int(table["error"].notna().sum()),
            bursts=len(evidence),
            source_val=source_accuracy(answerer),
            like_sources=guesses.alike,
            trust=trust(accuracy, guesses.alike),
            accuracy=accuracy._asdict(),
            signals=estimates,
            audited=int(bursts.labels.measuring.sum()),
            audit_gaps=int((bursts.labels.drawn & ~bursts.labels.labelled).sum()),
            audit_open=int((~bursts.labels.labelled[self.pile.burst[self._output_of[audited]]]).sum()),
            labels_needed=self.labels_needed(),
            max_error=answerer.max_error,
            thresholds={name: None if cut == math.inf else cut for name, cut in thresholds._asdict().items()},
            statuses=dict.fromkeys([*STATUSES, LABELLED], 0) | {name: int(size) for name, size in statuses.items()},
            classes=_class_sizes(table),
            adapted_to=self.model.task.adapted_to,
            to_label=paths[self.next_round(ask, audit)].tolist(),
            audit=paths[audited].tolist(),
        )
        counted = self.counts()
        if counted is not None:
            assessment["counts"] = (
                counted.set_index("label")[["estimate", "low", "high"]].astype(float).to_dict("index")
            )
        return assessment

    def _now(self) -> _Said:
        version = self.store.version
        if self._said is None or (self._said.version != version and not self._is_still):
            names = known_names(self.given.model.task.classes)
            spelling = {name: names.find(name) or name for name in self.store.names()}
            found: dict[int, Label] = {}
            for key, (name, chosen) in self.store.labels().items():
                for row in self.images.rows_of(key):
                    found[row] = Label(spelling.get(name or "", name), chosen).after(found.get(row))
            labels = pd.DataFrame(found.values(), pd.Index(found, int), Label._fields, object).sort_index()
            samples = self.store.samples()
            if self._said is None or self._said.samples != samples:
                self._said = _Said(version, labels, samples, *audit_order(self.pile, self.images, samples))
            self._said = self._said._replace(version=version, labels=labels)
        return self._said

    def _fine(self, classes: Sequence[str]) -> np.ndarray:
        """(N): the number of each output's label."""
        names = self.labels()["label"].reindex(self.pile.rows)
        return class_numbers(names, classes)

    def _of_bursts(self, marked: pd.Series) -> np.ndarray:
        """(B): whether each burst has one of the observations that a mask marks."""
        outputs = self._output_of[marked.index[marked]]
        return np.bincount(self.pile.burst[outputs[outputs >= 0]], minlength=len(self.pile.shown)) > 0

    def _has_learned(self) -> np.ndarray:
        if self._learned is None or self._learned[0] is not self.model:
            self._learned = self.model, learned_bursts(self.model, self.pile)
        return self._learned[1]

    def _teach(self, teaching: pd.Series) -> Taught:
        lessons = teaching.dropna().to_dict()
        if self._taught is None or self._taught[0] != lessons:
            self._taught = lessons, teach(self.given, teaching)
        return self._taught[1]


def _class_sizes(table: pd.DataFrame) -> dict[str, dict[str, int]]:
    """The commonest class first."""
    known = table[(table["status"] != "unknown") & (table["answer"] != NO_CLASS)]
    marks = pd.DataFrame({"images": 1, "sure": known["status"] == "sure", LABELLED: known["status"] == LABELLED})
    sizes = marks.groupby(known["label"]).sum().sort_values("images", ascending=False, kind="stable")
    return {str(name): {str(key): int(count) for key, count in row.items()} for name, row in sizes.iterrows()}
