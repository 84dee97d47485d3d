"""What a checkpoint has been trained on, so that nothing is validated on it."""

import logging
from pathlib import Path

import pandas as pd
import torch

from fgdg.data import DomainData
from fgdg.data.bursts import learnt_rows
from fgdg.data.resuming import stored_rows
from fgdg.evaluation.probe import fit_probe
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.learnt import DIGEST_LENGTH, unpacked
from fgdg.formats.reference import Reference
from fgdg.images.pictures import contents
from fgdg.model.model import Model
from fgdg.model.passes import on_device

log = logging.getLogger(__name__)

_HEAD_IMAGES, _A_CLASS = 4000, 20
"""How many images a head is fitted on again: the more of these two."""


def learnt_by_backbone(checkpoint: Checkpoint, data: DomainData) -> frozenset[str]:
    """The digests of the files that have changed its backbone. `data` is searched for those that it only names."""
    if checkpoint.method["name"] == "LinearProbe":
        return unpacked(checkpoint.data_state.get("inherited", ""))
    return learnt_by_model(checkpoint, data)


def learnt_by_model(checkpoint: Checkpoint, data: DomainData) -> frozenset[str]:
    """The digests of all the files that it was trained on, also in the runs that it started from."""
    state = checkpoint.data_state
    if not state or checkpoint.method["arguments"].get("class_names") == "only":
        return frozenset()
    own = unpacked(state["trained"]) if state.get("trained") else _found_by_name(checkpoint, data)
    return own | unpacked(state.get("inherited", ""))


def has_fitted_head(checkpoint: Checkpoint, data: DomainData) -> bool:
    """Whether its head alone may have been fitted on images that `data` validates or tests on."""
    rows = data.rows
    scored = rows["split"].isin(["val", "test"])
    if (rows["digest"] == "").any():
        rows = rows.assign(digest=_digests(data.inputs(rows)))
    known = learnt_rows(rows, learnt_by_model(checkpoint, data))
    return bool(checkpoint.record.get("adaptation") or known[scored].any()) and bool(scored.any())


def fit_head_again(model: Model, data: DomainData, device: torch.device) -> None:
    """Solve the head on a bounded sample of the training images alone."""
    if model.linear_head is None:
        model.head.reset_parameters()
        return
    classes = pd.Index(model.task.classes)
    rows = data.rows[data.rows["split"] == "train"]
    rows = rows.assign(fine=classes.get_indexer(rows["label"]))
    order = Reference.balanced(torch.tensor(rows["fine"].to_numpy()))
    rows = rows.iloc[order[: max(_HEAD_IMAGES, _A_CLASS * len(classes))].numpy()]
    with on_device(model, device):
        features, readable, _ = model.embed(data.inputs(rows), data.batch_size, data.views)
    rows = rows[readable]
    probe = fit_probe(features, rows["fine"], len(classes), groups=rows["burst"], domains=rows["domain"])
    model.head.load_state_dict({"weight": probe.weight, "bias": probe.bias})
    log.info("that head knows images that this run scores, so it is fitted again without them")


def _found_by_name(checkpoint: Checkpoint, data: DomainData) -> frozenset[str]:
    """A benchmark's run, and one of format 1, stores paths. Each is looked up where it was, and else in `data`."""
    assert checkpoint.data is not None
    arguments = checkpoint.data["arguments"]
    root = Path(arguments.get("root") or Path(arguments.get("manifest") or "").parent)
    table = data.index.table
    if "rows" in checkpoint.data_state:
        rows = stored_rows(checkpoint.data_state["rows"], table)
        paths = rows["path"][rows["split"] == "train"].unique()
    else:  # Release 0.1 names only the validation images.
        held_out = table["path"].isin(checkpoint.split["val"]) | (table["split"] == "test")
        paths = table["path"][table["domain"].isin(checkpoint.task["sources"]) & ~held_out].unique()
    in_place = [path for path in paths if (root / path).is_file()]
    moved = table[table["path"].isin(set(paths).difference(in_place))]
    return frozenset(_digests([root / path for path in in_place] + data.inputs(moved)))


def _digests(images: list) -> list[str]:
    return [content[:DIGEST_LENGTH] for content in contents(images)]
