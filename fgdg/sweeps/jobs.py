"""Laying out a sweep's runs: each method on each task, at each point of the grid, with each draw and seed."""

import hashlib
import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.sweep_plan import PlannedRun
from fgdg.formats.yaml_text import read_names
from fgdg.sweeps.search import draw_value
from fgdg.sweeps.sweep_file import EVERY_DOMAIN, Layer, SweepFile, target_task
from fgdg.sweeps.values import names

MOST_RUNS = 50_000


@dataclass(frozen=True)
class SweepJob:
    """One run of a sweep, and what starts it. The fields that `PlannedRun` has too are described there."""

    method: str
    task: str
    seed: int
    configs: list[Path]
    imports: list[str]
    flags: dict[str, str]
    """Values as they would be typed, the grid's and the drawn ones among them."""
    point: dict[str, str] = field(default_factory=dict)
    draw: int | None = None
    drawn: dict[str, str | None] = field(default_factory=dict)
    validates: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """What messages call it."""
        point = [f"{flag}={value}" for flag, value in self.point.items()]
        draw = [] if self.draw is None else [f"draw {self.draw}"]
        return ", ".join([self.method, self.task, *point, *draw, f"seed {self.seed}"])

    @property
    def folder(self) -> str:
        """Its place below the sweep's folder. Adding other runs to the file does not move it."""
        point = [f"{flag}={value}" for flag, value in sorted(self.point.items())]
        draw = [] if self.draw is None else [f"draw_{self.draw}"]
        return "/".join(map(_folder_name, [self.method, self.task, *point, *draw, f"seed_{self.seed}"]))

    @property
    def planned(self) -> PlannedRun:
        """What `sweep.json` keeps of it."""
        return PlannedRun(
            self.name, self.method, self.task, self.seed, self.point, self.folder, self.draw, self.drawn, self.validates
        )

    def settings(self) -> list[tuple[str, str]]:
        """Those of `fgdg fit` as they would be typed, in order. A class comes before its arguments."""
        return [
            *([("import", names(self.imports))] if self.imports else []),
            # Lightning would take every GPU, and the batch would grow with the machine.
            *([] if "trainer.devices" in self.flags else [("trainer.devices", "1")]),
            *(("config", str(path)) for path in self.configs),
            *sorted(self.flags.items(), key=lambda item: item[0] not in ("model", "data")),
            ("seed_everything", str(self.seed)),
        ]

    def arguments(self) -> list[str]:
        """The same, for the command line of its process."""
        return [f"--{name}={text}" for name, text in self.settings()]


Roles = Callable[[SweepJob], tuple[list[str], list[str]]]
"""Finds a job's sources and targets in its data."""


def lay_out(asked: SweepFile, overrides: Layer, roles: Roles) -> list[SweepJob]:
    """Every run, seed by seed and draw by draw, so that a sweep that is cut short still fills a table."""
    tasks, overrides = _tasks(asked, overrides, roles)
    _limit(len(asked.seeds) * len(tasks) * len(asked.methods))
    layers = {
        (task, method): asked.shared.under(of_task).under(of_method).under(overrides)
        for (task, of_task), (method, of_method) in itertools.product(tasks.items(), asked.methods.items())
    }
    sizes = {
        (task, method): math.prod(map(len, layer.grid.values())) * (asked.draws if layer.search else 1)
        for (task, method), layer in layers.items()
    }
    _limit(len(asked.seeds) * sum(sizes.values()))
    jobs = [
        job
        for seed, ((task, method), layer) in itertools.product(asked.seeds, layers.items())
        for job in _jobs(method, task, seed, layer, asked.draws)
    ]
    if "leave_one_domain_out" in asked.select_by:
        jobs += _held_out_jobs(jobs, roles)
    order = {seed: place for place, seed in enumerate(asked.seeds)}
    jobs.sort(key=lambda job: (order[job.seed], job.draw or 0))
    if len({job.folder.lower() for job in jobs}) < len(jobs):
        raise FgdgError("two of its runs would share a folder", "list each seed once, and let names differ beyond case")
    return jobs


