"""How well and how fast bursts are found.

python -m benchmarks.bursts purity MANIFEST...          bursts that join two classes, and copies that are found
python -m benchmarks.bursts repeats MANIFEST TARGET     the quick recipe's scores with and without repeated frames
python -m benchmarks.bursts scale                       the time for 100,000 cached images over that for 10,000
"""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageOps

import fgdg
from benchmarks.measure import Ratio, table
from fgdg.evaluation.bursts import find_bursts
from fgdg.images.observations import observe
from fgdg.images.pictures import thumbnails

COPIES, CLASSES, PHOTOS = 70, 10, 12


def cropped(image: Image.Image, share: float, generator: np.random.Generator) -> Image.Image:
    """Without that share of each side, at a random place."""
    left, top = generator.uniform(0, share, 2)
    return image.crop(tuple(np.multiply([left, top, 1 - share + left, 1 - share + top], [*image.size] * 2).round()))


CHANGES: dict[str, Callable[[Image.Image, np.random.Generator], Image.Image]] = {
    "halved": lambda image, _: image.reduce(2),
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "brightness ±30%": lambda image, generator: ImageEnhance.Brightness(image).enhance(generator.uniform(0.7, 1.3)),
    "turned ±15°": lambda image, generator: image.rotate(generator.uniform(-15, 15), Image.Resampling.BILINEAR),
    "cropped 2%": lambda image, generator: cropped(image, 0.02, generator),
    "cropped 10%": lambda image, generator: cropped(image, 0.1, generator),
    "cropped 20%": lambda image, generator: cropped(image, 0.2, generator),
}


def listed(manifest: str) -> pd.DataFrame:
    """A manifest's rows, with full paths."""
    rows = pd.read_csv(manifest, dtype=str)[["path", "label", "domain"]]
    return rows.assign(path=[str(Path(manifest).absolute().parent / path) for path in rows["path"]])


def purity(*manifests: str) -> None:
    """Each set as it is, without its labels and groups; and then with changed copies of some images."""
    print("| Set | Images | Bursts | Largest | Images in a burst of two classes |\n|---|---|---|---|---|")
    found = []
    for manifest in manifests:
        rows = listed(manifest)
        burst = find_bursts(observe(rows["path"].tolist()))
        mixed = (rows["label"].groupby(burst).transform("nunique") > 1).mean()
        name = Path(manifest).absolute().parent.name
        print(f"| {name} | {len(rows)} | {burst.max() + 1} | {np.bincount(burst).max()} | {mixed:.2%} |", flush=True)
        generator = np.random.default_rng(1)
        originals = generator.choice(len(rows), COPIES, replace=False)
        changes = np.resize(list(CHANGES), COPIES)
        pictures = [Image.open(path).convert("RGB") for path in rows["path"][originals]]
        copies = [CHANGES[change](picture, generator) for change, picture in zip(changes, pictures, strict=True)]
        burst = find_bursts(observe([*rows["path"], *copies]))
        found.append(pd.Series(burst[originals] == burst[len(rows) :], changes))
    print("\n| Copy | Found |\n|---|---|")
    for change, share in pd.concat(found).groupby(level=0, sort=False).mean().items():
        print(f"| {change} | {share:.0%} |")


def repeats(manifest: str, target: str) -> None:
    """A few photographs of some classes, once and as three frames that are a few pixels apart."""
    rows = listed(manifest)
    rows = rows[rows["label"].isin(sorted(set(rows["label"]))[:CLASSES])]
    tested = rows[rows["domain"] == target]
    once = rows[rows["domain"] != target].sample(frac=1, random_state=0).groupby("label").head(PHOTOS)
    with tempfile.TemporaryDirectory() as folder:
        frames = [once]
        for step in (1, 2):
            paths = [f"{folder}/{number}_{step}.jpg" for number in range(len(once))]
            for original, path in zip(once["path"], paths, strict=True):
                picture = Image.open(original).convert("RGB")
                picture.crop((3 * step, 2 * step, *picture.size)).save(path, quality=90)
            frames.append(once.assign(path=paths))
        runs = {"once": ([once], "auto"), "three frames": (frames, "auto"), "three frames, off": (frames, "off")}
        print("| Photographs | Seed | Printed score | Target |\n|---|---|---|---|")
        for name, (parts, bursts) in runs.items():
            for seed in range(3):
                settings = {"data": {"bursts": bursts}, "model": {"precision": "float32"}, "figures": False}
                run = fgdg.fit(pd.concat([*parts, tested]), targets=target, seed=seed, output=folder, **settings)
                scores = run.results["val"]["top1"], run.results["targets"][target]["top1"]
                print(f"| {name} | {seed} | {100 * scores[0]:.1f} | {100 * scores[1]:.1f} |", flush=True)


def scale(most: str = "100000") -> None:
    """Blotchy pictures in bursts of two, with no EXIF, so that every burst must be found by its pixels."""
    generator = np.random.default_rng(0)
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        files = [f"{folder}/{number}.bmp" for number in range(int(most))]
        for first, second in zip(files[::2], files[1::2], strict=True):
            picture = Image.fromarray(generator.integers(0, 256, (8, 8, 3), np.uint8)).resize((40, 40))
            picture.save(first)
            picture.crop((1, 0, 40, 40)).save(second)
        observations = observe(files)
        thumbnails(observations["input"].tolist(), observations["content"].tolist())
        for count in (len(files) // 10, len(files)):
            start = time.process_time()
            burst = find_bursts(observe(files[:count]))
            seconds[count] = time.process_time() - start
            print(f"{count:,} images: {(burst[::2] == burst[1::2]).mean():.1%} of the pairs are found", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    few, many = seconds.values()
    ratios = Ratio("processor time", many, few, at_most=12), Ratio("peak memory", peak, 4, "GB", at_most=1)
    print(table(ratios))


if __name__ == "__main__":
    {"purity": purity, "repeats": repeats, "scale": scale}[sys.argv[1]](*sys.argv[2:])
