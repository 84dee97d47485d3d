"""Reading a manifest, splitting it and drawing an epoch's order: a million rows against 100,000.

Run: python -m benchmarks.index
"""

import argparse
import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import Ratio, best_times, table
from fgdg.data import Manifest


def write_manifest(file: Path, rows: int, groups: bool) -> Path:
    """1,000 classes in 50 coarse groups and 4 domains, in no order. A group has about ten images."""
    with file.open("w") as stream:
        stream.write("path,label,coarse,domain" + ",group" * groups + "\n")
        for number in range(rows):
            mixed = number * 7_919 % rows
            label, site = mixed // 40 % 1000, mixed // 10 % 4
            line = f"site_{site}/species_{label}/IMG_{mixed:08}.jpg,species {label},family {label % 50},site_{site}"
            stream.write(line + f",animal {mixed // 10}" * groups + "\n")
    return file


def prepare(file: Path) -> None:
    """What `fit` does before its first step, except for opening the images."""
    data = Manifest(manifest=file, targets=["site_3"], verify=False, num_workers=0)
    assert data.split["val"]
    next(iter(data.train_dataloader().sampler))


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    imports, ratios = peak_gigabytes(), []
    with tempfile.TemporaryDirectory() as scratch:
        for groups in (False, True):
            sizes = {"large": args.rows, "small": args.rows // 10}
            files = {name: write_manifest(Path(scratch, f"{name}.csv"), rows, groups) for name, rows in sizes.items()}
            times = best_times({name: partial(prepare, file) for name, file in files.items()}, args.rounds)
            name = f"{sizes['large']:,} / {sizes['small']:,} rows" + ", with groups" * groups
            ratios.append(Ratio(name, times["large"], times["small"], at_most=12))
    ratios.append(Ratio("peak memory beyond the imports / 1 GB", peak_gigabytes() - imports, 1, "GB", at_most=1))
    ratios.append(Ratio("peak memory of the whole process / 1 GB", peak_gigabytes(), 1, "GB"))
    print(table(ratios))


if __name__ == "__main__":
    main()
