"""Each method's step time over ERM's: `python -m benchmarks.methods [--write] [--parts] [METHOD ...]`.

A step is all that the Trainer does with a batch that is in memory. `--write` puts the ratios in docs/methods.md.
`--parts` measures single parts of HSSH and FACT-DML instead.
"""

import argparse
import logging
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from torch.utils.data import DataLoader

from benchmarks.measure import Ratio, best_times, hardware, peak_bytes, table
from fgdg.data import Batch, Task
from fgdg.data.contracts import AdaptationBatch
from fgdg.losses.metric import MetricLoss, MetricSettings
from fgdg.methods import ERM, HSSH, LinearProbe, Method
from fgdg.ops.fourier import mix_amplitudes
from fgdg.training.memory import keep_freed_memory

_PAGE = Path(__file__).parents[1] / "docs" / "methods.md"
_SIZE, _BATCH, _STEPS = 96, 24, 6
_GROUP, _DRIFT = 4, 1.2
_TASK = Task(list("abcdefghij"), {"family": list("pppqqqrrss")}, "family", ["x", "y", "z"], _SIZE)


class _Clock(Callback):
    """The seconds of each step but the first, by phase."""

    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def on_train_batch_start(self, trainer: Trainer, model: Any, *_: Any) -> None:
        self.phase, self.start = model.current_phase, time.perf_counter()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step > 1:
            self.seconds[self.phase].append(time.perf_counter() - self.start)


def step_time(method: type[Method], backbone: str) -> float:
    """The median, in the method's slowest phase."""
    needs, rows, clock = method.own_needs, torch.arange(_BATCH), _Clock()
    model = method.for_weights(task=replace(_TASK, adapted_to=["target"] * needs.unlabelled), backbone=backbone, seed=0)
    fine, domain = rows // 2 % 4, rows * 0 if needs.batches == "one_domain" else rows * 3 // _BATCH
    batch = Batch(torch.rand(_BATCH, 3, _SIZE, _SIZE), fine, _TASK.ancestors()[fine], domain, rows)
    batches: Any = [AdaptationBatch(batch, 1 - batch.images) if needs.unlabelled else batch] * _STEPS
    off: dict[str, Any] = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    trainer = Trainer(accelerator="cpu", max_epochs=1, callbacks=[clock], enable_model_summary=False, **off)
    trainer.fit(model, DataLoader(batches, batch_size=None))
    return max(map(median, clock.seconds.values()))


def against_erm(names: list[str], backbone: str) -> Iterator[Ratio]:
    """ERM is timed before and after every few methods. If the machine's speed has changed, they get no ratio."""
    after = step_time(ERM, backbone)
    for start in range(0, len(names), _GROUP):
        times = {name: step_time(Method.registry[name], backbone) for name in names[start : start + _GROUP]}
        before, after = after, step_time(ERM, backbone)
        if max(before, after) > _DRIFT * min(before, after):
            print(f"ERM took {before:.3g} s and then {after:.3g} s, so time these again: {' '.join(times)}")
        else:
            yield from (Ratio(name, seconds, (before + after) / 2) for name, seconds in times.items())


def checkpointing(size: int = 4) -> list[Ratio]:
    """What activation checkpointing saves and costs in HSSH's step on VMamba."""
    rows = torch.arange(size)
    batch = Batch(torch.rand(size, 3, 224, 224), rows, _TASK.ancestors()[rows], rows * 0, rows)

    def step(model: HSSH) -> None:
        model.zero_grad(set_to_none=False)  # The gradients stay allocated, so that the peak is the activations'.
        sum(model.whole_step(batch).terms.values()).backward()

    hssh = partial(HSSH, task=replace(_TASK, image_size=224), backbone="vmamba_tiny_s2l5", pretrained=False)
    jobs = {"on": partial(step, hssh(activation_checkpointing=True)), "off": partial(step, hssh())}
    times = best_times(jobs)
    memory = [peak_bytes(job) / 2**20 for job in jobs.values()]
    name = f"HSSH's activations on `vmamba_tiny_s2l5`, batch {size}: checkpointed / not"
    return [Ratio(name, *memory, "MiB", at_most=0.5), Ratio("the same, time", times["on"], times["off"])]


