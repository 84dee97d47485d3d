"""A ledger: one line of JSON for each finished run, small enough to commit, and with no path of any machine."""

import json
import re
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

from fgdg.errors import FgdgError
from fgdg.formats.earlier_runs import spelt_out
from fgdg.formats.files import FORMATS, write_text
from fgdg.formats.results import Results
from fgdg.formats.settings import changed_settings
from fgdg.formats.stored_json import parse_stored, read_bytes
from fgdg.formats.sweep_plan import PlannedRun, SweepPlan

_ABSOLUTE = re.compile(r"(?<![^\s\"'\[=,])(?:~|[A-Za-z]:)?[/\\][^\"'\],]*")


class Entry(NamedTuple):
    """One run in a ledger."""

    sweep: str
    run: PlannedRun
    settings: dict[str, str]
    """What its sweep asked for."""
    results: dict[str, Any]
    """Its `results.json` without the class names, and with `correct` and `history` as `Results` gives them."""
    tables: dict[str, Any] | None = None
    """Its sweep's `select_by` and `spread`, unless they are the usual ones."""

    @classmethod
    def of(cls, sweep: str, plan: SweepPlan, run: PlannedRun, results: Results) -> Self:
        """The entry of a finished run."""
        content = {key: value for key, value in results.content.items() if key != "classes"}
        content["settings"] = without_paths(content.get("settings", {}))
        content["correct"] = {name: list(packed) for name, packed in results.correct.items()}
        if results.history.steps:
            content["history"] = results.history.steps
        usual = SweepPlan([], [], {})
        tables = {key: vars(plan)[key] for key in ("select_by", "spread") if vars(plan)[key] != vars(usual)[key]}
        return cls(sweep, run, without_paths(plan.settings[run.folder]), content, tables or None)


@dataclass
class Ledger:
    """The entries of a file, oldest first. A line is never changed, so `git merge` and `cat` can join two ledgers."""

    path: Path
    entries: list[Entry]

    @classmethod
    def read(cls, file: str | Path) -> Self:
        """Open a ledger. One that does not exist yet is empty."""
        path = Path(file).expanduser()
        lines = read_bytes(path, "give the ledger's file").splitlines() if path.exists() else []
        return cls(path, [_entry(line, f"line {n} of {path}") for n, line in enumerate(lines, 1) if line.strip()])

    def matching(self, sweep: str, settings: dict[str, dict[str, str]]) -> dict[str, Entry]:
        """By folder, the newest entries of a sweep that were trained with the `settings` of that folder."""
        return {
            entry.run.folder: entry
            for entry in self.entries
            if entry.sweep == sweep
            and entry.run.folder in settings
            and not changed_settings(spelt_out(entry.settings, stored=True), without_paths(settings[entry.run.folder]))
        }

    def add(self, entries: list[Entry]) -> None:
        """Append those of `entries` that the file lacks. Several sweeps may do so at once."""
        from filelock import FileLock

        lock = self.path.with_name(f".{self.path.name}.lock")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(lock):
                known = self.read(self.path).entries
                self.entries = known + [entry for entry in entries if entry not in known]
                write_text(self.path, "".join(map(_line, self.entries)))
        except OSError as error:
            raise FgdgError(
                f"cannot write {self.path}: {error.strerror}", "give a ledger in a writable folder"
            ) from error


def _entry(line: bytes, source: str) -> Entry:
    remedy = "delete that line"
    record = parse_stored(line, source, "ledger", ("sweep", "run", "settings", "results"), remedy)
    try:
        record["run"] = PlannedRun(**record["run"])
    except TypeError as error:
        raise FgdgError(f"{source} was not written by fgdg", remedy) from error
    return Entry._make(record.get(name) for name in Entry._fields)


def _line(entry: Entry) -> str:
    record = {"format": FORMATS["ledger"], **entry._asdict(), "run": entry.run.as_dict()}
    return json.dumps({key: value for key, value in record.items() if value is not None}, separators=(",", ":")) + "\n"


def without_paths(value: Any, name: str = "") -> Any:
    """Settings in which a path is cut down to the name of its data set or file, wherever that lay."""
    if isinstance(value, dict):
        return {key: without_paths(item, key.rpartition(".")[2]) for key, item in value.items()}
    if isinstance(value, list):
        return [without_paths(item, name) for item in value]
    if not isinstance(value, str) or value == "null":
        return value
    if name == "manifest":  # Most are called manifest.csv, so the folder's name tells them apart.
        return "/".join(Path(value).expanduser().absolute().parts[1:][-2:])
    if name in ("root", "pretrained", "init_from"):
        return PurePath(value).name
    return _ABSOLUTE.sub(lambda path: re.split(r"[/\\]", path[0])[-1], value)
