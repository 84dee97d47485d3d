"""What leaving float32, or fgdg, changes: `python -m benchmarks.export MANIFEST... [--sample 6] [--program]`.

The default model is fitted for each direction of `benchmarks.suite`, and run on a few target images of each class: in
float32, in the precision that `predict` takes here, and with the weights of an int8 export. `--program` compares the
manual's ONNX program with `predict`, on those images and on copies of 12 megapixels.
"""

import logging
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

import fgdg
from benchmarks.measure import hardware
from benchmarks.predict import enlarge
from benchmarks.suite import Direction, directions, gain, markdown, solved, suite_parser, top1
from fgdg.evaluation.answers import Answerer
from fgdg.images.reading import read_image
from fgdg.model.export_graph import Answers, Classifier
from fgdg.model.export_int8 import rounded
from fgdg.model.model import Model


def _fitted(direction: Direction, per_class: int) -> tuple[Model, pd.DataFrame]:
    """The default model, and the sample of the target."""
    rows = direction.rows[direction.rows["domain"] == direction.target]
    return solved(direction), rows.sample(frac=1, random_state=0).groupby("label").head(per_class)


def _answers(classifier: Classifier, features: Tensor, rows: pd.DataFrame) -> pd.DataFrame:
    with torch.no_grad():
        logits, _, _, status = classifier.from_features(features)
    label = np.array(classifier.model.task.classes)[logits.argmax(1)]
    return pd.DataFrame({"label": label, "status": status, "right": label == rows["label"], "group": rows["path"]})


def _changed(found: Sequence[pd.DataFrame], baseline: Sequence[pd.DataFrame]) -> list[str]:
    new, old = (pd.concat(each, ignore_index=True) for each in (found, baseline))
    return [f"{(new[column] != old[column]).sum()} of {len(new)}" for column in ("label", "status")]


def precision_table(chosen: Sequence[Direction], per_class: int) -> str:
    """The mean accuracy in each precision, and how many answers differ from float32's."""
    found: dict[str, list[pd.DataFrame]] = {}
    for direction in chosen:
        model, rows = _fitted(direction, per_class)
        answerer = Answerer(model.task, model.reference, model.temperature, 0.05)
        small = Classifier(rounded(model), Answers(answerer, answerer.thresholds))
        images = [read_image(path) for path in rows["path"]]  # In memory, they get nothing from the cache.
        features = {f"`predict` ({model.pass_precision})": model.embed(images).features}
        model.asked_precision = small.model.asked_precision = "float32"
        features = {"float32": model.embed(rows["path"].tolist()).features} | features
        features["int8 export"] = small.model.embed(images).features
        for name, values in features.items():
            found.setdefault(name, []).append(_answers(small, values, rows))
    exact = found["float32"]
    table = [
        [name, f"{top1(each):.1f}", "{:+.1f} ± {:.1f}".format(*gain(each, exact)), *_changed(each, exact)]
        for name, each in found.items()
    ]
    return markdown(["Precision", "Mean top-1", "Gain", "Other labels", "Other statuses"], table)


def program_table(chosen: Sequence[Direction], per_class: int, large: int) -> str:
    """How many answers of the manual's program differ from those of `predict`."""
    page = (Path(__file__).parents[1] / "docs" / "using.md").read_text(encoding="utf-8")
    program = re.search(r"(?s)## ONNX.*?```python\n(.*?)```", page)[1]
    table = []
    for direction in chosen:
        model, rows = _fitted(direction, per_class)
        with tempfile.TemporaryDirectory() as scratch:
            fgdg.export(model, Path(scratch, "model.onnx"))
            copies = {path: Path(scratch, f"{number}.jpg") for number, path in enumerate(rows["path"][:large])}
            for path, copy in copies.items():
                enlarge(path, copy)
            for name, paths in {"as they are": rows["path"].tolist(), "12 megapixels": list(copies.values())}.items():
                printed = subprocess.check_output([sys.executable, "-c", program, *paths], cwd=scratch, text=True)
                found = pd.DataFrame([line.split("\t")[1:] for line in printed.splitlines()])
                expected = fgdg.predict(model, paths, bursts="off")
                expected["status"] = expected["status"].replace("sure", "likely")  # A file knows no pile.
                changed = _changed([found.set_axis(["label", "status"], axis=1)], [expected])
                table.append([direction.set, f"{direction.source} → {direction.target}", name, *changed])
    return markdown(["Set", "Direction", "Images", "Other labels", "Other statuses"], table, 3)


def main() -> None:
    """Print the table."""
    parser = suite_parser(__doc__)
    parser.add_argument("--sample", type=int, default=6, help="target images of each class")
    parser.add_argument("--program", type=int, nargs="?", const=24, metavar="LARGE", help="with that many copies")
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    chosen = directions(args.manifests, args.pairs, args.per_class)
    print(program_table(chosen, args.sample, args.program) if args.program else precision_table(chosen, args.sample))
    print(hardware())


if __name__ == "__main__":
    main()
