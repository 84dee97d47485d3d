"""Time and memory at iNaturalist's size: `python -m benchmarks.size scoring`, `figures` or `assess`.

The features and images are made up. Whatever has its peak memory measured runs in a process of its own.
"""

import argparse
import logging
import math
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from PIL.ExifTags import Base

import fgdg
from benchmarks.measure import Ratio, table

_WIDTH = 768
"""That of the quick recipe's features."""
_SITE_CLASSES = 200
_SMALL = {
    "model": {"pretrained": False},
    "data": {"image_size": 32, "verify": False},
    "trainer": {"accelerator": "cpu"},
}


def _with_peak(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    result = job(*arguments)
    status = Path("/proc/self/status")  # On Linux, `getrusage` counts the parent's peak too.
    if status.exists():
        return result, int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def _alone(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """What the job gives in a new process, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, job, *arguments).result()


def _score(images: int, classes: int) -> dict[str, tuple[float, float]]:
    """Each pass's seconds with and without making the logits, which are too many to hold."""
    from fgdg.data import Task
    from fgdg.evaluation.calibration import fit_temperature
    from fgdg.evaluation.outputs import Head, Outputs
    from fgdg.evaluation.scores import score

    torch.manual_seed(0)
    head, fine = Head(torch.randn(classes, _WIDTH) / _WIDTH**0.5, torch.zeros(classes)), torch.arange(images) % classes
    features = head.weight[fine].mul_(4).add_(torch.randn(images, _WIDTH))
    rows = pd.DataFrame({"fine": fine.numpy(), "domain": [f"site {place % 300}" for place in range(images)]})
    levels = {"genus": [str(place // 5) for place in range(classes)]}
    task = Task(list(map(str, range(classes))), levels, "genus", ["source"], 224, 1.0)
    making: list[float] = []

    class TimedHead(Head):
        def __call__(self, features: torch.Tensor) -> torch.Tensor:
            start, logits = time.perf_counter(), Head.__call__(self, features)
            making.append(time.perf_counter() - start)
            return logits

    def softmax(outputs: Outputs) -> None:
        for _, logits in outputs.blocks():
            logits.softmax(1)

    seconds = {}
    for name, job in {"softmax": softmax, "scoring": lambda each: (score(each, task), fit_temperature(each))}.items():
        making.clear()
        start = time.perf_counter()
        job(Outputs(rows, features, TimedHead(*head)))
        whole = time.perf_counter() - start
        seconds[name] = whole, whole - sum(making)
    return seconds


def _scoring(images: int, classes: int) -> list[Ratio]:
    seconds, peak = _alone(_score, images, classes)
    name = f"scores and temperature of {images:,} images, {classes:,} classes and 300 domains / a softmax of the logits"
    return [
        Ratio(name, seconds["scoring"][1], seconds["softmax"][1], at_most=20),
        Ratio("the same, as both make the logits from the features", seconds["scoring"][0], seconds["softmax"][0]),
        Ratio("their peak memory / 2 GB", peak, 2, "GB", at_most=1),
    ]


def _draw(folder: Path, fine: np.ndarray) -> list[str]:
    """A small file for each class number: that class's pattern under noise."""
    draws, files = np.random.default_rng(0), [str(folder / f"{place}.bmp") for place in range(len(fine))]
    patterns = draws.integers(0, 160, (fine.max() + 1, 4, 4, 3))
    for file, number in zip(files, fine, strict=True):
        Image.fromarray((patterns[number] + draws.integers(0, 96, (4, 4, 3))).astype(np.uint8)).save(file)
    return files


def _fit(rows: pd.DataFrame, output: Path, method: str | None) -> int:
    steps = {"trainer": _SMALL["trainer"] | {"max_epochs": 1, "limit_train_batches": 4}} if method else {}
    backbone = "test_resnet" if method else "test_vit"
    run = fgdg.fit(rows, method=method, backbone=backbone, targets=["b"], output=output, **_SMALL | steps)
    return len(list(run.folder.glob("figures/*.png")))


def _figures(scratch: Path, classes: int) -> list[Ratio]:
    fine, ratios = np.arange(3 * classes) % classes, []
    rows = pd.DataFrame(
        {"path": _draw(scratch, fine), "label": fine.astype(str), "coarse": [f"g{n // 5}" for n in fine]}
    )
    rows["domain"] = np.where(rows.index < 2 * classes, "a", "b")
    for method in (None, "HSSH"):
        drawn, peak = _alone(_fit, rows, scratch / "runs", method)
        name = f"fit of {method or 'LinearProbe'} on {classes:,} classes and {len(rows):,} images, with {drawn} figures"
        ratios.append(Ratio(f"{name}: peak memory / 4 GB", peak, 4, "GB", at_most=1))
    return ratios


def _backbone() -> torch.nn.Module:
    """One linear layer, which fills the cache quickly with features as wide as the quick recipe's."""
    return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(4), torch.nn.Flatten(), torch.nn.Linear(48, _WIDTH))


def _photograph(folder: Path, bursts: range) -> list[str]:
    """Three small JPEG files for each burst, from 20 cameras: a class's pattern, the burst's own, and noise."""
    patterns = np.random.default_rng(0).integers(0, 128, (_SITE_CLASSES, 4, 4, 3)).repeat(2, 1).repeat(2, 2)
    files = []
    for burst in bursts:
        draws = np.random.default_rng([1, burst])
        scene = patterns[burst % _SITE_CLASSES] + draws.integers(0, 120, (8, 8, 3))
        for frame in range(3):
            exif = Image.Exif()
            exif[Base.Model] = f"camera {burst % 20}"
            exif[Base.DateTime] = f"{datetime(2024, 1, 1) + timedelta(minutes=burst, seconds=frame):%Y:%m:%d %H:%M:%S}"
            files.append(str(folder / f"{3 * burst + frame}.jpg"))
            Image.fromarray((scene + draws.integers(0, 8, scene.shape)).astype(np.uint8)).save(files[-1], exif=exif)
    return files


def _cached(ckpt: Path, folder: Path, bursts: range) -> list[str]:
    """New photographs, with all in the cache that an earlier command would have left there."""
    from fgdg.images.observations import observe
    from fgdg.images.pictures import thumbnails

    torch.set_num_threads(1)
    files = _photograph(folder, bursts)
    fgdg.load_model(ckpt, backbone=_backbone()).embed(files, batch_size=512)
    thumbnails(files, observe(files)["content"].tolist())
    return files


def _assess(ckpt: Path, files: list[str], output: Path) -> dict[str, float]:
    """The seconds of the two steps of `assess`, of saving a label and of a round, and the bursts that were found."""
    from fgdg.site.assess import write_folder
    from fgdg.site.opening import open_site
    from fgdg.site.store import ASKED

    model = fgdg.load_model(ckpt, backbone=_backbone())
    fgdg.assess(model, files[:300], output=output / "warm")  # Imports would hide how the rest grows.
    start = time.perf_counter()
    with open_site(model, files, folder=output) as site:
        bursts = write_folder(site, 30, 100, {}, renew=False)["bursts"]
        found = {"bursts": bursts, "assess": time.perf_counter() - start}
        saving = []
        for row in site.next_round(12):
            start = time.perf_counter()
            site.label([row], str(row // 3 % _SITE_CLASSES), ASKED)
            saving.append(time.perf_counter() - start)
        start = time.perf_counter()
        site.next_round(12)
        return found | {"round": time.perf_counter() - start, "label": max(saving)}


def _assessing(scratch: Path, images: int) -> list[Ratio]:
    count = math.ceil(images / 3)
    sources = range(count, count + 5 * _SITE_CLASSES)
    labels = [str(burst % _SITE_CLASSES) for burst in sources]
    rows = pd.DataFrame({"path": _photograph(scratch, sources)[::3], "label": labels})
    run = fgdg.fit(rows, backbone=_backbone(), output=scratch / "runs", figures=False, **_SMALL)
    parts = [range(start, min(count, start + 1000)) for start in range(0, count, 1000)]
    with ProcessPoolExecutor(min(4, os.cpu_count() or 1), get_context("spawn")) as pool:
        files = [file for part in pool.map(partial(_cached, run.checkpoint, scratch), parts) for file in part][:images]
    many, peak = _alone(_assess, run.checkpoint, files, scratch / "many")
    few, _ = _alone(_assess, run.checkpoint, files[: images // 10], scratch / "few")
    name = f"assess on {images:,} / {images // 10:,} cached images, in {many['bursts']:,} / {few['bursts']:,} bursts"
    return [
        Ratio(f"{name} of {_SITE_CLASSES} classes", many["assess"], few["assess"], at_most=12),
        Ratio("its peak memory / 4 GB", peak, 4, "GB", at_most=1),
        Ratio("the slowest of 12 labels to be saved / 0.1 s", many["label"], 0.1, at_most=1),
        Ratio("learning from them and choosing the next round / 2 s", many["round"], 2, at_most=1),
    ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scoring", "figures", "assess"])
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=10_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        if args.part == "scoring":
            ratios = _scoring(args.images, args.classes)
        else:
            ratios = (
                _figures(Path(scratch), args.classes)
                if args.part == "figures"
                else _assessing(Path(scratch), args.images)
            )
    print(table(ratios))


if __name__ == "__main__":
    main()
