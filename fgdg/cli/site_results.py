"""What `predict`, `assess` and `adapt` print."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fgdg.errors import listing
from fgdg.evaluation.answers import STATUSES
from fgdg.evaluation.intervals import accuracy_interval
from fgdg.formats.assessment import Assessment
from fgdg.site.adapt import Adapted
from fgdg.site.assessment_page import PAGE, settling, verdict
from fgdg.site.next_steps import next_steps

_WIDTH = 100


def of_prediction(table: pd.DataFrame, output: str) -> Iterator[str]:
    """The lines that follow `predict`."""
    yield f"labelled {table['path'][table['label'].notna()].nunique()} of {table['path'].nunique()} images in {output}"
    if "novelty" in table:
        yield _summary(dict.fromkeys(STATUSES, 0) | table["status"].value_counts().to_dict())


def of_assessment(
    found: Assessment, ckpt: str, paths: list[str], folder: str, options: Mapping[str, Any]
) -> Iterator[str]:
    """The verdict, and the commands that come next."""
    yield from verdict(found)
    yield _summary(found["statuses"])
    if found["statuses"]["likely"]:
        yield settling(found["labels_needed"], found["statuses"]["likely"])
    yield f"Open {Path(folder, PAGE)} for the pictures and the counts."
    yield "What to do next, in the browser with `fgdg label`, or by tables:"
    for number, step in enumerate(next_steps(found, ckpt, paths, folder, options), 1):
        text = f"{number}. {step.title} {step.text}"
        yield from textwrap.wrap(text, _WIDTH, subsequent_indent="   ", break_long_words=False, break_on_hyphens=False)
        yield from (f"     {command}" for command in step.commands)


def of_adaptation(done: Adapted) -> Iterator[str]:
    """What was written, and each measure of what it gained or lost."""
    yield f"adapted to {done.images} images, {done.labelled} of them labelled; wrote {done.file}"
    if done.new_classes:
        yield f"new classes: {listing(done.new_classes, 20)}"
    if done.on_sources:
        yield "the old classes, on a sample of the sources: {:.0%} right before, {:.0%} after".format(*done.on_sources)
    if done.on_audit:
        yield "accuracy on the audit, which did not teach (95% interval):"
        yield from _before_and_after(*(accuracy[:3] for accuracy in done.on_audit))
    elif done.before is not None and done.after is not None:
        yield "accuracy on the labelled images, each scored without its own label (95% interval):"
        yield from _before_and_after(
            *((each, *accuracy_interval(each, done.scored)) for each in (done.before, done.after))
        )
    else:
        yield "the gain is not measured, which takes five new labels, or the audit of `fgdg assess`"


def _before_and_after(*accuracies: tuple[float, ...]) -> Iterator[str]:
    for name, (accuracy, low, high) in zip(("before", "after"), accuracies, strict=True):
        yield f"  {name:<7}{accuracy:4.0%} ({low:.0%} to {high:.0%})"


def _summary(counts: Mapping[str, int]) -> str:
    """How many images have each status. That none is sure is worth saying."""
    total = sum(counts.values())
    shown = {status: count for status, count in counts.items() if count or status == "sure"}
    return ", ".join(f"{count} {status} ({count / total:.0%})" for status, count in shown.items())
