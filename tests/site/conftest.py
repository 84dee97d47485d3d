import csv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fgdg

# Each class is a colour. The two reds are near enough to be confused.
COLOURS = {
    "<b>": ("reds", (170, 70, 70)),
    "=1+1": ("reds", (170, 86, 70)),
    "héron": ("greens", (70, 170, 70)),
    "yellow warbler": ("greens", (130, 170, 70)),
    "blue jay": ("blues", (70, 70, 170)),
    "07": ("blues", (70, 130, 170)),
    "newcomer": ("purples", (170, 60, 170)),
}
CLASSES = list(COLOURS)[:-1]


def paint(folder, names, count, seed, tint=(0, 0, 0)):
    """Write `count` images of each class, and give the class of each file."""
    draws, truth = np.random.default_rng(seed), {}
    folder.mkdir(parents=True)
    for name in names:
        for _ in range(count):
            pixels = np.add(COLOURS[name][1], tint) + draws.normal(0, 4, 3) + draws.normal(0, 6, (8, 8, 3))
            truth[file := str(folder / f"{len(truth):03}.png")] = name
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file)
    return truth


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    """A probe on colours, and folders that are `alike` its source, `tinted`, or hold a `novel` class."""
    root = tmp_path_factory.mktemp("sites")
    source = paint(root / "source", CLASSES, 30, 0)
    rows = pd.DataFrame([(file, name, COLOURS[name][0]) for file, name in source.items()])
    run = fgdg.fit(
        rows.set_axis(["path", "label", "coarse"], axis=1),
        backbone="test_resnet",
        model={"pretrained": False},
        data={"image_size": 16},
        trainer={"accelerator": "cpu"},
        figures=False,
        output=root / "runs",
    )
    truth = paint(root / "alike", CLASSES, 25, 1) | paint(root / "novel", ["newcomer"], 12, 2)
    truth |= paint(root / "tinted", CLASSES, 25, 3, tint=(32, 24, 0))

    def accuracy(model, folder):
        table = model.predict(folder)
        return (table["label"] == table["path"].map(truth)).mean()

    def fill(file, truth=truth):
        """Fill in a table of `assess` with the truth."""
        header, *rows = csv.reader(Path(file).read_text(encoding="utf-8-sig").splitlines())
        with Path(file).open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([header, *([path, truth[path], *rest] for path, _, *rest in rows)])
        return file

    def table(paths):
        return pd.DataFrame({"path": list(paths), "label": [truth[path] for path in paths]})

    folders = {name: root / name for name in ("source", "alike", "novel", "tinted")}
    helpers = {"accuracy": accuracy, "fill": fill, "table": table}
    return SimpleNamespace(ckpt=run.checkpoint, model=run.model, truth=truth, **helpers, **folders)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder."""
    monkeypatch.chdir(tmp_path)
