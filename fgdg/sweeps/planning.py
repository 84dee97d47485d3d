"""From a sweep's jobs to its `sweep.json`. A run that was trained with other settings is never counted as done."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from fgdg.errors import FgdgError, as_text, setting
from fgdg.formats.earlier_runs import spelt_out
from fgdg.formats.ledger import Ledger
from fgdg.formats.results import Results
from fgdg.formats.run_folders import newest
from fgdg.formats.settings import changed_settings, decides_result, flatten, short_name
from fgdg.formats.sweep_plan import PLAN, SweepPlan
from fgdg.sweeps import preflight
from fgdg.sweeps.jobs import SweepJob
from fgdg.sweeps.sweep_file import SweepFile
from fgdg.training.recipes import Config, merge, suited_to_backbone


def make_plan(asked: SweepFile, jobs: list[SweepJob], output: Path | None, ledger: Ledger | None) -> SweepPlan:
    """The plan for `jobs`, which go on with what `output` holds."""
    before = SweepPlan.read(output / PLAN) if output and (output / PLAN).is_file() else SweepPlan([], [], {})
    settings_of = settings_reader()
    now = {}
    for job in jobs:
        now[job.folder] = settings_of(job)
        if output and job.folder in before.settings:
            then = spelt_out(before.settings[job.folder], stored=True)
            _check_unchanged(job, output / job.folder, then, now[job.folder])
    entries = ledger.matching(asked.name, now) if ledger else {}
    recorded = {folder: entry.results for folder, entry in entries.items()}
    runs = [job.planned for job in jobs]
    settings = before.settings | now
    return SweepPlan(runs, asked.published, settings, asked.select_by, asked.spread, recorded, before.fingerprints)


def settings_reader() -> Callable[[SweepJob], dict[str, str]]:
    """Gives the settings that decide a job's result, as they would be typed. It reads each list of configs once."""
    of_configs, decides = cache(_config_settings), cache(decides_result)

    def settings_of(job: SweepJob) -> dict[str, str]:
        typed = of_configs(tuple(job.configs), job.flags.get("model.backbone")) | job.flags
        return {name: text for name, text in spelt_out(typed, stored=False).items() if decides(name)}

    return settings_of


def _config_settings(configs: tuple[Path, ...], backbone: str | None) -> dict[str, str]:
    """What the configs add up to in `fgdg fit`, as it would be typed."""
    merged = merge(suited_to_backbone([*map(Config, configs), {"model.backbone": backbone} if backbone else {}]))
    merged.pop("trainer.default_root_dir", None)
    return {short_name(name): as_text(value) for name, value in flatten(merged).items()}


def _check_unchanged(job: SweepJob, folder: Path, before: dict[str, str], now: dict[str, str]) -> None:
    if not changed_settings(before, now) or not (newest(folder, "last.ckpt") or Results.of_fit(folder)):
        return
    if any(name.startswith(("model.", "data.")) for name in before.keys() ^ now.keys()):
        defaults = preflight.default_settings(job)  # To leave a setting out is to ask for its default.
        before = defaults | before
        now = defaults | now
    lines = [
        f"{setting(name)} is {now.get(name, 'not set')}, and was {before.get(name, 'not set')}"
        for name in changed_settings(before, now)
    ]
    if lines:
        remedy = f"give the same settings as before, or another {setting('output')}"
        raise FgdgError(f"{folder} was trained with other settings:", *lines[:5], remedy)
