"""A sweep: every method on every task with every seed."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fgdg.errors import FgdgError, listing, quoted, require, setting
from fgdg.formats.ledger import Entry, Ledger
from fgdg.formats.results import Results
from fgdg.formats.run_folders import newest
from fgdg.formats.sweep_plan import PLAN, SweepPlan
from fgdg.sweeps import launching, preflight
from fgdg.sweeps.baselines import with_baselines
from fgdg.sweeps.jobs import SweepJob
from fgdg.sweeps.outdated import with_fingerprints, without_outdated
from fgdg.sweeps.planning import make_plan
from fgdg.sweeps.sweep_file import read_overrides, read_sweep

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepResult:
    """Where a sweep stands. `fgdg.report` makes its table."""

    folder: Path
    runs: dict[str, Results] = field(repr=False)
    """The finished runs by name. Each has `content`, its `results.json`, and `folder`, which is None in a ledger."""
    to_resume: int
    to_start: int
    commands: list[str] = field(repr=False)
    """A line for a POSIX shell for each unfinished run."""

    @property
    def finished(self) -> int:
        """How many runs have finished."""
        return len(self.runs)

    @property
    def total(self) -> int:
        """How many runs were asked for."""
        return self.finished + self.to_resume + self.to_start

    def __str__(self) -> str:
        return (
            f"{self.total} run{'s' * (self.total != 1)} in {self.folder}: "
            f"{self.finished} finished, {self.to_resume} to resume, {self.to_start} to start"
        )


def sweep(
    file: str | Path | Mapping[str, Any],
    *,
    output: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] | str | None = None,
    seeds: Sequence[int] | None = None,
    draws: int | None = None,
    devices: Sequence[int] | str | None = None,
    jobs: int = 1,
    ledger: str | Path | None = None,
    dry_run: bool = False,
    launch: bool = True,
) -> SweepResult:
    """Train every method on every task with every seed. Finished runs are skipped, and broken ones resumed.

    Args:
        file: A sweep file, the name of a packaged one such as `hssh_table1.yaml`, or a dict with a file's keys.
        output: The folder for the runs. By default `runs/` and the file's name.
        overrides: Settings for every run in place of the file's, as in `{"model.lr": 1e-4, "data": {"root": path}}`.
        only: Run only the methods and the tasks of these names, as in `[ERM, sketch]`.
        seeds: In place of the file's, as in `[0, 1, 2]`.
        draws: The size of the random search, in place of the file's.
        devices: `cpu`, or the numbers of the GPUs to spread the runs over, as in `0,1`.
        jobs: Runs at a time on each device.
        ledger: A `.jsonl` file of finished runs. Those that it has are skipped, and others added as they finish.
        dry_run: Check the settings' names and types and count the runs, without writing anything.
        launch: If False, write the plan and leave the result's `commands` to a scheduler.

    Raises:
        FgdgError: For a mistake in the sweep, before any run starts; and at the end if a run has failed.
    """
    asked = read_sweep(file)
    asked = replace(
        asked, seeds=list(asked.seeds if seeds is None else seeds), draws=asked.draws if draws is None else draws
    )
    require(bool(asked.seeds) and min(asked.seeds) >= 0, "seeds", seeds, "a list of whole numbers from 0")
    require(asked.draws >= 1, "draws", asked.draws, "at least 1")
    folder = Path(output or Path("runs", asked.name)).expanduser()
    require(ledger is None or Path(ledger).suffix == ".jsonl", "ledger", ledger, "a file whose name ends in .jsonl")
    book = Ledger.read(ledger) if ledger else None
    everything, added = with_baselines(asked, read_overrides(overrides or {}))
    plan = make_plan(asked, everything, folder, book)
    names = [only] if isinstance(only, str) else list(only or [])
    names += [row for compared, row in added.items() if set(compared) <= set(names)]
    chosen = _chosen(everything, names)
    slots = launching.make_slots(devices, jobs, chosen)
    plan = without_outdated(plan, everything, folder)  # The table also pools the runs that are not chosen.
    standing = _standing(chosen, plan, folder)
    left = [job for job in chosen if job.name not in standing.runs]
    preflight.check_jobs(left, with_data=launch and not dry_run)
    if dry_run:
        return standing

    def record(finished: list[SweepJob]) -> None:
        found = [(job, Results.of_fit(folder / job.folder)) for job in finished if job.folder not in plan.recorded]
        if book:
            book.add([Entry.of(asked.name, plan, job.planned, own) for job, own in found if own])

    _save(with_fingerprints(plan, chosen, folder), folder)
    record(chosen if book else [])
    if not launch:
        return standing
    log.info("%s", standing)
    if failed := launching.run_jobs(left, folder, slots, on_finish=lambda job: record([job])):
        raise FgdgError(
            f"{len(failed)} of {len(left)} runs failed:",
            *(job.name for job in failed[:5]),
            "the same sweep tries them again, and its report names all that are missing",
        )
    return _standing(chosen, plan, folder)


def _chosen(jobs: list[SweepJob], names: list[str]) -> list[SweepJob]:
    methods = dict.fromkeys(job.method for job in jobs)
    tasks = dict.fromkeys(job.task for job in jobs if not job.validates)
    if unknown := [name for name in names if name not in methods and name not in tasks]:
        raise FgdgError(
            f"the sweep has no method or task called {listing(unknown)}",
            f"choose from: {listing([*methods, *tasks], 30)}",
            f"write several as in {setting('only', ['ERM', 'HSSH'])}",
        )
    kept_methods, kept_tasks = methods.keys() & names or set(methods), tasks.keys() & names or set(tasks)
    return [job for job in jobs if job.method in kept_methods and kept_tasks & {job.task, *job.validates}]


def _standing(jobs: list[SweepJob], plan: SweepPlan, folder: Path) -> SweepResult:
    runs = {job.name: results for job in jobs if (results := plan.results(job.folder, folder))}
    left = [job for job in jobs if job.name not in runs]
    begun = sum(newest(folder / job.folder, "last.ckpt") is not None for job in left)
    # A scheduler takes one line for one run, so a line break inside a value is spelt out for the shell.
    commands = [" ".join(map(quoted, launching.command(job, folder))).replace("\n", r"'$'\n''") for job in left]
    return SweepResult(folder, runs, begun, len(left) - begun, commands)


def _save(plan: SweepPlan, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        remedy = f"set {setting('output')} to a writable folder"
        raise FgdgError(f"cannot make {folder}: {error.strerror}", remedy) from error
    plan.write(folder / PLAN)
