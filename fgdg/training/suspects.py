"""What only the images' content shows: labels that are probably wrong, and one photo in two places."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn.functional import normalize

from fgdg.data import DomainData, Task
from fgdg.data.splits import joined_groups
from fgdg.evaluation.duplicates import near_duplicates
from fgdg.evaluation.label_errors import wrong_labels
from fgdg.evaluation.looks import choose_look, choosing_rows
from fgdg.formats.yaml_text import read_yaml
from fgdg.methods.linear_probe import LinearProbe
from fgdg.model.devices import choose_device
from fgdg.training.recipes import CONFIGS

log = logging.getLogger(__name__)

_ACROSS = {"domain": "in two domains", "split": "in two splits", "label": "under two labels"}


@dataclass
class Suspects:
    """Each table refers to images by their numbers in `rows`.

    Args:
        rows: The images that were embedded.
        labels: The least likely first: `row`, the `probability` of its label, the class that is `suggested`, and the
            rows that are `typical_of_label` and `typical_of_suggested`.
        duplicates: The most alike first: the rows `first` and `second`, their `similarity`, and `where` they are.
    """

    rows: pd.DataFrame
    labels: pd.DataFrame
    duplicates: pd.DataFrame

    def label_table(self) -> pd.DataFrame:
        """The path, label, suggested class, probability of the label and domain of each suspect."""
        rows = self.rows.loc[self.labels["row"]].set_axis(self.labels.index)
        return rows[["path", "label"]].join(self.labels[["suggested", "probability"]]).join(rows["domain"])

    def duplicate_table(self) -> pd.DataFrame:
        """The two paths of each pair, where they are, and their similarity."""
        paths = self.rows["path"].to_numpy()
        pairs = {"path": paths[self.duplicates["first"]], "other_path": paths[self.duplicates["second"]]}
        return pd.DataFrame(pairs).join(self.duplicates[["where", "similarity"]])


def find_suspects(data: DomainData, rows: pd.DataFrame, changes: Mapping[str, Any]) -> Suspects:
    """Embed `rows`, which have the index's columns, `burst` and `copy`, and compare them.

    The model is the quick recipe's, with `changes`, so that a `fit` afterwards finds its features in the cache.
    """
    quick, views = read_yaml(CONFIGS / "quick.yaml"), data.views
    if "backbone" not in changes:
        views = replace(views, size=quick["data"]["init_args"]["image_size"])
    arguments = quick["model"]["init_args"] | dict(changes) | {"class_names": "ignore"}
    model = LinearProbe(Task(["any", "other"], image_size=views.size), **arguments)
    if not model.pretrained:
        log.warning("the backbone has random weights, so its view of the labels is worth little")
    model.to(choose_device("auto"))
    features, readable, _ = model.embed(data.inputs(rows), data.batch_size, views, looks=model.looks)
    features = features.unflatten(1, (len(model.looks), -1))
    rows = rows[readable].reset_index(drop=True)
    return Suspects(rows, _labels(rows, features, model.looks, data.seed), _duplicates(rows, features[:, 0]))


def _labels(rows: pd.DataFrame, tried: Tensor, looks: Sequence[float], seed: int) -> pd.DataFrame:
    """`tried` (N, L, D) holds the features of each look. The labels are judged by the one that `fit` would choose."""
    labelled = rows[rows["label"] != ""]
    numbers = labelled.index.to_numpy(copy=True)
    fine, classes = pd.factorize(labelled["label"], sort=True)
    if len(classes) < 2:
        return pd.DataFrame(columns=["row", "probability", "suggested", "typical_of_label", "typical_of_suggested"])
    # A copy of an image, or another box in it, must not vouch for its label.
    groups = joined_groups(labelled["burst"], labelled["copy"].mask(labelled["copy"] == "", labelled["path"]))
    sample = choosing_rows(labelled["label"])
    chosen = choose_look(tried[numbers[sample]], looks, fine[sample], len(classes), groups=groups[sample], seed=seed)
    features = tried[:, looks.index(chosen.look)]
    found = wrong_labels(features[numbers], fine, len(classes), groups, seed)
    typical = np.zeros(len(classes), int)
    for number in {*fine[found.index], *found["suggested"]}:
        unit = normalize(features[members := numbers[fine == number]], dim=1)
        typical[number] = members[int((unit @ unit.mean(0)).argmax())]
    return pd.DataFrame(
        {
            "row": numbers[found.index],
            "probability": found["probability"].to_numpy(),
            "suggested": classes[found["suggested"].to_numpy()],
            "typical_of_label": typical[fine[found.index]],
            "typical_of_suggested": typical[found["suggested"]],
        }
    )


def _duplicates(rows: pd.DataFrame, features: Tensor) -> pd.DataFrame:
    """Pairs within one class of one split do no harm, and files with the same bytes are reported already."""
    pairs = near_duplicates(features).astype({"first": int, "second": int})
    first, second = (rows.loc[pairs[side]].reset_index(drop=True) for side in ("first", "second"))
    differs = [(first[name] != second[name]) & (first[name] != "") & (second[name] != "") for name in _ACROSS]
    pairs["where"] = np.select(differs, list(_ACROSS.values()), "")
    same_bytes = (first["copy"] != "") & (first["copy"] == second["copy"])
    return pairs[(pairs["where"] != "") & ~same_bytes].reset_index(drop=True)
