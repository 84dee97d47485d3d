"""Training images a second on two one-thread ranks against one: `python -m benchmarks.ranks [flags of fgdg fit]`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer

from benchmarks.measure import Ratio, table

_FLAGS = "--config demo.yaml --data.num_workers 0 --figures.enabled false --trainer.accelerator cpu"
_LENGTH = "--trainer.max_epochs 6 --trainer.limit_train_batches 16 --trainer.enable_progress_bar false"


class Stopwatch(Callback):
    """Adds each epoch's images a second, loading included and validation not, to `file`."""

    def __init__(self, file: str) -> None:
        self.file = Path(file)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start."""
        self.start = time.perf_counter()

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Stop."""
        images = trainer.num_training_batches * trainer.datamodule.batch_size * trainer.world_size
        if trainer.is_global_zero:
            with self.file.open("a") as stream:
                print(images / (time.perf_counter() - self.start), file=stream)


def _rate(devices: int, scratch: Path, flags: list[str]) -> float:
    """The median over the epochs after the first."""
    file = Path(tempfile.mkdtemp(dir=scratch), "rates.txt")
    stopwatch = json.dumps({"class_path": "benchmarks.ranks.Stopwatch", "init_args": {"file": str(file)}})
    place = f"--data.root={scratch}", f"--trainer.default_root_dir={scratch}"
    words = [*_FLAGS.split(), *_LENGTH.split(), *place, *flags, f"--trainer.devices={devices}"]
    command = [sys.executable, "-m", "fgdg", "fit", *words, f"--trainer.callbacks={stopwatch}"]
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"OMP_NUM_THREADS": "1"})
    return statistics.median(map(float, file.read_text().split()[1:]))


def main() -> None:
    """Print the table. Two unconnected runs at once show what the machine's cores allow."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        rate = partial(_rate, scratch=Path(scratch), flags=sys.argv[1:])
        one, two, unconnected = rate(1), rate(2), sum(pool.map(rate, [1, 1]))
    ratios = [
        Ratio("two ranks / one, with one thread each", two, one, "images/s", at_least=1.7),
        Ratio("two unconnected runs / one", unconnected, one, "images/s"),
    ]
    print(table(ratios))


if __name__ == "__main__":
    main()
