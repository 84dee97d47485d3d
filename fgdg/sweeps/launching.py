"""Running a sweep's jobs as child processes, a few at a time.

A job is a process of its own because DDP starts the other ranks by running the command line again.
"""

import errno
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import BinaryIO, Literal, NamedTuple

from fgdg.errors import FgdgError, require, setting
from fgdg.evaluation.intervals import sample_size, with_interval
from fgdg.formats.results import Results
from fgdg.sweeps.jobs import SweepJob

log = logging.getLogger(__name__)

LOG = "log.txt"
_LEAST_FREE_BYTES = 2**20
_DISK_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


class Slot(NamedTuple):
    """A place for one run at a time."""

    arguments: list[str]
    environment: dict[str, str]


def command(job: SweepJob, output: Path) -> list[str]:
    """The command that starts `job`, or goes on with it."""
    place = [f"--trainer.default_root_dir={output.absolute() / job.folder}", "--ckpt_path=last"]
    quiet = [] if "trainer.enable_progress_bar" in job.flags else ["--trainer.enable_progress_bar=false"]
    return [sys.executable, "-m", "fgdg", "fit", *job.arguments(), *quiet, *place]


def make_slots(devices: Sequence[int] | str | None, per_device: int, jobs: list[SweepJob]) -> list[Slot]:
    """`per_device` slots on the CPU, or on each group of as many GPUs as the largest of `jobs` takes."""
    counts = {job.flags.get("trainer.devices", "1") for job in jobs}
    devices_per_run = max([1, *(int(count) for count in counts if count.isdecimal())])
    require(per_device >= 1, "jobs", per_device, "at least 1")
    if devices in (None, "cpu"):
        slots = [Slot(["--trainer.accelerator=cpu"] if devices else [], {})]
    else:
        gpus = _gpus(str(devices))
        whole = len(gpus) % devices_per_run == 0
        require(whole, "devices", devices, f"a multiple of the {devices_per_run} GPUs that each run takes")
        groups = [",".join(gpus[start : start + devices_per_run]) for start in range(0, len(gpus), devices_per_run)]
        slots = [Slot(["--trainer.accelerator=gpu"], {"CUDA_VISIBLE_DEVICES": group}) for group in groups]
    slots *= per_device
    if len(slots) == 1 or "OMP_NUM_THREADS" in os.environ:
        return slots
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = {"OMP_NUM_THREADS": str(max(1, cores // (len(slots) * devices_per_run)))}
    return [Slot(slot.arguments, slot.environment | threads) for slot in slots]


def run_jobs(
    jobs: list[SweepJob], output: Path, slots: list[Slot], on_finish: Callable[[SweepJob], None]
) -> list[SweepJob]:
    """Run each job once, and give those that failed. Stopping this process stops them too, and so does a full disk."""
    launcher = _Launcher(output, slots, len(jobs))
    outcomes = dict.fromkeys((job.folder for job in jobs), "waiting")
    with ThreadPoolExecutor(len(slots)) as pool, launcher.stopping():
        while "waiting" in outcomes.values() and not launcher.full:
            started = {pool.submit(launcher.run, job): job for job in jobs if outcomes[job.folder] == "waiting"}
            for future in as_completed(started):
                outcomes[started[future].folder] = future.result()
                if future.result() == "finished":
                    on_finish(started[future])
            time.sleep(0.1)  # Before another look at the jobs that another process is running.
    undone = [job for job in jobs if outcomes[job.folder] != "finished"]
    if launcher.full:
        raise FgdgError(
            f"the disk that holds {output} is full, so {len(undone)} of {len(jobs)} runs are undone",
            "make room, and the same sweep goes on from here",
        )
    return undone


class _Launcher:
    """What the threads share. Each of them waits for one child at a time."""

    def __init__(self, output: Path, slots: list[Slot], total: int) -> None:
        self.output = output
        self.counts = iter([f"[{number}/{total}]" for number in range(1, total + 1)])
        self.free: SimpleQueue[Slot] = SimpleQueue()
        for slot in slots:
            self.free.put(slot)
        self.children: list[subprocess.Popen[bytes]] = []
        self.elsewhere: set[str] = set()
        self.starting = threading.Lock()
        self.stopped = self.full = False

    def run(self, job: SweepJob) -> Literal["finished", "failed", "waiting"]:
        """Run a job, unless another process has it. Only its results can tell whether it has finished."""
        folder = self.output / job.folder
        with self.starting:
            self.full = self.full or shutil.disk_usage(self.output).free < _LEAST_FREE_BYTES
            if self.stopped or self.full:
                return "waiting"
            with _open_log(folder) as stream:
                if not _lock(stream):
                    if job.name not in self.elsewhere:
                        log.info("%s: another process is running it", job.name)
                    self.elsewhere.add(job.name)
                    return "waiting"
                if Results.of_fit(folder):
                    log.info("%s %s: finished by another process", next(self.counts), job.name)
                    return "finished"
                slot, log_start, began = self.free.get(), stream.tell(), time.monotonic()
                child = _start(job, self.output, slot, stream)
            self.children.append(child)
        status = child.wait()
        self.free.put(slot)
        if results := Results.of_fit(folder):
            log.info("%s %s: %s%.0f s", next(self.counts), job.name, _scores(results), time.monotonic() - began)
            return "finished"
        text = (folder / LOG).read_bytes()[log_start:].decode(errors="replace").strip()
        if any(words in text for words in _DISK_FULL):  # A run removes the file that did not fit.
            self.full = True
        _, marked, message = f"\n{text}".rpartition("\nerror: ")
        cause = message if marked else text.rpartition("\n")[2] if status > 0 else "it was stopped by a signal"
        if not self.stopped:
            log.warning("%s %s failed: %s\n  its output is in %s", next(self.counts), job.name, cause, folder / LOG)
        return "failed"

    @contextmanager
    def stopping(self) -> Iterator[None]:
        """End the children on the way out. Meanwhile SIGTERM acts like Ctrl-C, if this thread can take signals."""
        main = threading.current_thread() is threading.main_thread()
        before = signal.signal(signal.SIGTERM, signal.default_int_handler) if main else None
        try:
            yield
        finally:
            if main:
                signal.signal(signal.SIGTERM, before)
            with self.starting:
                self.stopped = True
            for child in self.children:
                child.terminate()
            for child in self.children:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(10)
                child.kill()


def _gpus(devices: str) -> list[str]:
    """The GPUs' names for CUDA_VISIBLE_DEVICES. A scheduler may have set it already, and numbers count within it."""
    numbers = re.split(r"[,\s]+", devices.strip("[](), "))
    valid = all(number.isdecimal() for number in numbers) and len(set(numbers)) == len(numbers)
    require(valid, "devices", devices, "cpu, or the numbers of GPUs, each once, as in 0,1")
    if "CUDA_VISIBLE_DEVICES" not in os.environ:
        return numbers
    visible = [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name]
    known = max(map(int, numbers)) < len(visible)
    require(known, "devices", devices, f"counted from 0 among the {len(visible)} in CUDA_VISIBLE_DEVICES")
    return [visible[int(number)] for number in numbers]


def _open_log(folder: Path) -> BinaryIO:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return (folder / LOG).open("ab")
    except OSError as error:
        remedy = f"make room, or set {setting('output')}"
        raise FgdgError(f"cannot write to {folder}: {error.strerror}", remedy) from error


def _lock(stream: BinaryIO) -> bool:
    """Claim a run. The child inherits the lock with its output, so the claim lasts even if the sweep is killed."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Some cluster file systems have no locks.
            return not isinstance(error, BlockingIOError)
    return True


def _start(job: SweepJob, output: Path, slot: Slot, stream: BinaryIO) -> subprocess.Popen[bytes]:
    log.info("%s: %s", job.name, "resuming" if any((output / job.folder).glob("*/last.ckpt")) else "starting")
    return subprocess.Popen(
        [*command(job, output), *slot.arguments],
        stdin=subprocess.DEVNULL,
        stdout=stream,
        stderr=stream,
        # Under any other job name, Lightning would take a SLURM allocation's tasks for this run's ranks.
        env={**os.environ, **slot.environment, "PYTHONIOENCODING": "utf-8", "SLURM_JOB_NAME": "interactive"},
    )


def _scores(results: Results) -> str:
    scores = {"val": results["val"], **results["targets"]}
    scores = {name: one for name, one in scores.items() if one["n"]}
    return "".join(f"{name} {with_interval(one['top1'], sample_size(one))}, " for name, one in scores.items())
