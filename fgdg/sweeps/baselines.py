"""The runs of ERM that a sweep adds, so that each method is compared with one that had the same batches."""

from dataclasses import replace
from typing import NamedTuple

from fgdg.formats.makeup import Makeup
from fgdg.sweeps import preflight
from fgdg.sweeps.jobs import SweepJob, lay_out
from fgdg.sweeps.planning import settings_reader
from fgdg.sweeps.sweep_file import Layer, SweepFile

_BASELINE = "ERM"


class Matched(NamedTuple):
    """A sweep's jobs, with those of the added rows."""

    jobs: list[SweepJob]
    added: dict[tuple[str, str], str]
    """For a method and its row of ERM, the row in which ERM has that method's batches."""


def with_baselines(asked: SweepFile, overrides: Layer) -> Matched:
    """Lay the sweep out, with ERM once more for each kind of batch that only a method asks for."""
    jobs = lay_out(asked, overrides, preflight.roles)
    first = {job.method: job for job in reversed(jobs)}
    settings_of = settings_reader()
    settings = {method: settings_of(first[method]) for method in asked.methods}
    plain = [name for name, own in settings.items() if own.get("model") == _BASELINE and not _has_plugin(own)]
    plain.sort(key=lambda name: name != _BASELINE)
    rows: dict[str, Layer] = {}
    own_flags = {}
    added = {}
    for method, own in settings.items():
        alike = [name for name in plain if settings[name].get("model.backbone") == own.get("model.backbone")]
        if not alike or method in plain:
            continue
        baseline = alike[0]
        wanted = Makeup.of_settings(_needs(first[method], own), own)
        flags = wanted.flags_beside(Makeup.of_settings(Makeup(), settings[baseline]))
        if flags and wanted != Makeup.of_settings(Makeup(), own):
            name = added[method, baseline] = f"{baseline} ({_described(flags)})"
            rows[name] = asked.methods[baseline].under(Layer(flags=flags))
            own_flags[name] = flags
    if rows:
        jobs = lay_out(replace(asked, methods=asked.methods | rows | asked.methods), overrides, preflight.roles)
    # A method's needs overrule the overrides, and so must those of its baseline.
    return Matched([replace(job, flags=job.flags | own_flags.get(job.method, {})) for job in jobs], added)


def _needs(job: SweepJob, settings: dict[str, str]) -> Makeup:
    needs = preflight.own_needs(job, settings.get("model"))
    return needs._replace(images_per_class=max(needs.images_per_class, 2)) if _has_plugin(settings) else needs


def _has_plugin(settings: dict[str, str]) -> bool:
    named = any(name.startswith("model.plugin") for name in settings)
    return named and settings.get("model.plugin") != "null"


def _described(flags: dict[str, str]) -> str:
    words = {"data.batches": "{} batches", "data.images_per_class": "{} images a class"}
    return " and ".join(words[name].format(value.replace("_", "-")) for name, value in flags.items())
