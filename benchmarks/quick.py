"""The quick recipe beside a bare loop that only embeds: `python -m benchmarks.quick MANIFEST`, and `--solver`.

Each contender is a new process, so imports count. Run `fgdg fit` once beforehand, so that no download does.
`--passes` times the backbone alone, in each precision that the processor has.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import torch

from benchmarks.measure import Ratio, best_times, table
from fgdg.backbones import create_backbone
from fgdg.backbones.precision import Precision, in_precision, precisions
from fgdg.model.passes import evaluating, images_at_once

_BARE_LOOP = """
import sys, pandas, timm, torch
from PIL import Image
from torchvision.transforms import v2
model = timm.create_model("vit_small_patch14_dinov2", img_size=224, num_classes=0).eval()
view = v2.Compose([v2.Resize((224, 224)), v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize([0.5], [0.25])])
paths = pandas.read_csv(sys.argv[1])["path"].tolist()
with torch.inference_mode():
    for start in range(0, len(paths), 32):
        model(torch.stack([view(Image.open(path).convert("RGB")) for path in paths[start : start + 32]]))
"""
_SOLVER = """
import sys, time, torch
from fgdg.evaluation.probe import fit_probe
fine = torch.arange(int(sys.argv[1])) % 1000
features = torch.randn(1000, 768)[fine].add_(torch.randn(len(fine), 768), alpha=6)
start = time.perf_counter()
fit_probe(features, fine, 1000)
print(time.perf_counter() - start)
"""


def _run(*words: object, **environment: str) -> tuple[float, float, str]:
    """The seconds, the peak megabytes and the output of a Python process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output


def _command(manifest: Path, count: int) -> list[Ratio]:
    rows = pd.read_csv(manifest, dtype=str).sample(count, random_state=0)[["path", "label"]]
    rows["path"] = [str(manifest.absolute().parent / path) for path in rows["path"]]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with tempfile.TemporaryDirectory() as scratch:
        file, runs = Path(scratch, "manifest.csv"), Path(scratch, "runs")

        def fit() -> float:
            words = "-m", "fgdg", "fit", file, "--trainer.default_root_dir", runs, "--trainer.accelerator", "cpu"
            weights = os.environ.get("HF_HOME", str(cache / "huggingface"))
            return _run(*words, XDG_CACHE_HOME=scratch, HF_HOME=weights)[0]

        rows.to_csv(file, index=False)
        bare, first = _run("-c", _BARE_LOOP, file)[0], fit()
        size = sum(path.stat().st_size for path in runs.rglob("*") if path.is_file()) / 1e6
        rows.iloc[0, 1] = next(label for label in rows["label"] if label != rows.iloc[0, 1])
        rows.to_csv(file, index=False)
        second = fit()
    return [
        Ratio(f"fgdg fit / bare loop, {count:,} images", first, bare, at_most=1.25),
        Ratio("second run, with a changed label / bare loop", second, bare, at_most=0.2),
        Ratio("the run's folder / 100 MB", size, 100, "MB", at_most=1),
    ]


def _passes() -> list[Ratio]:
    backbone, cpu = create_backbone("facebook/dinov2-small", True), torch.device("cpu")
    batches = torch.rand(32, 3, 224, 224).split(images_at_once(cpu, 224, 32))

    def embed(precision: Precision) -> None:
        with evaluating(backbone), in_precision(backbone, precision):
            for images in batches:
                backbone(images)

    times = best_times({name: partial(embed, name) for name in precisions(cpu)}, rounds=2)
    plain = times.pop("float32")
    return [Ratio(f"float32 / {name}, 32 images", plain, seconds, at_least=1.5) for name, seconds in times.items()]


def _solver(count: int) -> list[Ratio]:
    (_, peak, many), (_, _, few) = (_run("-c", _SOLVER, rows) for rows in (count, count // 10))
    return [
        Ratio(f"solver, 1,000 classes, {count:,} / {count // 10:,} rows", float(many), float(few), at_most=12),
        Ratio("its peak memory / 4 GB", peak, 4000, "MB", at_most=1),
    ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, nargs="?", help="with the columns path and label")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--solver", type=int, nargs="?", const=100_000, metavar="ROWS", help="time the solver alone")
    parser.add_argument("--passes", action="store_true", help="time the backbone alone")
    args = parser.parse_args()
    if not (args.manifest or args.solver or args.passes):
        parser.error("give a manifest, --solver or --passes")
    ratios = _command(args.manifest, args.images) if args.manifest else []
    print(table(ratios + (_passes() if args.passes else []) + (_solver(args.solver) if args.solver else [])))


if __name__ == "__main__":
    main()
