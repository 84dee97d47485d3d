"""The commands that an assessment proposes."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fgdg.errors import command
from fgdg.formats.assessment import Assessment
from fgdg.site.folder import AUDIT, TO_LABEL

_DEFAULTS = {"max_error": 0.05, "bursts": "auto", "ask": 30, "audit": 100}
_OF_ADAPT = ("detections", "min_detection", "bursts")
_OF_PREDICT = (*_OF_ADAPT, "max_error", "classes", "groups")
_OF_ASSESS = (*_OF_PREDICT, "ask", "audit")


class Step(NamedTuple):
    """Something to do, and the commands to run afterwards."""

    title: str
    text: str
    commands: list[str]


def next_steps(found: Assessment, ckpt: Any, images: Any, folder: str | Path, options: Mapping[str, Any]) -> list[Step]:
    """What to do after an assessment. `options` are the other arguments that `assess` was given."""

    def call(name: str, model: Any, names: tuple[str, ...], **settings: Any) -> str:
        kept = {key: options[key] for key in names if options.get(key, _DEFAULTS.get(key)) != _DEFAULTS.get(key)}
        return command(name, model, images, **kept | settings)

    def assess(model: Any = ckpt, **settings: Any) -> str:
        return call("assess", model, _OF_ASSESS, output=folder, labels=folder, **settings)

    steps = []
    needed = found["labels_needed"] or 0
    if found["audit_open"]:
        text = f"Label the {found['audit_open']} blank rows of {Path(folder, AUDIT)} from the top, and skip none."
        text += " Write unknown if an image shows none of the classes."
        steps.append(Step("Measure it.", text, [assess()]))
    elif needed and found["statuses"]["labelled"]:
        longer = assess(audit=len(found["audit"]) + needed)
        text = f"This adds rows to {Path(folder, AUDIT)}. Label them, and run it again."
        steps.append(Step("Measure more.", text, [longer]))
    if found["to_label"]:
        adapted = str(free_name(Path("site.ckpt")))
        title = "Improve it." if found["trust"] == "low" else "Improve it, if you need more."
        text = (
            f"Label the images of {Path(folder, TO_LABEL)}; new classes are welcome. The second command measures the"
            " adapted model, and lists the next images to label."
        )
        steps.append(
            Step(title, text, [call("adapt", ckpt, _OF_ADAPT, labels=folder, output=adapted), assess(adapted)])
        )
    labels = folder if found["statuses"]["labelled"] else None
    title = "Label the images." if found["trust"] == "high" else "Until then, treat its labels as suggestions."
    predict = call("predict", ckpt, _OF_PREDICT, labels=labels, output="predictions.csv")
    return [*steps, Step(title, "Go through the images without an answer yourself.", [predict])]


def free_name(file: Path) -> Path:
    """The file, with a number if it is there already."""
    numbered = (file.with_stem(f"{file.stem}_{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([file], numbered) if not name.exists())
