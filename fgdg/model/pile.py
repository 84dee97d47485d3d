"""The images of one place as a model sees them, and what it will say of them before anyone has labelled one."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from torch import Tensor

from fgdg.errors import setting
from fgdg.evaluation.answers import Answerer, Thresholds
from fgdg.evaluation.audit import Labels
from fgdg.evaluation.bursts import Bursts, describe_bursts, find_bursts, informed
from fgdg.evaluation.likeliest import likeliest_classes
from fgdg.evaluation.likeness import like_sources
from fgdg.evaluation.outputs import Head, Outputs
from fgdg.formats.reference import Reference
from fgdg.images.detections import ANIMAL
from fgdg.images.observations import WHOLE
from fgdg.images.task import Task

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Pile:
    """Observations with their features and bursts.

    Args:
        observations: What `observe` gives, with the columns `burst` and `error`.
        outputs: Of the N observations that a model was shown and could read. The column `row` is the place of each
            among all, and `burst` numbers their B bursts from 0.
    """

    observations: pd.DataFrame
    outputs: Outputs

    @classmethod
    def gather(cls, observations: pd.DataFrame, outputs: Outputs, problems: dict[int, str], bursts: Bursts) -> Self:
        """Find the bursts, after a pass over the observations that have an `input`."""
        shown = np.flatnonzero(observations["input"].notna())
        rows = shown[outputs.rows["input"].to_numpy(int)]
        errors = np.full(len(observations), None, object)
        errors[shown[list(problems)]] = list(problems.values())
        readable = np.flatnonzero(pd.isna(errors))
        found = observations.iloc[readable].reset_index(drop=True)
        found["burst"] = find_bursts(found, bursts)
        if len(found) > 1:
            overrule = f"; {setting('bursts', 'off')} keeps them apart" if _has_joined(found) else ""
            log.info("%s%s", describe_bursts(found), overrule)
        table = observations.assign(burst=found["burst"].astype("Int64").set_axis(readable), error=errors)
        own = table.loc[rows, ["key", "picture", "content"]].reset_index(drop=True)
        own = own.assign(row=rows, burst=pd.factorize(table["burst"].iloc[rows])[0])
        return cls(table, replace(outputs, rows=own))

    @property
    def rows(self) -> np.ndarray:
        """(N): the observation of each output."""
        return self.outputs.rows["row"].to_numpy()

    @property
    def burst(self) -> np.ndarray:
        """(N): the burst of each output."""
        return self.outputs.rows["burst"].to_numpy()

    @cached_property
    def shown(self) -> np.ndarray:
        """(B): the output that stands for each burst. The least digest makes it a random one, and always the same."""
        key, content = ([int(digest[:12], 16) for digest in self.outputs.rows[name]] for name in ("key", "content"))
        order = np.lexsort(np.array([key, content, self.burst], np.int64))
        return order[np.unique(self.burst[order], return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class Guesses:
    """What one head makes of a pile.

    Args:
        pile: Its features are what the head reads.
        head: None if those are logits already.
        task: The head's classes, and their groups.
        temperature: What calibrates the logits.
        reference: The model's. There are statuses only if it holds held-out images.
        max_error: The share of the answers that may be wrong.
        excluded: (classes), those that do not occur here.
    """

    pile: Pile
    head: Head | None
    task: Task
    temperature: float
    reference: Reference | None
    max_error: float
    excluded: Tensor | None = None

    @cached_property
    def answerer(self) -> Answerer | None:
        """What gives the statuses."""
        if self.reference is None or not len(self.reference.logits):
            return None
        return Answerer(self.task, self.reference, self.temperature, self.max_error, self.excluded)

    @cached_property
    def pooled(self) -> Outputs:
        """The outputs, after the frames of each burst have informed each other."""
        return informed(self._outputs, self.temperature)

    def pooled_of(self, outputs: np.ndarray) -> Outputs:
        """Some rows of `pooled`, for which only their own bursts are worked out."""
        together = np.flatnonzero(np.isin(self.pile.burst, self.pile.burst[outputs]))
        return informed(self._outputs.take(together), self.temperature).take(np.searchsorted(together, outputs))

    @property
    def _outputs(self) -> Outputs:
        return replace(self.pile.outputs, head=self.head, excluded=self.excluded)

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """`Answerer.evidence` for each output."""
        assert self.answerer is not None
        return self.answerer.evidence(self.pooled, self.pile.outputs.features)

    @cached_property
    def alike(self) -> bool:
        """Whether the pile cannot be told from the held-out source images."""
        assert self.answerer is not None
        shown = self.pile.shown
        features = self.pile.outputs.features
        # If each output is a burst, `shown` takes them in order, and a copy would only double the memory.
        of_bursts = features if len(shown) == len(features) else features[shown]
        return like_sources(self.answerer, of_bursts, self.evidence_of(shown))

    def evidence_of(self, outputs: np.ndarray) -> pd.DataFrame:
        """Some rows of `evidence`."""
        return self.evidence.iloc[outputs].reset_index(drop=True)

    def thresholds(self, shown: np.ndarray, labels: Labels | None, alone: bool = False) -> Thresholds | None:
        """Those that the pile has earned. `shown` (B) are the outputs that the labels are of.

        With `alone` they are for an image that is judged without its burst, which is more often wrong.
        """
        if self.answerer is None or not len(shown):
            return None
        evidence = self.answerer.evidence(self._outputs.take(shown)) if alone else self.evidence_of(shown)
        return self.answerer.earned(evidence, self.alike, labels)

    def table(self, top_k: int, thresholds: Thresholds | None) -> pd.DataFrame:
        """The columns of `fgdg predict`, with a row for each observation."""
        observations = self.pile.observations
        table = likeliest_classes(self.pooled, self.task, self.temperature, top_k).assign(error=None)
        if self.answerer is not None:
            table = table.join(self.answerer.answers(self.evidence, thresholds))
        table = table.set_axis(self.pile.rows).reindex(observations.index).assign(error=observations["error"])
        table.insert(0, "path", observations["path"])
        if (observations["kind"] != WHOLE).any():
            table = _with_boxes(table, observations)
        columns = ["burst", "camera", "time"] + ["frame"] * bool(observations["frame"].notna().any())
        return table.join(observations[columns])


def with_statuses(table: pd.DataFrame) -> pd.DataFrame:
    """Predict's table with `answer` and `status`, which a model without held-out images gives it none of."""
    if "status" in table:
        return table
    table = table.copy()
    place = table.columns.get_loc("error") + 1
    table.insert(place, "answer", None)
    table.insert(place + 1, "status", table["label"].notna().map({True: "unsure", False: None}))
    return table


def _has_joined(observations: pd.DataFrame) -> bool:
    """Whether a burst holds different files."""
    return observations["burst"].nunique() < observations["content"].nunique()


def _with_boxes(table: pd.DataFrame, observations: pd.DataFrame) -> pd.DataFrame:
    """A frame without an animal has what the detector saw as its status."""
    table = with_statuses(table)
    has_animal = observations["kind"].isin([WHOLE, ANIMAL])
    status = table["status"].astype(object).where(has_animal, observations["kind"])
    return table.assign(box=observations["box"], status=status)
