"""`fgdg assess`."""

from pathlib import Path

from fgdg.cli.predict import as_list, names_or_file, summary


def assess(
    ckpt: str,
    *paths: str,
    output: str = "assessment",
    ask: int = 30,
    audit: int = 100,
    labels: str | None = None,
    new_classes: str | None = None,
    max_error: float = 0.05,
    classes: str | None = None,
    groups: str | None = None,
    batch_size: int = 32,
    device: str = "auto",
) -> None:
    """Say how far a model can be trusted on new images, and which of them to label.

    Args:
        ckpt: The best.ckpt of a run, or an adapted checkpoint.
        paths: Image files, and folders to search for images.
        output: The folder for report.html, assessment.json, to_label.csv and audit.csv.
        ask: How many typical images to list in to_label.csv, for adapt.
        audit: How many images to draw at random for audit.csv.
        labels: audit.csv, filled in. The accuracy is then measured, and the thresholds are set anew.
        new_classes: Labels that are meant, though they look like a misspelt class, as in '[a, b]'.
        max_error: The share of the answers that may be wrong.
        classes: Those that occur at this site: '[a, b]', a .txt file with one a line, or a table with the column label.
        groups: A table with the columns label and group.
        batch_size: Images that go through the model at once.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from fgdg.site.assess import assess
    from fgdg.site.assessment_page import PAGE, verdict

    found = assess(
        *(ckpt, paths),
        output=output,
        ask=ask,
        audit=audit,
        labels=as_list(labels),
        new_classes=as_list(new_classes) or (),
        max_error=max_error,
        classes=names_or_file(classes),
        groups=groups,
        batch_size=batch_size,
        device=device,
    )
    print(*verdict(found), summary(found["statuses"]), f"Open {Path(output, PAGE)} for what to do next.", sep="\n")