def _tasks(asked: SweepFile, overrides: Layer, roles: Roles) -> tuple[dict[str, Layer], Layer]:
    """The tasks by name, and the overrides that are left for their runs."""
    tasks = asked.tasks
    if tasks is None:
        method, of_method = next(iter(asked.methods.items()))
        layer = asked.shared.under(of_method).under(overrides)
        flags = layer.flags | {"data.targets": "[]"}
        domains, _ = _roles(SweepJob(method, EVERY_DOMAIN, 0, layer.configs, layer.imports, flags), roles)
        tasks = {name: target_task(name) for name in domains}
        if "data.sources" in layer.flags:  # Only the domains that it names take part.
            overrides = replace(overrides, flags={k: v for k, v in overrides.flags.items() if k != "data.sources"})
            for name, task in tasks.items():
                task.flags["data.sources"] = names(other for other in domains if other != name)
    for name, task in tasks.items():
        if taken := [flag for flag in task.flags if flag in overrides.flags]:
            raise FgdgError(f"the task {name} sets {taken[0]} itself", f"choose among the tasks with {setting('only')}")
    return tasks, overrides


def _jobs(method: str, task: str, seed: int, layer: Layer, draws: int) -> Iterator[SweepJob]:
    numbers = range(draws) if layer.search else [None]
    for values, draw in itertools.product(itertools.product(*layer.grid.values()), numbers):
        point = dict(zip(layer.grid, values, strict=True))
        drawn = {name: draw_value(one, name, seed, draw) if draw else None for name, one in layer.search.items()}
        flags = layer.flags | point | {name: value for name, value in drawn.items() if value is not None}
        yield SweepJob(method, task, seed, layer.configs, layer.imports, flags, point, draw, drawn)


def _held_out_jobs(jobs: list[SweepJob], roles: Roles) -> list[SweepJob]:
    """For each job, a run without each of its sources. One that lacks A and B serves both of those targets."""
    known: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}
    extra: dict[str, SweepJob] = {}
    for job in jobs:
        place = (job.task, *(job.flags.get(f"data.{name}", "") for name in ("sources", "targets", "root", "manifest")))
        sources, targets = known[place] = known.get(place) or _roles(job, roles)
        if len(sources) < 2:
            raise FgdgError(
                f"the task {job.task} has only the source {listing(sources)}, so none can be left out",
                "take leave_one_domain_out from `select_by`, or train on more domains",
            )
        for held in sources:
            kept = {"data.sources": names(one for one in sources if one != held)}
            flags = job.flags | kept | {"data.targets": names(sorted([*targets, held]))}
            same = repr([job.method, job.point, job.draw, job.seed, job.configs, sorted(flags.items())])
            new = replace(job, task=f"{job.task}-without-{held}", flags=flags, validates={})
            extra.setdefault(same, new).validates[job.task] = held
        _limit(len(jobs) + len(extra))
    return list(extra.values())


def _roles(job: SweepJob, roles: Roles) -> tuple[list[str], list[str]]:
    """The job's sources and targets. If it lists both, its data need not be at hand."""
    sources, targets = (job.flags.get(f"data.{name}", "") for name in ("sources", "targets"))
    if sources.startswith("[") and targets.startswith("[") and (listed := read_names(sources)):
        return listed, read_names(targets) or []
    return roles(job)


def _limit(runs: int) -> None:
    if runs > MOST_RUNS:
        raise FgdgError(
            f"the sweep has more than the {MOST_RUNS:,} runs that one may have",
            "shorten its lists, replace a large grid with a random `search`, or split it into several files",
        )


def _folder_name(name: str) -> str:
    """Safe on any file system and in any shell. A name that had to change gets a mark that keeps it apart."""
    safe = re.sub(r"[^A-Za-z0-9_.=+-]+", "-", name)[:60].strip("-.")
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}".lstrip("-")
