"""Training images a second on large JPEGs, against torchvision's `ImageFolder` with the same augmentation and workers.

Run: python -m benchmarks.loader
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from benchmarks.measure import Ratio, best_times, table
from fgdg.data import Folder

SIZE, BATCH = 224, 8


def write_photos(root: Path, count: int, width: int, height: int) -> float:
    """JPEGs with detail at every scale, so that they compress about as photographs do. Gives their mean megabytes."""
    generator = np.random.default_rng(0)
    pixels = np.full((height, width, 3), 128, np.int16)
    for scale, strength in ((256, 60), (32, 30), (4, 12), (1, 4)):
        noise = generator.integers(0, 2 * strength, (height // scale + 1, width // scale + 1, 3), np.uint8)
        pixels += np.asarray(Image.fromarray(noise).resize((width, height), Image.Resampling.BILINEAR), np.int16)
        pixels -= strength
    photo = pixels.astype(np.uint8)
    for number in range(count):
        (folder := root / f"class {number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(photo, 97 * number, axis=1)).save(folder / f"{number}.jpg", quality=90)
    return sum(file.stat().st_size for file in root.rglob("*.jpg")) / count / 1e6


def epoch(loader: DataLoader) -> None:
    """Load every batch."""
    for _ in loader:
        pass


def compare(root: Path, count: int, crop_area: float, workers: int) -> list[Ratio]:
    """The cache is filled by the round of warm-up, as it is by a run's first epoch."""
    augment = [v2.RandomResizedCrop(SIZE, (crop_area, 1)), v2.RandomHorizontalFlip()]
    peer = ImageFolder(root / "photos", v2.Compose([*augment, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]))
    ours = partial(Folder, root / "photos", image_size=SIZE, batch_size=BATCH, crop_area=crop_area, num_workers=workers)
    loaders = {
        "ImageFolder": DataLoader(peer, BATCH, True, num_workers=workers, persistent_workers=workers > 0),
        "no cache": ours(selection="last", verify=False).train_dataloader(),
        "cache": ours(selection="last", verify=False, cache=root / "cache").train_dataloader(),
    }
    assert {len(loader) * BATCH for loader in loaders.values()} == {count}
    times = best_times({name: partial(epoch, loader) for name, loader in loaders.items()}, rounds=2)
    peer_rate = count / times["ImageFolder"]
    return [
        Ratio(f"{name} / ImageFolder, crop area from {crop_area}", count / times[name], peer_rate, "images/s", target)
        for name, target in (("no cache", 1.5), ("cache", 3))
    ]


def main() -> None:
    """Print a table for each size of image."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--sizes", nargs="+", default=["2048x1536", "4000x3000"])
    args = parser.parse_args()
    count = args.batches * BATCH
    for size in args.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            megabytes = write_photos(Path(scratch, "photos"), count, *map(int, size.split("x")))
            ratios = [ratio for area in (0.6, 0.08) for ratio in compare(Path(scratch), count, area, args.workers)]
        print(f"\n{count} JPEGs of {size} pixels and {megabytes:.1f} MB, {args.workers} workers\n{table(ratios)}")


if __name__ == "__main__":
    main()
