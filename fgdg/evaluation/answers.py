"""Answering only what a model can: the class, or else its group, or else nothing."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fgdg.evaluation.novelty import fit_novelty
from fgdg.evaluation.outputs import Outputs
from fgdg.formats.reference import Reference

if TYPE_CHECKING:
    from fgdg.images.task import Task

STATUSES = ("sure", "group", "unsure", "unknown")
_FAMILIAR = 0.99
"""The share of images of known classes that are not called unknown."""
_MOST_DOUBT = 4
"""No sure image has a chance of error above this many times the allowed share, however easy the others are."""
_FEWEST_FOR_NOVELTY = 20


class Thresholds(NamedTuple):
    """The least probability of a `sure` class and of a `group`, and the most `novelty` that is not unknown."""

    sure: float
    group: float
    novelty: float


class Answerer:
    """Gives each image a status. Its thresholds are set on held-out source images, until `set_thresholds` sets others.

    Args:
        task: The classes, and their groups at the coarse level.
        reference: It must hold logits.
        temperature: The model's.
        max_error: The share of the answers that may be wrong.
        excluded: (classes), those that do not occur at the site.
    """

    def __init__(
        self, task: "Task", reference: Reference, temperature: float, max_error: float, excluded: Tensor | None = None
    ) -> None:
        self.task, self.reference, self.temperature, self.max_error = task, reference, temperature, max_error
        self.allowed = torch.ones(len(task.classes), dtype=torch.bool) if excluded is None else ~excluded
        self.novelty, novelty = fit_novelty(reference, tuple(self.allowed.tolist()))
        fine = reference.fine[: len(reference.logits)]
        rows = pd.DataFrame({"fine": fine.numpy(), "row": range(len(fine))})
        self.held_out = Outputs(rows, reference.logits, None, excluded).take(self.allowed[fine])
        """The held-out source images of the allowed classes. The column `row` is their place in the reference."""
        self.held_out_novelty = novelty[self.allowed[fine]].numpy()
        self.thresholds = Thresholds(math.inf, math.inf, math.inf)
        self.set_thresholds(self.evidence(self.held_out, novelty[self.allowed[fine]]), self.held_out.fine.numpy())

    def evidence(self, outputs: Outputs, novelty: Tensor | None = None) -> pd.DataFrame:
        """For each image its likeliest class and likeliest group, as numbers, with their probabilities, and novelty."""
        outputs, groups = replace(outputs, excluded=self.held_out.excluded), self.task.groups()
        classes, shares = torch.zeros(2, len(outputs), dtype=torch.long), torch.zeros(2, len(outputs))
        for rows, logits in outputs.blocks():
            probabilities = (logits / self.temperature).softmax(1)
            shares[0, rows], classes[0, rows] = probabilities.max(1)
            if groups is not None:
                sums = torch.zeros_like(probabilities).index_add_(1, groups, probabilities)
                # A group of one class is no broader an answer than that class.
                sums[:, torch.bincount(groups[self.allowed], minlength=len(groups)) < 2] = 0
                shares[1, rows], classes[1, rows] = sums.max(1)
        columns = {"predicted": classes[0], "probability": shares[0], "group": classes[1], "of_group": shares[1]}
        columns["novelty"] = self.novelty(outputs.features) if novelty is None else novelty
        return pd.DataFrame({name: values.numpy() for name, values in columns.items()})

    def set_thresholds(self, evidence: pd.DataFrame, fine: np.ndarray) -> None:
        """Set them on a random sample of labelled images. A negative class is one that the model does not have."""
        known = evidence["novelty"][fine >= 0].dropna()
        enough = len(known) >= _FEWEST_FOR_NOVELTY or (len(known) and self.thresholds.novelty == math.inf)
        novelty = float(known.quantile(_FAMILIAR)) if enough else self.thresholds.novelty
        answered = ~(evidence["novelty"] > novelty).to_numpy()
        evidence, fine, groups = evidence[answered], fine[answered], self.task.groups()
        sure = least_probability(evidence["probability"], evidence["predicted"] != fine, self.max_error)
        group = math.inf
        if groups is not None:
            wrong = evidence["group"] != np.where(fine >= 0, groups.numpy()[fine], -1)
            # Only doubtful images get a group, and too few of those are labelled to measure their error apart.
            group = max(least_probability(evidence["of_group"], wrong, self.max_error), 1 - self.max_error)
        self.thresholds = Thresholds(max(sure, 1 - _MOST_DOUBT * self.max_error), group, novelty)

    def answers(self, evidence: pd.DataFrame) -> pd.DataFrame:
        """The columns `answer`, `status` and `novelty`."""
        sure, group, novelty = self.thresholds
        tests = [evidence["novelty"] > novelty, evidence["probability"] >= sure, evidence["of_group"] >= group]
        status = np.select(tests, ["unknown", "sure", "group"], "unsure")
        answer = np.array(self.task.classes, object)[evidence["predicted"]]
        answer[status != "sure"] = None
        if self.task.coarse_level is not None:
            names = np.array(sorted(set(self.task.levels[self.task.coarse_level])), object)
            answer = np.where(status == "group", names[evidence["group"]], answer)
        return pd.DataFrame({"answer": answer, "status": status, "novelty": evidence["novelty"].astype(float)})


def least_probability(probability: pd.Series, wrong: pd.Series, max_error: float) -> float:
    """The lowest threshold at which the n images that reach it have (errors + 1) / (n + 1) ≤ `max_error`.

    The added error stands for the next image, as in conformal risk control. It is infinite if there is no such n.
    """
    order = np.argsort(-probability.to_numpy(), kind="stable")
    ordered, errors = probability.to_numpy()[order], wrong.to_numpy()[order].cumsum()
    last_of_equals = np.diff(ordered, append=-np.inf) < 0
    holds = (errors + 1 <= max_error * (np.arange(len(errors)) + 2) + 1e-9) & last_of_equals
    return float(ordered[holds][-1]) if holds.any() else math.inf
