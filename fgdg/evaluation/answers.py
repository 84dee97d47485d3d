"""Answering only what a model can: the class, or else its group, or else nothing."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fgdg.evaluation.audit import Labels
from fgdg.evaluation.novelty import fit_novelty
from fgdg.evaluation.outputs import Outputs
from fgdg.evaluation.thresholds import labels_needed, least_probability
from fgdg.formats.reference import Reference
from fgdg.images.task import Task

STATUSES = ("sure", "likely", "group", "unsure", "unknown")
_FAMILIAR = 0.99
"""The share of images of known classes that are not called unknown."""
_MOST_DOUBT = 4
"""No sure image has a chance of error above this many times the allowed share, however easy the others are."""
_FEWEST_FOR_NOVELTY = 20


class Thresholds(NamedTuple):
    """The least probability of a `likely` class, a `sure` one and a `group`, and the most `novelty` of a known one."""

    likely: float
    sure: float
    group: float
    novelty: float


class Answerer:
    """Gives each image a status. Nothing is `sure` until evidence about the images in hand has `earned` that.

    Args:
        task: The classes, and their groups at the coarse level.
        reference: It must hold logits.
        temperature: The model's.
        max_error: The share of the answers that may be wrong.
        excluded: (classes), those that do not occur at the site.
    """

    def __init__(
        self, task: Task, reference: Reference, temperature: float, max_error: float, excluded: Tensor | None = None
    ) -> None:
        self.task = task
        self.reference = reference
        self.temperature = temperature
        self.max_error = max_error
        self.allowed = torch.ones(len(task.classes), dtype=torch.bool) if excluded is None else ~excluded
        self.novelty, novelty = fit_novelty(reference, tuple(self.allowed.tolist()))
        fine = reference.fine[: len(reference.logits)]
        rows = pd.DataFrame({"fine": fine.numpy(), "row": range(len(fine))})
        self.held_out = Outputs(rows, reference.logits, None, excluded).take(self.allowed[fine])
        """The held-out source images of the allowed classes. The column `row` is their place in the reference."""
        self.held_out_novelty = novelty[self.allowed[fine]].numpy()
        groups = reference.groups.numpy()[self.held_out.rows["row"]]
        self.independent = ~self.held_out.rows.assign(group=groups).duplicated(["group", "fine"]).to_numpy()
        """A mask of those, with one image of a class from each group."""
        self._on_sources = self._source_thresholds()
        self.thresholds = self._on_sources._replace(sure=math.inf, group=math.inf)
        """Those for images of which nothing is known."""

    def evidence(self, outputs: Outputs, features: Tensor | None = None) -> pd.DataFrame:
        """For each image its likeliest class and likeliest group, as numbers, with their probabilities, and novelty.

        `aside` marks an image that shows an excluded class, or what the model was taught to set aside. If the outputs
        are pooled over bursts, `features` (N, D) are each image's own, since a mean is less novel than its parts.
        """
        aside = self.reference.aside
        rival = None if aside is None else outputs.features @ aside[:-1] + aside[-1]
        novelty = self.novelty(outputs.features if features is None else features)
        return self._likeliest(outputs, rival).assign(novelty=novelty.numpy())

    def earned(self, evidence: pd.DataFrame, alike: bool, labels: Labels | None = None) -> Thresholds:
        """The thresholds that a site's audit proves, or those of the sources if the site is like them.

        Args:
            evidence: A row for each burst of the site.
            alike: What `like_sources` says. It counts for as long as the audit does not contradict it.
            labels: Of the same bursts.
        """
        if labels is None or not labels.measuring.any():
            return self._on_sources if alike else self.thresholds
        known = labels.measuring & (labels.fine >= 0) & (labels.fine < len(self.allowed))
        known[known] = self.allowed.numpy()[labels.fine[known]]
        novelty = self.thresholds.novelty
        if known.sum() >= _FEWEST_FOR_NOVELTY:  # A new look raises the novelty of known classes too.
            novelty = max(novelty, float(np.quantile(evidence["novelty"].to_numpy()[known], _FAMILIAR)))
        sure, group = self._proven(evidence, labels, novelty, endless=False)
        if alike:
            tested = labels.measuring & ~is_unknown(evidence, novelty)
            classes, groups = self._claims(evidence, labels.fine)
            if classes.borne_out(tested, self._on_sources.sure, self.max_error):
                sure = min(sure, self._on_sources.sure)
            if groups.borne_out(tested, self._on_sources.group, self.max_error):
                group = min(group, self._on_sources.group)
        return Thresholds(self.thresholds.likely, sure, group, novelty)

    def answers(self, evidence: pd.DataFrame, thresholds: Thresholds | None = None) -> pd.DataFrame:
        """The columns `answer`, `status` and `novelty`."""
        thresholds = thresholds or self.thresholds
        tests = {
            "unknown": is_unknown(evidence, thresholds.novelty),
            "sure": evidence["probability"].to_numpy() >= thresholds.sure,
            "group": evidence["of_group"].to_numpy() >= thresholds.group,
            "likely": evidence["probability"].to_numpy() >= thresholds.likely,
        }
        status = np.select(list(tests.values()), list(tests), "unsure")
        answer = np.array(self.task.classes, object)[evidence["predicted"]]
        answer[status != "sure"] = None
        if self.task.coarse_level is not None:
            names = np.array(sorted(set(self.task.levels[self.task.coarse_level])), object)
            answer = np.where(status == "group", names[evidence["group"]], answer)
        return pd.DataFrame({"answer": answer, "status": status, "novelty": evidence["novelty"].astype(float)})

    def labels_to_settle(self, evidence: pd.DataFrame, thresholds: Thresholds, labels: Labels | None) -> int | None:
        """About how many more audit labels would make the `likely` bursts `sure`, if the audit goes on as it began.

        It is 0 if none is waiting, and None if they are too often wrong.
        """
        labels = labels or Labels.none(len(evidence))
        claims = self._claims(evidence, labels.fine)[0]
        likely = (claims.probability >= thresholds.likely) & ~is_unknown(evidence, thresholds.novelty) & ~labels.learned
        if not (likely & ~labels.labelled & (claims.probability < thresholds.sure)).any():
            return 0
        needed = labels_needed(claims.wrong[likely], labels.take(likely), self.max_error)
        if needed is None:
            return None
        return math.ceil(needed * (~labels.labelled).sum() / (likely & ~labels.labelled).sum())

    def _likeliest(self, outputs: Outputs, rival: Tensor | None = None) -> pd.DataFrame:
        """`rival` (N) is the logit of what is set aside."""
        groups = self.task.groups()
        classes = torch.zeros(2, len(outputs), dtype=torch.long)
        shares = torch.zeros(2, len(outputs))
        aside = torch.zeros(len(outputs), dtype=torch.bool)
        for rows, logits in replace(outputs, excluded=None).blocks():
            if not self.allowed.all():
                aside[rows] = (logits / self.temperature).softmax(1)[:, ~self.allowed].amax(1) > 0.5
                logits = logits.masked_fill(~self.allowed, -torch.inf)
            if rival is not None:
                aside[rows] |= rival[rows] > logits.amax(1)
            probabilities = (logits / self.temperature).softmax(1)
            shares[0, rows], classes[0, rows] = probabilities.max(1)
            if groups is not None:
                sums = torch.zeros_like(probabilities).index_add_(1, groups, probabilities)
                # A group of one class is no broader an answer than that class.
                sums[:, torch.bincount(groups[self.allowed], minlength=len(groups)) < 2] = 0
                shares[1, rows], classes[1, rows] = sums.max(1)
        columns = {"predicted": classes[0], "probability": shares[0], "group": classes[1], "of_group": shares[1]}
        return pd.DataFrame({name: values.numpy() for name, values in (columns | {"aside": aside}).items()})

    def _source_thresholds(self) -> Thresholds:
        """Those that the held-out source images prove."""
        evidence = self._likeliest(self.held_out).assign(novelty=self.held_out_novelty)
        novelty = float(evidence["novelty"].quantile(_FAMILIAR)) if evidence["novelty"].notna().any() else math.inf
        fine = self.held_out.fine.numpy()[self.independent]
        labels = Labels(fine, np.ones(len(fine), bool), np.zeros(len(fine), bool))
        sure, group = self._proven(evidence[self.independent], labels, novelty, endless=True)
        return Thresholds(sure, sure, group, novelty)

    def _proven(self, evidence: pd.DataFrame, labels: Labels, novelty: float, endless: bool) -> tuple[float, float]:
        """The least probabilities of a class and of a group that keep to `max_error`."""
        rows = ~is_unknown(evidence, novelty) & ~labels.learned
        # Only doubtful images get a group, and too few of those are labelled to measure their error apart.
        floors = 1 - _MOST_DOUBT * self.max_error, 1 - self.max_error
        found = []
        for claims, floor in zip(self._claims(evidence, labels.fine), floors, strict=True):
            own = rows & (claims.probability >= floor)
            arguments = claims.probability[own], claims.wrong[own], labels.take(own)
            found.append(least_probability(*arguments, self.max_error, endless))
        return found[0], found[1]

    def _claims(self, evidence: pd.DataFrame, fine: np.ndarray) -> tuple["_Claims", "_Claims"]:
        """Those about classes, and those about groups."""
        groups = self.task.groups()
        true_group = np.full(len(fine), -1)
        if groups is not None:
            known = (fine >= 0) & (fine < len(groups))
            true_group[known] = groups.numpy()[fine[known]]
        return (
            _Claims(evidence["probability"].to_numpy(), evidence["predicted"].to_numpy() != fine),
            _Claims(evidence["of_group"].to_numpy(), evidence["group"].to_numpy() != true_group),
        )


class _Claims(NamedTuple):
    """The probability (B) of each burst's answer, and whether (B) its label, if it has one, says otherwise."""

    probability: np.ndarray
    wrong: np.ndarray

    def borne_out(self, tested: np.ndarray, threshold: float, max_error: float) -> bool:
        """Whether the tested answers that reach the threshold keep to `max_error`."""
        wrong = self.wrong[tested & (self.probability >= threshold)]
        return bool(wrong.sum() <= max_error * len(wrong))


def is_unknown(evidence: pd.DataFrame, novelty: float) -> np.ndarray:
    """(N): whether each image is set aside, or has more than that novelty."""
    return evidence["aside"].to_numpy() | (evidence["novelty"].to_numpy() > novelty)
