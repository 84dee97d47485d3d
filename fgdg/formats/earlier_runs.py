"""What the runs of releases 0.1 and 0.2 were trained with, where their files do not say it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fgdg.errors import as_text
from fgdg.formats.makeup import Makeup


class Change(NamedTuple):
    """An argument whose default those runs did not have."""

    argument: str
    then: Any
    now: Any


_APART = Change("domains_apart", False, True)
CHANGES = {
    "CORAL": [_APART],
    "EQRM": [_APART, Change("eqrm_start", 0.5, None)],
    "Fishr": [Change("fishr_start", 0.3, None)],
    "GroupDRO": [_APART],
    "HSSH": [Change("new_style", "rotate", "auto")],
    "IRM": [Change("irm_start", 0.1, None)],
    "Mixup": [_APART],
    "MLDG": [Change("mldg_decays", False, True)],
    "MMD": [_APART],
    "VREx": [Change("vrex_start", 0.1, None)],
}
CHANGED_SETTINGS = {f"model.{change.argument}": change.then for changes in CHANGES.values() for change in changes}
"""Their earlier values by name, which hold for a user's subclass too."""

_PER_DOMAIN = (
    *("ATSRL", "CCSA", "EpiFCR", "EQRM", "Fish", "Fishr", "IRM", "L2AOT", "MASF", "MetaReg", "MLDG", "MMD", "MMDAAE"),
    "VREx",
)


def arguments_then(method: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's arguments, with those that its release did not have."""
    lacking = [change for change in _changes_of(method) if change.argument not in stored]
    return {**stored, **{change.argument: change.then for change in lacking}}


def upgrade_config(content: dict[str, Any]) -> None:
    """Have a `config.yaml` of format 1 repeat its run."""
    model = content.get("model")
    if isinstance(model, dict) and isinstance(model.get("init_args"), dict):
        model["init_args"] = arguments_then(str(model.get("class_path")), model["init_args"])


def spelt_out(typed: Mapping[str, str], stored: bool) -> dict[str, str]:
    """A sweep's settings, with each default that has changed. A `stored` run that lacks one had the earlier value."""
    changes = _changes_of(typed.get("model", ""))
    spelt = {f"model.{one.argument}": as_text(one.then if stored else one.now) for one in changes} | dict(typed)
    for name in (f"model.{one.argument}" for one in changes):
        if name.endswith("_start") and spelt[name] != "null":  # The share takes the place of the steps.
            spelt.pop(name.replace("_start", "_steps"), None)
    return spelt


def needs_then(method: str, arguments: Mapping[str, Any]) -> Makeup:
    """What one of fgdg's own methods asked of its batches."""
    batches = "per_domain" if method in _PER_DOMAIN else "one_domain" if method == "ARM" else "mixed"
    needs_pairs = method in ("EISNet", "FACTDML") or arguments.get("plugin") is not None
    return Makeup(batches, 2 if needs_pairs else 1)


def _changes_of(method: str) -> list[Change]:
    return CHANGES.get(method.rpartition(".")[2] if method.startswith("fgdg.") else method, [])
