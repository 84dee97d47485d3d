"""Scoring a trained model on labelled images."""

from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.data import DomainData, Task
from fgdg.data.sources import describe_source
from fgdg.errors import FgdgError, listing, setting
from fgdg.evaluation.outputs import Outputs
from fgdg.evaluation.scores import score
from fgdg.formats.checkpoint import Checkpoint
from fgdg.model.loading import open_model
from fgdg.model.model import Model


def evaluate(
    model: Model | str | Path,
    source: Any,
    *,
    data: dict[str, Any] | None = None,
    batch_size: int = 32,
    device: str = "auto",
) -> dict[str, Any]:
    """Score a model on every labelled image of `source`, whatever its domains and splits are called.

    ```python
    fgdg.evaluate(run.model, "other_photos")["top1"]
    ```

    Args:
        model: A model, or its checkpoint.
        source: A folder, a manifest, a DataFrame, a dict of Datasets or a data module, as for `fit`.
        data: Arguments of the data module, such as `{"unseen_classes": "skip"}`.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.

    Returns:
        `top1`, `top5`, `mean_class`, `coarse`, `macro_f1` and `worst_group`, from 0 to 1, and the number of images
        `n`. `domains` has the same for each domain, and `skipped` counts the images that were left out.
    """
    model = open_model(model, device)
    module = module_for(source, data).for_model(model.task, everything=True)
    outputs = run_on_rows(model, module, module.test_rows, batch_size)
    return score(outputs, model.task) | {"skipped": module.skipped}


def module_for(source: Any, arguments: dict[str, Any] | None = None) -> DomainData:
    """The data module that reads `source`."""
    if isinstance(source, DomainData):
        return source.replaced(**arguments) if arguments else source
    cls, own = describe_source(source)
    # The pass finds an unreadable image by itself.
    given: dict[str, Any] = {"verify": False, **(arguments or {})}
    return cls(**own, **given)


def run_on_rows(model: Model, data: DomainData, rows: pd.DataFrame, batch_size: int = 32) -> Outputs:
    """The outputs for labelled rows of a data module."""
    known = rows.filter(["path", "domain", "group", "burst", "subgroup"])
    known = known.assign(fine=pd.Index(model.task.classes).get_indexer(rows["label"]))
    outputs, problems = model.run(data.inputs(rows), batch_size, known)
    if problems and data.unreadable != "skip":
        raise FgdgError(
            f"{len(problems)} of {len(rows)} images cannot be read",
            next(iter(problems.values())),
            f"repair them, or set {setting('data.unreadable', 'skip')}",
        )
    return outputs


def stored_data(
    checkpoint: Checkpoint, task: Task, changes: dict[str, Any], val_paths: list[str] | None = None
) -> DomainData:
    """The data of a checkpoint's run, to score its targets, or else its validation images."""
    if checkpoint.data is None:
        raise FgdgError(f"{checkpoint.path} was not trained on an fgdg data module", "use it through fgdg.load_model")
    name, arguments = checkpoint.data["name"], checkpoint.data["arguments"]
    if unknown := set(changes) - {*arguments, "bursts", "detections", "min_detection"}:
        raise FgdgError(f"the run's data, {name}, has no argument {listing(unknown)}", f"set {setting('data.root')}")
    # Only a sample is decoded, and an unreadable image in it is passed over.
    own = {"image_size": task.image_size, "test_crop": task.test_crop, "verify": False}
    data = DomainData.registry.require(name)(**arguments | own | changes)
    return data.for_model(task, val_paths or (None if data.given_targets else checkpoint.split["val"] or None))
