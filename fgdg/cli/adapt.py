"""`fgdg adapt`."""

from fgdg.cli.predict import as_list
from fgdg.errors import listing
from fgdg.evaluation.intervals import accuracy_interval


def adapt(
    ckpt: str,
    *paths: str,
    output: str = "adapted.ckpt",
    labels: str | None = None,
    new_classes: str | None = None,
    batch_size: int = 32,
    device: str = "auto",
) -> None:
    """Fit a model to the images of one site, with or without labels, into a new checkpoint.

    Args:
        ckpt: The best.ckpt of a run. It is not changed.
        paths: The site's image files, and folders to search for images.
        output: The checkpoint to write.
        labels: A table with the columns path and label, such as to_label.csv filled in; or several, as in '[a, b]'.
        new_classes: Labels that are meant, though they look like a misspelt class, as in '[a, b]'.
        batch_size: Images that go through the model at once.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from fgdg.site.adapt import adapt

    names = {"labels": as_list(labels), "new_classes": as_list(new_classes) or ()}
    done = adapt(ckpt, paths, output=output, batch_size=batch_size, device=device, **names)  # type: ignore[arg-type]
    print(f"adapted to {done.images} images, {done.labelled} of them labelled; wrote {done.file}")
    if done.new_classes:
        print(f"new classes: {listing(done.new_classes, 20)}")
    if done.before is None or done.after is None:
        print("the gain is not measured, which takes five labels; `fgdg assess` with an audit measures the new model")
        return
    print("accuracy on the labelled images, each scored without its own label (95% interval):")
    for name, accuracy in (("before", done.before), ("after", done.after)):
        low, high = accuracy_interval(accuracy, done.labelled)
        print(f"  {name:<7}{accuracy:4.0%} ({low:.0%} to {high:.0%})")
