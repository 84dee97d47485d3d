"""The quick recipe, and `predict` on several ranks against one: `python -m benchmarks.sharing [--device cuda]`.

On a CPU there are two ranks with one thread each, and otherwise one for each GPU. The backbone is the default one, with
random weights. Only the pass over the images is timed, but that includes sending the model to the other ranks.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch
from PIL import Image

from benchmarks.measure import Ratio, table
from fgdg.data.benchmarks.demo import draw_demo

_TIMED = """
import json, sys, time
from fgdg.cli import main
from fgdg.progress import watched_by
marks = []
with watched_by(lambda stage, done, total: stage == "embedding" and marks.append((done, time.perf_counter()))):
    main(sys.argv[1:])
steps = [(after - before, end - start) for (before, start), (after, end) in zip(marks, marks[1:]) if after]
print(json.dumps([sum(column) for column in zip(*steps)]))
"""


def _rate(words: list[object], ranks: int, device: str) -> float:
    """The images that a command embeds in a second, with an empty cache."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as cache:
        shared = os.environ | {"XDG_CACHE_HOME": cache, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        shared |= {"WORLD_SIZE": str(ranks)} | ({"OMP_NUM_THREADS": "1"} if device == "cpu" else {})
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", _TIMED, *map(str, words)],
                stdout=subprocess.PIPE,
                env=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            )
            for rank in range(ranks)
        ]
        outputs = [process.communicate()[0] for process in processes]
    if any(process.returncode for process in processes):
        sys.exit(1)
    images, seconds = json.loads(outputs[0].splitlines()[-1])
    return images / seconds


def _fill(folder: Path, moths: list[Path], count: int) -> None:
    """The comment makes each file's bytes its own."""
    folder.mkdir()
    for number in range(count):
        with Image.open(moths[number % len(moths)]) as moth:
            moth.convert("RGB").resize((512, 384)).save(folder / f"{number:06}.jpg", comment=str(number))


def measure(device: str, images: int, flags: list[str]) -> None:
    """Print the figures. Exit with status 1 if the ranks give other labels than one process."""
    on_cpu = device == "cpu"
    ranks = 2 if on_cpu else torch.cuda.device_count()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        draw_demo(scratch / "moths", 1 if on_cpu else 20)
        _fill(scratch / "site", sorted(scratch.glob("moths/*/*/*/*")), images)
        fit = ["fit", scratch / "moths", "--model.pretrained=false", "--figures.enabled=false"]
        fit += [f"--trainer.accelerator={device}", f"--trainer.default_root_dir={scratch}"]
        fit += ["--model.precision=float32"] if on_cpu else []
        print(f"The quick recipe embeds {_rate([*fit, *flags], 1, device):.1f} images a second on one device.")
        predict = ["predict", scratch / "version_0" / "best.ckpt", scratch / "site", f"--device={device}"]
        predict += ["--bursts=off", f"--batch_size={4 if on_cpu else 64}"]
        one = _rate([*predict, f"--output={scratch}/one.csv"], 1, device)
        several = _rate([*predict, f"--output={scratch}/several.csv"], max(2, ranks), device)
        alone, shared = (pd.read_csv(scratch / f"{name}.csv") for name in ("one", "several"))
    what = "two one-thread ranks" if on_cpu else f"{max(2, ranks)} ranks on {ranks} GPUs"
    same = int((alone["label"] == shared["label"]).sum())
    ratios = [
        Ratio(f"embedding, {what} / one", several, one, "images/s", at_least=1.7 if on_cpu else None),
        Ratio(f"labels that are the same, of {alone['label'].nunique()} classes", same, images, "images", at_least=1),
    ]
    print(table(ratios, device))
    print(f"\nProbabilities differ by at most {(alone['probability'] - shared['probability']).abs().max():.1g}.")
    if same < images:
        sys.exit(1)


def main() -> None:
    """Other flags go to `fgdg fit`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--images", type=int, help="by default 240 on a CPU and 6,000 on GPUs")
    args, flags = parser.parse_known_args()
    measure(args.device, args.images or (240 if args.device == "cpu" else 6000), flags)


if __name__ == "__main__":
    main()
