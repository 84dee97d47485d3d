"""Time and memory at iNaturalist's size: `python -m benchmarks.size scoring`, `figures`, `assess` or `label`.

The features and images are made up. Whatever has its peak memory measured runs in a process of its own.
"""

import argparse
import json
import logging
import math
import os
import resource
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, redirect_stdout
from datetime import datetime, timedelta
from functools import partial
from http.client import HTTPConnection
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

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


def _site(scratch: Path, images: int) -> tuple[Path, list[str]]:
    """A checkpoint, and that many cached photographs of its classes."""
    count = math.ceil(images / 3)
    sources = range(count, count + 5 * _SITE_CLASSES)
    labels = [str(burst % _SITE_CLASSES) for burst in sources]
    rows = pd.DataFrame({"path": _photograph(scratch, sources)[::3], "label": labels})
    run = fgdg.fit(rows, backbone=_backbone(), output=scratch / "runs", figures=False, **_SMALL)
    parts = [range(start, min(count, start + 1000)) for start in range(0, count, 1000)]
    with ProcessPoolExecutor(min(4, os.cpu_count() or 1), get_context("spawn")) as pool:
        files = [file for part in pool.map(partial(_cached, run.checkpoint, scratch), parts) for file in part]
    return run.checkpoint, files[:images]


def _assess(ckpt: Path, files: list[str], output: Path) -> dict[str, float]:
    """The seconds of `assess`, and the bursts that it found."""
    model = fgdg.load_model(ckpt, backbone=_backbone())
    fgdg.assess(model, files[:300], output=output / "warm")  # Imports would hide how the rest grows.
    start = time.perf_counter()
    bursts = fgdg.assess(model, files, output=output)["bursts"]
    return {"bursts": bursts, "assess": time.perf_counter() - start}


def _assessing(scratch: Path, images: int) -> list[Ratio]:
    ckpt, files = _site(scratch, images)
    many, peak = _alone(_assess, ckpt, files, scratch / "many")
    few, _ = _alone(_assess, ckpt, files[: images // 10], scratch / "few")
    name = f"assess on {images:,} / {images // 10:,} cached images, in {many['bursts']:,} / {few['bursts']:,} bursts"
    return [
        Ratio(f"{name} of {_SITE_CLASSES} classes", many["assess"], few["assess"], at_most=12),
        Ratio("its peak memory / 4 GB", peak, 4, "GB", at_most=1),
    ]


def _label(ckpt: Path, files: list[str], output: Path) -> dict[str, list[float]]:
    """The seconds of each request of a person who teaches three rounds, checks two, and looks at the other screens."""
    from fgdg.labelling.label import serving

    seconds = defaultdict(list)

    def ask(action: str, **request: Any) -> Any:
        start = time.perf_counter()
        connection = HTTPConnection(address.netloc)
        with closing(connection):
            connection.request("POST", address.path + action, json.dumps(request))
            response = connection.getresponse()
            answer = json.load(response)
        assert response.status == 200, answer
        seconds[action].append(time.perf_counter() - start)
        return answer

    model = fgdg.load_model(ckpt, backbone=_backbone())
    with ExitStack() as stack:
        with redirect_stdout(sys.stderr):
            address = urlsplit(stack.enter_context(serving(model, files, output)))
        beside = stack.enter_context(ThreadPoolExecutor(1))
        figures = beside.submit(dict)
        for screen in ("teach", "teach", "teach", "check", "check"):
            for card in ask(screen)["cards"]:
                name = str(int(Path(card["name"]).stem) // 3 % _SITE_CLASSES)
                ask("label", screen=screen, ids=[card["id"]], labels=[name])
                if screen == "check" and figures.done():  # As on the page, labels go on while they are worked out.
                    figures = beside.submit(ask, "standing")
        figures.result()
        ask("teach")
        ask("review", filters={}, order="class", start=0)
        ask("results")
    return dict(seconds)


def _labelling(scratch: Path, images: int) -> list[Ratio]:
    ckpt, files = _site(scratch, images)
    seconds, peak = _alone(_label, ckpt, files, scratch / "site")
    slowest = {action: max(each) for action, each in seconds.items()}
    return [
        Ratio(f"saving the slowest of 60 labels, among {images:,} images / 0.1 s", slowest["label"], 0.1, at_most=1),
        Ratio("learning and choosing the slowest round / 2 s", slowest["teach"], 2, at_most=1),
        Ratio("the server's peak memory, from its start to the results / 4 GB", peak, 4, "GB", at_most=1),
        Ratio("the slowest dozen of the audit / a round", slowest["check"], slowest["teach"]),
        Ratio("the audit's figures / a round", slowest["standing"], slowest["teach"]),
        Ratio("the first page of the review / a round", slowest["review"], slowest["teach"]),
        Ratio("the results / a round", slowest["results"], slowest["teach"]),
    ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scoring", "figures", "assess", "label"])
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=10_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        parts = {
            "scoring": partial(_scoring, args.images, args.classes),
            "figures": partial(_figures, Path(scratch), args.classes),
            "assess": partial(_assessing, Path(scratch), args.images),
            "label": partial(_labelling, Path(scratch), args.images),
        }
        ratios = parts[args.part]()
    print(table(ratios))


if __name__ == "__main__":
    main()
