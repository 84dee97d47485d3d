"""`fgdg predict` beside bare loops on timm and on ONNX Runtime: `python -m benchmarks.predict CKPT FOLDER`.

The checkpoint is one of the quick recipe, and the folder holds small images. Each contender is a process of its own,
and is timed from decoding to the table, with an empty feature cache. The 12-megapixel JPEGs are enlarged copies with a
sensor's noise. For one image, the whole process is timed. `--rows` measures the memory that writing a table takes.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

import fgdg
from benchmarks.measure import Ratio, table
from fgdg.images.finding import find_images

_LARGE = (4000, 3000)

_TIMM = """
import sys, timm, torch
from PIL import Image
from torchvision.transforms import v2
model = timm.create_model({architecture!r}, img_size={side}, num_classes={classes}).eval()
model.load_state_dict(torch.load("timm.pt"), strict=False)
steps = v2.Resize(({side}, {side})), v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize([0.5], [0.25])
def run(paths):
    with torch.inference_mode():
        return model(torch.stack([v2.Compose(steps)(Image.open(path).convert("RGB")) for path in paths])).argmax(1)
"""
_ONNX_RUNTIME = """
import numpy, onnxruntime
from PIL import Image
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = {threads}
session = onnxruntime.InferenceSession("model.onnx", options)
def run(paths):
    images = [Image.open(path).convert("RGB").resize(({side}, {side}), Image.BILINEAR) for path in paths]
    return session.run(["logits"], dict(images=numpy.float32(images).transpose(0, 3, 1, 2) / 255))[0].argmax(1)
"""
_LOOP = """
import csv
def label(paths):
    with open("labels.csv", "w") as file:
        for start in range(0, len(paths), {batch}):
            csv.writer(file).writerows(zip(paths[start:], run(paths[start : start + {batch}]).tolist()))
"""
_FGDG = """
import os, fgdg
from fgdg.training.memory import keep_freed_memory
keep_freed_memory()  # As the command does.
model = fgdg.load_model({ckpt!r})
def label(paths):
    fgdg.predict(model, paths, output=os.path.dirname(paths[0]) + ".csv")
"""
_TIMING = """
import glob, time
for folder in ("warm_up", "small", "large"):
    start = time.{clock}()
    label(sorted(glob.glob(folder + "/*")))
    print(time.{clock}() - start)
"""
_WRITING = """
import os, sys
if os.fork():  # A process takes over the peak of the one that started it, and a fork does not.
    sys.exit(os.wait()[1] != 0)
import resource, numpy, pandas, pathlib
from fgdg.formats.tables import write_csv
count = int(sys.argv[1])
columns = dict(path=numpy.fromiter((f"camera/{row}.jpg" for row in range(count)), object, count))
for place in range(6):
    columns[f"label_{place}"] = numpy.resize(numpy.array(["fox", "hare", "badger"], object), count)
    columns[f"probability_{place}"] = numpy.random.default_rng(place).random(count)
table = pandas.DataFrame(columns, copy=False)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
write_csv(table, pathlib.Path("rows.csv"))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


class Finished(NamedTuple):
    """A process's time by each clock, and the numbers that it printed."""

    perf_counter: float
    process_time: float
    printed: list[float]


def enlarge(image: str | Path, file: Path) -> None:
    """Save a copy of 12 megapixels. Without noise it would decode far faster than a photograph."""
    pixels = np.asarray(Image.open(image).convert("RGB").resize(_LARGE, Image.Resampling.BICUBIC), np.int16)
    noise = np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
    Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(file, quality=90)


def _python(folder: Path, *words: object) -> Finished:
    start = time.perf_counter()
    search = [str(Path(fgdg.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=folder), "PYTHONPATH": os.pathsep.join(search)}
    command = [sys.executable, *map(str, words)]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        printed = list(map(float, process.stdout))
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    return Finished(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, printed)


def _lay_out(folder: Path, images: Path, small: int, large: int) -> None:
    drawn = iter(random.Random(0).sample(find_images(images), 2 + small + large))
    for name, count in {"warm_up": 2, "small": small, "large": large}.items():
        (folder / name).mkdir()
        for number in range(count):
            image = Path(next(drawn))
            if name == "large":
                enlarge(image, folder / name / f"{number}.jpg")
            else:
                shutil.copy(image, folder / name / f"{number}{image.suffix}")


def _speeds(folder: Path, args: argparse.Namespace) -> list[Ratio]:
    model = fgdg.load_model(args.ckpt)
    _lay_out(folder, args.folder, args.small, args.large)
    torch.save(model.backbone.model.state_dict(), folder / "timm.pt")
    fgdg.export(model, folder / "model.onnx")
    values = {
        "architecture": model.backbone.model.pretrained_cfg["architecture"],
        "side": model.task.image_size,
        "classes": len(model.task.classes),
        "threads": torch.get_num_threads(),
        "ckpt": str(args.ckpt.absolute()),
        "batch": args.batch,
        "clock": args.clock,
    }
    programs = {"timm loop": _TIMM + _LOOP, "predict": _FGDG, "ONNX Runtime loop": _ONNX_RUNTIME + _LOOP}
    times = {name: _python(folder, "-c", (text + _TIMING).format(**values)).printed for name, text in programs.items()}
    piles = {1: f"{args.small} small images", 2: f"{args.large} of 12 megapixels"}
    ratios = [
        Ratio(f"{name} / `predict`, {pile}", times[name][place], times["predict"][place], at_least=least)
        for name, least in {"timm loop": 1.5, "ONNX Runtime loop": 1}.items()
        for place, pile in piles.items()
    ]
    image = next((folder / "small").iterdir())
    command = "-m", "fgdg", "predict", values["ckpt"], image, "--device=cpu"
    script = "-c", _TIMM.format(**values) + "run(sys.argv[1:])", image
    rounds = [[getattr(_python(folder, *words), args.clock) for words in (command, script)] for _ in range(2)]
    print(f"`predict` runs in {model.pass_precision}, and the clock is time.{args.clock}.")
    return [*ratios, Ratio("`fgdg predict` / timm script, one image", *np.min(rounds, 0), at_most=1.3)]


def _memory(folder: Path, rows: int) -> Ratio:
    before, after = _python(folder, "-c", _WRITING, rows).printed
    return Ratio(f"peak memory after / before writing {rows:,} rows", after, before, "MB", at_most=1.1)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ckpt", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--small", type=int, default=64, help="how many small images")
    parser.add_argument("--large", type=int, default=16, help="how many of 12 megapixels")
    parser.add_argument("--batch", type=int, default=32, help="that of the two loops")
    parser.add_argument("--rows", type=int, nargs="?", const=1_000_000)
    parser.add_argument("--clock", choices=Finished._fields[:2], default="perf_counter", help="the second is CPU time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ratios = _speeds(Path(scratch), args)
        print(table(ratios + ([_memory(Path(scratch), args.rows)] if args.rows else [])))


if __name__ == "__main__":
    main()
