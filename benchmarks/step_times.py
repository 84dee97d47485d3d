"""A training step here and in another checkout: `python -m benchmarks.step_times OTHER_CHECKOUT`.

Each checkout trains under a real Trainer in a process of its own, through documented names alone. The two take their
steps in turns, so that a change in the machine's speed meets both.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

_CASES = [("ERM", "resnet18"), ("HSSH", "resnet18"), ("HSSH", "vmamba_mini"), ("FACTDML", "resnet18")]
_BATCH, _SIDE = 16, 64
_STEPS, _WARM_UP = 9, 2


def _train() -> None:
    """Take a step for each line that is read, and write how long it took."""
    import torch
    from lightning.pytorch import Callback, Trainer
    from torch.utils.data import DataLoader

    import fgdg

    class Turns(Callback):
        def on_train_batch_start(self, *_: Any) -> None:
            input()
            self.start = time.perf_counter()

        def on_train_batch_end(self, *_: Any) -> None:
            print(time.perf_counter() - self.start, flush=True)

    torch.manual_seed(0)
    task = fgdg.data.Task(list("abcdefgh"), {"family": list("xxxxyyyy")}, "family", ["p", "q"], _SIDE)
    rows = torch.arange(_BATCH)
    batch = (torch.rand(_BATCH, 3, _SIDE, _SIDE), rows // 2, rows % 2)
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    for method, backbone in _CASES:
        model = getattr(fgdg.methods, method)(task=task, backbone=backbone, pretrained=False)
        trainer = Trainer(max_epochs=1, accelerator="cpu", limit_val_batches=0, callbacks=[Turns()], **quiet)
        trainer.fit(model, DataLoader([batch] * _STEPS, batch_size=None))


def _start(checkout: Path) -> subprocess.Popen[str]:
    # As in `fgdg fit`, freed memory is kept for the next step. -P keeps this folder off the other checkout's path.
    memory = {"MALLOC_TRIM_THRESHOLD_": str(2**33), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
    environment = os.environ | memory | {"PYTHONPATH": str(checkout.absolute()), "PYTHONWARNINGS": "ignore"}
    command = [sys.executable, "-P", __file__, "--train"]
    return subprocess.Popen(command, env=environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _step(process: subprocess.Popen[str]) -> float:
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(other: Path) -> None:
    """Print the table. A time is that of the fastest step."""
    from benchmarks.measure import Ratio, table

    if not (other / "fgdg/__init__.py").is_file():  # The installed fgdg would be timed in its place.
        sys.exit(f"{other} is not a checkout of fgdg")
    ratios = []
    with _start(Path(__file__).parents[1]) as here, _start(other) as there:
        for method, backbone in _CASES:
            turns = [(_step(here), _step(there)) for _ in range(_STEPS)]
            name = f"{method} on `{backbone}`, batch {_BATCH} at {_SIDE} pixels: here / there"
            ratios.append(Ratio(name, *map(min, zip(*turns[_WARM_UP:], strict=True)), at_most=1.05))
    print(table(ratios))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--train":
        _train()
    else:
        main(Path(sys.argv[1]))
