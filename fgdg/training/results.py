"""A run's `results.json` and `predictions.json`."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fgdg.data import DomainData, Task
from fgdg.evaluation.outputs import Outputs
from fgdg.evaluation.scores import METRICS, Evaluation
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.files import FORMATS
from fgdg.formats.predictions import FILE, RunPredictions
from fgdg.methods import Method
from fgdg.training import provenance
from fgdg.training.defaults import non_default
from fgdg.version import __version__


def collect(command: str, model: Method, data: DomainData, checkpoint: Checkpoint, found: Evaluation) -> dict[str, Any]:
    """The results of `model`, which holds the weights of `checkpoint`, without the hardware."""
    targets, described = data.roles[1], data.description()
    selection = checkpoint.data["arguments"]["selection"] if checkpoint.data else "last"
    validated = found.val if selection == "source_val" else None
    tested = found.val["domains"] if command == "validate" and not validated and found.val else {}
    tested = tested | (found.test["domains"] if found.test else {})
    return {
        "format": FORMATS["results"],
        "command": command,
        "method": Method.registry.shown(checkpoint.method["name"]),
        "backbone": model.hparams["backbone"],
        "seed": checkpoint.seed,
        "sources": model.task.sources,
        "classes": model.task.classes,
        "selection": selection,
        "protocol": _protocol(model, checkpoint),
        "epoch": checkpoint.epochs,
        "val": validated or {**dict.fromkeys(METRICS), "n": 0, "domains": {}},
        "targets": {name: scores for name, scores in tested.items() if name in targets},
        "source_test": {name: scores for name, scores in tested.items() if name not in targets},
        "skipped": data.skipped,
        "needs": model.needs.makeup._asdict(),
        "split": checkpoint.split["digest"] if checkpoint.data else None,
        "settings": {"model": checkpoint.method, "data": described, **checkpoint.settings},
        "non_default": [
            *non_default("model", type(model), checkpoint.method["arguments"]),
            *non_default("data", type(data), described["arguments"]),
        ],
        "versions": {"fgdg": __version__} | {name: version(name) for name in ("torch", "lightning", "timm")},
        "commit": provenance.commit(),
    }


def _protocol(model: Method, checkpoint: Checkpoint) -> str:
    """Whether the model has seen a target's images: never, in training, or afterwards."""
    if not model.task.adapted_to:
        return "generalization"
    trained = checkpoint.data["arguments"] if checkpoint.data else {}
    in_training = trained.get("protocol") == "adaptation" and trained["targets"] == model.task.adapted_to
    return "unlabelled_targets" if in_training else "adapted"


def save_predictions(outputs: Outputs, task: Task, folder: Path) -> None:
    """Write what the model said of each test image into a run's folder."""
    rows = outputs.rows
    label, predicted = ([task.classes[fine] for fine in each.tolist()] for each in (outputs.fine, outputs.predicted))
    groups = rows["burst"].str.removeprefix("group ").tolist() if "burst" in rows else [""] * len(rows)
    RunPredictions(rows["path"].tolist(), rows["domain"].tolist(), label, predicted, groups).write(folder / FILE)
