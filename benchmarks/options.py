"""What each speed option gives a Trainer's step: `python -m benchmarks.options [--device cuda]`.

On a CPU the only option is `compile`. Compiling takes minutes, and its time is given apart from the step's.
"""

import argparse
import logging
import time
import warnings
from typing import Any, NamedTuple

import torch
from lightning.pytorch import Callback, Trainer
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from benchmarks.measure import Ratio, best_times, table
from fgdg.data import Batch, Task
from fgdg.data.device_augment import augment_batch
from fgdg.images.views import Views
from fgdg.methods import ERM, FACTDML, HSSH, Method
from fgdg.training.memory import keep_freed_memory

CPU_BATCHES = {"resnet18": 16, "facebook/dinov2-small": 4, "vmamba_tiny_s2l5": 4}
_GPU_BATCH = 64
_WARM_UP = 2


class Timing(NamedTuple):
    """Of one short fit."""

    first: float
    """Seconds that the first step took."""
    best: float
    """Seconds that the fastest later one took."""
    waits: int
    """How often the host waited for the GPU in the last step, which logs nothing."""


class Clock(Callback):
    """Times each step, and has CUDA report each wait inside it."""

    def __init__(self, device: str) -> None:
        self.cuda, self.seconds, self.waits = device == "cuda", [], 0

    def on_train_batch_start(self, *_: Any) -> None:
        """Start with an idle device."""
        self.catching = warnings.catch_warnings(record=True)
        self.caught = self.catching.__enter__()
        warnings.simplefilter("always")
        if self.cuda:
            torch.cuda.synchronize()
            torch.cuda.set_sync_debug_mode("warn")
        self.start = time.perf_counter()

    def on_train_batch_end(self, *_: Any) -> None:
        """Stop when the device is idle again."""
        if self.cuda:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()
        self.seconds.append(time.perf_counter() - self.start)
        self.catching.__exit__(None, None, None)
        self.waits = sum("synchronizing" in str(warning.message) for warning in self.caught)


def timed(
    method: type[Method], backbone: str, device: str, batch: int, size: int, steps: int, **options: Any
) -> Timing:
    """Fit for a few steps in float32 on one batch of noise, which is on the device already."""
    names = [str(label) for label in range(200)]
    task = Task(names, {"family": [str(label // 5) for label in range(200)]}, "family", ["photo"], size)
    rows = torch.arange(batch)
    values = torch.rand(batch, 3, size, size), rows // 2, task.ancestors()[rows // 2], rows * 0, rows
    batches, clock = [Batch(*(part.to(device) for part in values))] * (_WARM_UP + steps), Clock(device)
    off = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    trainer = Trainer(accelerator=device, devices=1, max_epochs=1, limit_val_batches=0, callbacks=[clock], **off)
    torch.compiler.reset()
    trainer.fit(method(task=task, backbone=backbone, pretrained=False, **options), DataLoader(batches, batch_size=None))
    return Timing(clock.seconds[0], min(clock.seconds[_WARM_UP:]), clock.waits)


def augmentation(device: str, batch: int, size: int) -> Ratio:
    """DomainBed's colour jitter and greyscale for one batch, in a loader's worker and on the device."""
    views, images = Views(size, jitter=0.3, augment=("greyscale",)), torch.rand(batch, 3, size, size)
    pictures, there, steps = list(map(v2.ToPILImage(), images)), images.to(device), v2.Compose(views.steps)
    jobs = {
        "worker": lambda: list(map(steps, pictures)),
        "device": lambda: augment_batch(there, views.jitter, views.augment, 0),
    }
    return Ratio(f"augmenting {batch} images: one worker / the device", *best_times(jobs, device=device).values())


def gpu_options(device: str, batch: int, size: int, steps: int, backbone: str = "vmamba_tiny_s2l5") -> None:
    """Print what TF32, the fused optimiser and augmenting on the device give, and each method's waits."""
    plain = timed(HSSH, backbone, device, batch, size, steps)
    tf32 = timed(HSSH, backbone, device, batch, size, steps, tf32=True)
    unfused = timed(HSSH, backbone, device, batch, size, steps, fused_optimizer=False)
    ratios = [
        Ratio(f"HSSH on `{backbone}`: float32 / TF32", plain.best, tf32.best),
        Ratio("the same: plain optimiser / fused", unfused.best, plain.best),
        augmentation(device, batch, size),
    ]
    waits = {method.__name__: timed(method, backbone, device, batch, size, 1).waits for method in (ERM, FACTDML)}
    print(f"{table(ratios, device)}\n\nWaits for the device in a step: {waits | {'HSSH': plain.waits}}\n", flush=True)


def main() -> None:
    """Print each result as soon as it is measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--backbones", nargs="+", default=list(CPU_BATCHES))
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--steps", type=int, default=6)
    options = parser.parse_args()
    device, size, steps = options.device, options.size, options.steps
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    keep_freed_memory()  # As `fgdg fit` does.
    if device == "cuda":
        gpu_options(device, _GPU_BATCH // 2, size, steps)
    for backbone in options.backbones:
        batch = _GPU_BATCH if device == "cuda" else CPU_BATCHES.get(backbone, 4)
        # The plain step runs before and after, in case the machine's speed drifts during the compilation.
        before, compiled, after = (
            timed(ERM, backbone, device, batch, size, steps, compile=flag) for flag in (False, True, False)
        )
        ratio = Ratio(
            f"ERM on `{backbone}`, batch {batch}: plain / compiled", min(before.best, after.best), compiled.best
        )
        print(f"{table([ratio], device)}\n\nThe first compiled step took {compiled.first:.0f} s.\n", flush=True)


if __name__ == "__main__":
    main()
