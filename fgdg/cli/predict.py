"""`fgdg predict`."""

import os
import sys
from collections.abc import Mapping

from fgdg.formats.yaml_text import read_names


def predict(
    ckpt: str,
    *paths: str,
    output: str = "predictions.csv",
    max_error: float = 0.05,
    labels: str | None = None,
    new_classes: str | None = None,
    classes: str | None = None,
    groups: str | None = None,
    detections: str | None = None,
    min_detection: float = 0.2,
    sort: str | None = None,
    link: bool = False,
    megadetector: str | None = None,
    label_studio: str | None = None,
    top_k: int = 5,
    batch_size: int = 32,
    device: str = "auto",
) -> None:
    """Label images with a trained model, and say of each whether it is sure.

    Args:
        ckpt: The best.ckpt or last.ckpt of a run.
        paths: Image files, and folders to search for images.
        output: The CSV file to write, with a row an image.
        max_error: The share of the answers that may be wrong.
        labels: The audit.csv of assess, filled in. The thresholds are then set on it.
        new_classes: Labels that are meant, though they look like a misspelt class, as in '[a, b]'.
        classes: Those that occur at this site: '[a, b]', a .txt file with one a line, or a table with the column label.
        groups: A table with the columns label and group.
        detections: MegaDetector's JSON file. Each animal's box is then labelled.
        min_detection: The least confidence of such a box.
        sort: A folder to copy the images into, with a subfolder for each answer.
        link: Make links there, and not copies.
        megadetector: A JSON file to write in MegaDetector's format, which Timelapse reads.
        label_studio: A JSON file of Label Studio tasks to write.
        top_k: How many of the likeliest classes to list.
        batch_size: Images that go through the model at once.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from fgdg.site.predict import predict

    table = predict(
        *(ckpt, paths),
        output=output,
        max_error=max_error,
        labels=as_list(labels),
        new_classes=as_list(new_classes) or (),
        classes=names_or_file(classes),
        groups=groups,
        detections=detections,
        min_detection=min_detection,
        sort=sort,
        link=link,
        megadetector=megadetector,
        label_studio=label_studio,
        top_k=top_k,
        batch_size=batch_size,
        device=device,
    )
    labelled = table["path"][table["label"].notna()].nunique()
    lines = [f"labelled {labelled} of {table['path'].nunique()} images in {output}"]
    if "novelty" in table:
        counts = dict.fromkeys(["sure", "group", "unsure", "unknown"], 0) | table["status"].value_counts().to_dict()
        lines.append(summary(counts))
        if labels is None:
            lines.append("--max_error holds for images like the sources; `fgdg assess` says whether these are")
    print(*lines, sep="\n", file=sys.stderr)


def summary(counts: Mapping[str, int]) -> str:
    """How many images have each status."""
    total = sum(counts.values())
    return ", ".join(f"{count} {status} ({count / total:.0%})" for status, count in counts.items())


def as_list(word: str | None) -> list[str] | None:
    """A flag's one name, or its list of names, as typed."""
    found = names_or_file(word)
    return [found] if isinstance(found, str) else found


def names_or_file(word: str | None) -> list[str] | str | None:
    """The names in a flag's list, or else its value."""
    # `Path.exists` raises on a list that is too long for a file's name.
    return read_names(word) if word and word.startswith("[") and not os.path.exists(word) else word  # noqa: PTH110
