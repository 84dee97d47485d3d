"""Accuracies, from the outputs of a pass over labelled images."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fgdg.evaluation.folds import numbered_groups
from fgdg.evaluation.outputs import Outputs
from fgdg.images.task import Task

METRICS = ("top1", "top5", "mean_class", "coarse", "macro_f1", "worst_group")


class Evaluation(NamedTuple):
    """A model's `score` on the validation images and on the test images, and the outputs that each came from."""

    val: dict[str, Any] | None = None
    val_outputs: Outputs | None = None
    test: dict[str, Any] | None = None
    test_outputs: Outputs | None = None


def score(outputs: Outputs, task: Task) -> dict[str, Any]:
    """`METRICS` from 0 to 1 and the number of images `n`, over all the images and under `domains` for each domain.

    `mean_class` (recall) and `macro_f1` average over the classes that have images, as WILDS does. `worst_group` is the
    lowest top-1 of a subgroup, or of a domain if the rows name no subgroups. A metric that does not apply is None:
    top-5 with five classes or fewer, `coarse` without groups, and `worst_group` with one group.
    `mean_class_n` is how many images, spread evenly over the classes, would measure `mean_class` as exactly.
    If the rows have bursts, `independent_n` is how many independent images would measure `top1` as exactly.
    """
    fine, predicted, groups = outputs.fine, outputs.predicted, task.groups()
    judged = pd.DataFrame({"fine": fine.numpy(), "predicted": predicted.numpy(), "top1": (fine == predicted).numpy()})
    if len(task.classes) > 5:
        judged["top5"] = (outputs.top == fine[:, None]).any(1).numpy() | judged["top1"]
    if groups is not None:
        judged["coarse"] = (groups[fine] == groups[predicted]).numpy()
    domains, subgroups = outputs.rows["domain"], outputs.rows.get("subgroup")
    named = subgroups is not None and (subgroups != "").any()
    judged["subgroup"] = subgroups.mask(subgroups == "") if named else domains
    if "burst" in outputs.rows:
        judged["burst"] = numbered_groups(outputs.rows["burst"], len(judged))
    each = {str(name): _scores(rows) for name, rows in judged.groupby(domains, sort=False)}
    return _scores(judged) | {"domains": each}


def logged_scores(stage: str, scores: dict[str, Any] | None) -> dict[str, float]:
    """What a logger is given of `score`, under names such as `val/top1` and `test/sketch/top1`."""
    if scores is None:
        return {}
    parts = {stage: scores} | {f"{stage}/{name}": own for name, own in scores["domains"].items()}
    values = {f"{prefix}/{name}": own.get(name) for prefix, own in parts.items() for name in METRICS}
    return {name: value for name, value in values.items() if value is not None}


def independent_images(right: np.ndarray, burst: np.ndarray) -> int:
    """The effective size of a sample (N) whose bursts err together, by the variance among them.

    It is at most N, and at least what bursts of identical frames would be worth.
    """
    burst = pd.factorize(burst)[0]
    sizes = np.bincount(burst)
    least = len(right) ** 2 / (sizes**2).sum()
    spread = ((np.bincount(burst, right) - sizes * right.mean()) ** 2).sum()
    if spread == 0:
        return round(least)
    return round(float(np.clip(len(right) ** 2 * right.var() / spread, least, len(right))))


def _scores(judged: pd.DataFrame) -> dict[str, Any]:
    fine, predicted, right = (judged[column].to_numpy() for column in ("fine", "predicted", "top1"))
    size = max(fine.max(), predicted.max()) + 1
    support, guesses, hits = (np.bincount(classes, minlength=size) for classes in (fine, predicted, fine[right]))
    present, by_subgroup = support > 0, judged.groupby("subgroup")["top1"].mean()

    def share(column: str) -> float | None:
        return int(judged[column].sum()) / len(judged) if column in judged else None

    independent = independent_images(right, judged["burst"].to_numpy()) if "burst" in judged else len(judged)
    scores = {
        "top1": share("top1"),
        "top5": share("top5"),
        "mean_class": float((hits[present] / support[present]).mean()),
        "coarse": share("coarse"),
        "macro_f1": float((2 * hits[present] / (support + guesses)[present]).mean()),
        "worst_group": float(by_subgroup.min()) if len(by_subgroup) > 1 else None,
        "n": len(judged),
        "mean_class_n": round(present.sum() ** 2 / (1 / support[present]).sum() * (independent / len(judged))),
    }
    return scores if independent == len(judged) else scores | {"independent_n": independent}
