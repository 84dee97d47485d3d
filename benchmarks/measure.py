"""Timing, peak memory and tables for the benchmarks.

A shared machine's speed drifts, so each target is a ratio between contenders that take turns in one run.
"""

import platform
import time
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import torch


class Ratio(NamedTuple):
    """One row of a table: `numerator / denominator`, and the bound it should keep, if any."""

    name: str
    numerator: float
    denominator: float
    unit: str = "s"
    at_least: float | None = None
    at_most: float | None = None


def best_times(jobs: Mapping[str, Callable[[], object]], rounds: int = 3, device: str = "cpu") -> dict[str, float]:
    """Each job's fastest time in seconds. The jobs take turns, after one round of warm-up that does not count."""
    wait = torch.get_device_module(device).synchronize
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + rounds):
        for name, job in jobs.items():
            wait()
            start = time.perf_counter()
            job()
            wait()
            times[name].append(time.perf_counter() - start)
    return {name: min(seconds[1:]) for name, seconds in times.items()}


def peak_bytes(job: Callable[[], object], device: str = "cpu") -> int:
    """The most tensor memory that `job` holds at once, beyond what was allocated before it."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        job()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        job()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(accumulate((event.nbytes() for event in events if event.name() == "[memory]"), initial=0))


def hardware(device: str = "cpu") -> str:
    """One line that says where the figures come from."""
    if device == "cuda":
        return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def table(ratios: Iterable[Ratio], device: str = "cpu") -> str:
    """A Markdown table of the ratios and their targets, under a line that names the hardware."""
    rows = [hardware(device), "", "| Ratio | Measured | Value | Target |", "|---|---|---|---|"]
    for name, numerator, denominator, unit, at_least, at_most in ratios:
        value, target = numerator / denominator, ""
        if at_least is not None:
            target = f"at least {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
        if at_most is not None:
            target = f"at most {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
        rows.append(f"| {name} | {numerator:.4g} / {denominator:.4g} {unit} | {value:.2f} | {target} |")
    return "\n".join(rows)