def _per_image_mix(first: np.ndarray, second: np.ndarray, share: float) -> None:
    """With the costs of FACT's loader: 8-bit images (H, W, 3), centred spectra, and a complex power of e."""
    spectra = [np.fft.fft2(image, axes=(0, 1)) for image in (first, second)]
    centred = [np.fft.fftshift(np.abs(spectrum), (0, 1)) for spectrum in spectra]
    for spectrum, own, other in zip(spectra, centred, centred[::-1], strict=True):
        amplitude = np.fft.ifftshift((1 - share) * own + share * other, (0, 1))
        image = np.fft.ifft2(amplitude * np.e ** (1j * np.angle(spectrum)), axes=(0, 1))
        image.real.clip(0, 255).astype(np.uint8)


def fourier_mix(size: int = 32) -> Ratio:
    """FACT's augmentation, image by image and for a whole batch."""
    images = torch.rand(size, 3, 224, 224)
    pairs = (255 * images).byte().permute(0, 2, 3, 1).contiguous().unflatten(0, (-1, 2)).numpy()
    jobs = {
        "per image": lambda: [_per_image_mix(*pair, 0.5) for pair in pairs],
        "ours": lambda: mix_amplitudes(images, None, torch.full((size,), 0.5)),
    }
    name = f"Mix of {size} images at 224 pixels: per-image NumPy, by the steps of FACT's code / ours"
    return Ratio(name, *best_times(jobs).values(), at_least=10)


def isda_memory(classes: int = 200, features: int = 2048, views: int = 256) -> Ratio:
    """FACT-DML's metric loss at the size of CUB on ResNet-50."""
    pooled = torch.randn(views, features, requires_grad=True)
    rows = torch.arange(views)

    def job() -> None:
        terms, _ = MetricLoss(MetricSettings(), features, classes)(pooled, rows % classes, rows, progress=0.5)
        sum(terms.values()).backward()

    name = f"Peak memory of ISDA and the loss, {classes} classes, {features} features, {views} views / 200 MB"
    return Ratio(name, peak_bytes(job) / 1e6, 200, "MB", at_most=1)


def write(ratios: list[Ratio]) -> None:
    """Fill in the last cell of each method's row, and the footnote's hardware."""
    page = re.sub(r"(?m)^Hardware: .*$", lambda _: f"Hardware: {hardware()}.", _PAGE.read_text(encoding="utf-8"))
    for ratio in ratios:
        cell = rf"\1 {ratio.numerator / ratio.denominator:.1f} |"
        page, found = re.subn(rf"^(\| `{ratio.name}` \|(?:[^|\n]*\|){{4}})[^|\n]*\|$", cell, page, flags=re.MULTILINE)
        if found != 1:
            print(f"{_PAGE} has {found} rows for {ratio.name}")
    _PAGE.write_text(page, encoding="utf-8")


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    stepping = [name for name, method in sorted(Method.registry.items()) if method not in (ERM, LinearProbe)]
    parser.add_argument("methods", nargs="*", default=stepping)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--parts", action="store_true")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    keep_freed_memory()  # As `fgdg fit` does.
    if asked.parts:
        print(table([*checkpointing(), fourier_mix(), isda_memory()]))
        return
    ratios = []
    for tokens, backbone in enumerate(["resnet18", "deit_small_patch16_224"]):
        if names := [name for name in asked.methods if Method.registry[name].own_needs.tokens == tokens]:
            ratios += against_erm(names, backbone)
    print(table(ratios))
    if asked.write:
        write(ratios)


if __name__ == "__main__":
    main()
