"""A sweep's `sweep.json`: its runs, their settings, and how their table is made."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from fgdg.formats.files import FORMATS, write_text
from fgdg.formats.results import Fingerprints, Results
from fgdg.formats.stored_json import read_stored

PLAN = "sweep.json"


@dataclass(frozen=True)
class PlannedRun:
    """One run's place in a sweep."""

    name: str
    method: str
    task: str
    seed: int
    point: dict[str, str]
    """Its value for each setting of the grid."""
    folder: str
    draw: int | None = None
    """Its number in a random search. Draw 0 keeps the settings as they were given."""
    drawn: dict[str, str | None] = field(default_factory=dict)
    """Its value for each setting of the search, or None in draw 0."""
    validates: dict[str, str] = field(default_factory=dict)
    """For an extra run of leave-one-domain-out: each task that it serves, and the source that it holds out for it."""

    def as_dict(self) -> dict[str, Any]:
        """Its fields, without those that say nothing."""
        return {key: value for key, value in asdict(self).items() if key == "point" or value not in (None, {})}


@dataclass(frozen=True)
class SweepPlan:
    """The content of the file. The fields with defaults were added after release 0.1."""

    runs: list[PlannedRun]
    published: list[dict[str, Any]]
    """Rows of `source`, `method`, `scores` by task and `average`, with the figures as printed."""
    settings: dict[str, dict[str, str]]
    """By folder, what the run is asked to train with. Runs that have left the sweep stay, in case they come back."""
    select_by: list[str] = field(default_factory=lambda: ["source_val"])
    """The rules that choose among settings. Each gives a table."""
    spread: str = "deviation"
    recorded: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By folder, the results that a ledger has, of runs that therefore need no training."""
    fingerprints: dict[str, Fingerprints] = field(default_factory=dict)
    """By folder, the images and code that a run began with. Those in its own results count before these."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open a file of this release or an earlier one."""
        content = read_stored(path, "plan", ["runs", "published", "settings"], "delete it, and start the sweep again")
        content["runs"] = [PlannedRun(**run) for run in content["runs"]]
        return cls(**{one.name: content[one.name] for one in fields(cls) if one.name in content})

    def write(self, path: Path) -> None:
        """Save it whole or not at all."""
        content = {"format": FORMATS["plan"], **vars(self), "runs": [run.as_dict() for run in self.runs]}
        write_text(path, json.dumps(content) + "\n")

    def results(self, folder: str, root: Path | None) -> Results | None:
        """Those of the run in `folder`, from below the sweep's `root` or else from the ledger."""
        own = Results.of_fit(root / folder) if root else None
        return own or (Results(self.recorded[folder]) if folder in self.recorded else None)
