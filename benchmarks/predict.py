"""The peak memory of `fgdg predict` for ten times the images: `python -m benchmarks.predict CKPT IMAGE`."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Ratio, table


def _peak_megabytes(ckpt: str, image: Path, count: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(count):
            Path(scratch, f"{number}{image.suffix}").symlink_to(image.absolute())
        words = "-m", "fgdg", "predict", ckpt, scratch, f"--output={scratch}/labels.csv", "--device=cpu"
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, *words]).pid, 0)
    if status:
        sys.exit(1)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ckpt")
    parser.add_argument("image", type=Path, help="it is linked to under many names")
    parser.add_argument("--count", type=int, default=500)
    args = parser.parse_args()
    many, few = (_peak_megabytes(args.ckpt, args.image, count) for count in (10 * args.count, args.count))
    print(table([Ratio(f"whole process, {10 * args.count:,} / {args.count:,} images", many, few, "MB", at_most=1.2)]))


if __name__ == "__main__":
    main()
