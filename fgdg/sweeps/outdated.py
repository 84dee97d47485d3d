"""Runs that were trained on other images, or with other code of the user's, than a sweep would be today."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.results import Fingerprints, Results
from fgdg.formats.run_folders import newest
from fgdg.formats.sweep_plan import SweepPlan
from fgdg.sweeps import preflight
from fgdg.sweeps.jobs import SweepJob

_NAMING_CODE = ("model", "model.backbone", "data", "data.transform")


def without_outdated(plan: SweepPlan, jobs: list[SweepJob], output: Path) -> SweepPlan:
    """`plan` without the ledger's outdated runs, which are then trained again. Such a run in `output` is an error."""
    today = _fingerprinter(plan)
    recorded = dict(plan.recorded)
    outdated: dict[Path, list[str]] = {}
    for job in jobs:
        listed = job.folder in recorded and Results(recorded[job.folder]).fingerprints
        if listed and _changes(listed, today(job)):
            del recorded[job.folder]
        then = _began_with(plan, job, output)
        changes = _changes(then, today(job)) if then else []
        if changes:
            outdated[output / job.folder] = changes
    if outdated:
        changes = list(dict.fromkeys(change for each in outdated.values() for change in each))
        raise FgdgError(
            f"{listing(changes, 4)} changed after {len(outdated)} of the sweep's runs began",
            f"to train them again, delete {listing(outdated, 3)}",
            f"or undo the change, or give another {setting('output')}",
        )
    return replace(plan, recorded=recorded)


def with_fingerprints(plan: SweepPlan, jobs: list[SweepJob], output: Path) -> SweepPlan:
    """`plan` with today's fingerprints for each job that has none of its own: an unfinished or an older run."""
    today = _fingerprinter(plan)
    lacking = [job for job in jobs if job.folder not in plan.recorded and not _began_with(plan, job, output)]
    return replace(plan, fingerprints=plan.fingerprints | {job.folder: today(job) for job in lacking})


def _began_with(plan: SweepPlan, job: SweepJob, output: Path) -> Fingerprints:
    """What the run in the job's folder was trained with. Empty if there is no such run, or nothing is known of it."""
    finished = Results.of_fit(output / job.folder)
    if finished and finished.fingerprints:
        return finished.fingerprints
    return plan.fingerprints.get(job.folder, {}) if finished or newest(output / job.folder, "last.ckpt") else {}


def _fingerprinter(plan: SweepPlan) -> Callable[[SweepJob], Fingerprints]:
    """Gives a job's fingerprints as far as its data and code are at hand. Jobs that share either share the work."""
    known: dict[str, dict[str, str] | None] = {}

    def today(job: SweepJob) -> Fingerprints:
        settings = plan.settings[job.folder]
        of_data = {name: text for name, text in settings.items() if name.startswith("data") and name not in job.drawn}
        found = {}
        for kind, decided_by in (("images", of_data), ("code", [settings.get(name) for name in _NAMING_CODE])):
            key = repr(decided_by)
            if key not in known:
                known[key] = preflight.fingerprint(job, kind)
            found[kind] = known[key]
        return {kind: digests for kind, digests in found.items() if digests is not None}

    return today


def _changes(then: Fingerprints, now: Fingerprints) -> list[str]:
    return [
        f"the {'images or labels' if kind == 'images' else kind} of {name}"
        for kind in sorted(then.keys() & now.keys())
        for name in then[kind] | now[kind]
        if then[kind].get(name) != now[kind].get(name)
    ]
