"""What a sweep learns from its runs' classes and data before the first run starts. Only this needs torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fgdg.errors import FgdgError, as_text
from fgdg.formats.makeup import Makeup
from fgdg.formats.settings import flatten
from fgdg.formats.yaml_text import read_value
from fgdg.sweeps.jobs import SweepJob
from fgdg.training.defaults import defaults
from fgdg.training.process import preserved, quieten
from fgdg.training.recipes import Config, merge


def check_jobs(jobs: Sequence[SweepJob], with_data: bool) -> None:
    """Parse enough of `jobs` to meet each method, task, grid value and search. `with_data`, look for the data."""
    seen: set[Any] = set()
    # A later draw has all of a method's flags. Draw 0 adds only the values that the others replace.
    for job in sorted(jobs, key=lambda job: not job.draw):
        given = [(name, job.flags[name]) for name in job.drawn if not job.draw and name in job.flags]
        parts = {("method", job.method), ("task", job.task), *job.point.items(), *given}
        if parts - seen and not job.validates:
            with _blamed(job):
                data = _data(job)
                if with_data and ("task", job.task) not in seen:
                    data.roles  # noqa: B018
            seen |= parts


def roles(job: SweepJob) -> tuple[list[str], list[str]]:
    """The job's sources and targets. A benchmark knows its domains without its images."""
    with _blamed(job):
        data = _data(job)
        from fgdg.data.domains import choose_roles

        known = list(data.domains)
        return choose_roles(known, known, *data.default_roles(known)) if known else data.roles


def default_settings(job: SweepJob) -> dict[str, str]:
    """The defaults of the job's method and data module, as they would be typed."""
    with _blamed(job):
        classes = _settings(job).classes
    found = flatten({section: defaults(cls) for section, cls in classes.items()})
    return {name: as_text(value) for name, value in found.items()}


def own_needs(job: SweepJob, method: str | None) -> Makeup:
    """What the class called `method` asks of its batches. If it cannot be found, `check_jobs` says so."""
    with suppress(FgdgError), preserved():
        from fgdg.training.settings import find_class, import_named

        import_named(merge([*map(Config, job.configs), {"import+": job.imports}]))
        found: Any = find_class("model", method or "")
        return found.own_needs.makeup
    return Makeup()


def fingerprint(job: SweepJob, kind: str) -> dict[str, str] | None:
    """The digests of the job's `images` or of its `code`, or None if those are not at hand."""
    with suppress(FgdgError), preserved():
        from fgdg.training import fingerprints

        return fingerprints.of_images(_data(job)) if kind == "images" else fingerprints.of_code(_settings(job))
    return None


def _settings(job: SweepJob) -> Any:
    layers = [Config(text) if name == "config" else {name: read_value(name, text)} for name, text in job.settings()]
    with preserved():
        from fgdg.training.settings import read_settings

        quieten()
        return read_settings("fit", layers)


def _data(job: SweepJob) -> Any:
    settings = _settings(job)
    with preserved():
        from fgdg.training.job import build_data

        return build_data(settings)


@contextmanager
def _blamed(job: SweepJob) -> Iterator[None]:
    try:
        yield
    except FgdgError as error:
        raise FgdgError(f"{job.method} on {job.task}: {error}") from error
