"""Finding finished runs, and sorting them into those that belong in one table."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from fgdg.errors import FgdgError, listing
from fgdg.formats.earlier_runs import CHANGED_SETTINGS
from fgdg.formats.ledger import Ledger
from fgdg.formats.results import RESULTS, Results
from fgdg.formats.sweep_plan import PLAN, PlannedRun, SweepPlan

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Hashable)
_DATA_PATHS = ("data.root", "data.manifest")


@dataclass
class Record:
    """A finished run."""

    run: PlannedRun
    results: Results
    settings: dict[str, str] = field(init=False)
    """Those that may tell it from another run."""

    def __post_init__(self) -> None:
        own = {name: value for name, value in self.results.settings.items() if name not in self.run.drawn}
        self.settings = own | self.run.point


@dataclass
class Runs:
    """Those that belong in one table: a sweep's, or single runs on the same data."""

    title: str
    records: list[Record]
    plan: SweepPlan | None = None
    missing: list[PlannedRun] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_runs(root: Path) -> list[Runs]:
    """Each sweep below the folder `root`, and then the other runs; or each sweep in the ledger `root`."""
    remedy = "give the folder that a sweep or a training wrote to, or a ledger"
    if root.suffix == ".jsonl" and root.is_file():
        found = _of_ledger(Ledger.read(root))
    elif root.is_dir():
        sweeps = [path.parent for path in sorted(root.rglob(PLAN))]
        files = [path for path in sorted(root.rglob(RESULTS)) if not any(map(path.is_relative_to, sweeps))]
        found = [of_sweep(one.resolve().name, SweepPlan.read(one / PLAN), one) for one in sweeps] + _single_runs(files)
    else:
        raise FgdgError(f"there is no folder or ledger {root}", remedy)
    if not found:
        raise FgdgError(f"no finished training under {root}", remedy)
    return found


def of_sweep(title: str, plan: SweepPlan, folder: Path | None) -> Runs:
    """The runs that `plan` asks for, from the sweep's folder and from its ledger."""
    runs = Runs(title, [], plan)
    for run in plan.runs:
        if results := plan.results(run.folder, folder):
            runs.records.append(Record(run, results))
        else:
            runs.missing.append(run)
    _forget_added_settings(runs.records)
    runs.notes += _set_versions_apart(grouped(runs.records, lambda record: record.run.task).values())
    return runs


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """The items by their key, in the order in which they came."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _of_ledger(ledger: Ledger) -> list[Runs]:
    found = []
    parts = grouped(ledger.entries, lambda entry: (entry.sweep, _data_name(entry.settings)))
    for (sweep, data), entries in parts.items():
        newest = {entry.run.folder: entry for entry in entries}
        recorded = {folder: entry.results for folder, entry in newest.items()}
        planned = [entry.run for entry in newest.values()]
        plan = SweepPlan(planned, [], {}, recorded=recorded, **entries[-1].tables or {})
        several = sum(name == sweep for name, _ in parts) > 1
        found.append(runs := of_sweep(f"{sweep} on {data}" if several else sweep, plan, None))
        if older := len(entries) - len(newest):
            runs.notes.append(f"A run that the ledger has more than once counts by its last line ({older} left out).")
    return found


def _data_name(settings: dict[str, str]) -> str:
    """One sweep file may have been run on several data sets."""
    return " ".join(settings[name] for name in ("data", *_DATA_PATHS) if settings.get(name, "null") != "null")


def _single_runs(files: list[Path]) -> list[Runs]:
    records = []
    for file in sorted(files, key=lambda path: path.stat().st_mtime_ns):
        results = Results.read(file)
        # A test of an ordinary checkpoint would repeat its training's row. An adapted one has no such row.
        if results.command == "fit" or (results.command, results.protocol) == ("test", "adapted"):
            task = " + ".join(results["sources"])
            records.append(
                Record(PlannedRun(str(file.parent), results["method"], task, results["seed"], {}, ""), results)
            )
    found = []
    for (*paths, _), group in sorted(grouped(records, _data_of).items()):
        _forget_added_settings(group)
        changed = _set_versions_apart([group])
        latest = {_identity(record): record for record in group}
        repeats = len(group) - len(latest)
        notes = [f"Repeats of a run with the same seed and settings count once, by the newest ({repeats} left out)."]
        title = next((Path(path).name for path in paths if path), "")
        found.append(Runs(title, list(latest.values()), notes=changed + (notes if repeats else [])))
    return found


def _forget_added_settings(records: list[Record]) -> None:
    """A setting that some runs lack was added to fgdg after them. At its default, it tells no run from them."""
    for group in grouped(records, lambda record: record.results["method"]).values():
        known = {frozenset(record.results.settings) for record in group}
        # A group of settings that is off, such as `model.plugin: null`, does not lack its members.
        added = {name for name in frozenset().union(*known) if any(names.isdisjoint(_lineage(name)) for names in known)}
        for record in group:
            for name in added - record.run.point.keys() - CHANGED_SETTINGS.keys():
                if record.results.is_default(name):
                    record.settings.pop(name, None)


def _set_versions_apart(groups: Iterable[list[Record]]) -> list[str]:
    """Where a domain's images or the user's code changed between runs, make the version a setting. Give a note."""
    changed = {}
    for group in groups:
        versions = [
            (f"{kind} of {name}", digest, record)
            for record in group
            for kind, digests in record.results.fingerprints.items()
            for name, digest in digests.items()
        ]
        for name, found in grouped(versions, lambda version: version[0]).items():
            if len({digest for _, digest, _ in found}) > 1:
                changed[name] = f"the {name}"
                for _, digest, record in found:
                    record.settings[name] = digest[:6]
    note = f"Between runs, {listing(changed.values())} changed. Runs of different versions are not pooled."
    return [note] if changed else []


def _lineage(name: str) -> list[str]:
    return [name.rsplit(".", depth)[0] for depth in range(name.count(".") + 1)]


def _data_of(record: Record) -> tuple[str, ...]:
    paths = [record.settings.get(name, "null") for name in _DATA_PATHS]
    return *("" if path == "null" else path for path in paths), str(record.results.content.get("classes"))


def _identity(record: Record) -> tuple[Any, ...]:
    run, results = record.run, record.results
    return run.method, run.task, run.seed, results.protocol, *sorted(record.settings.items()), *results["targets"]
