"""What the commands add to the library's functions: their first words, the files that they write, and what they print.

`**options` stands for the other keyword arguments of the library's function. Each is a flag.
"""

import logging
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from fgdg.api import function
from fgdg.errors import FgdgError, listing, quoted, setting
from fgdg.formats.settings import short_name

log = logging.getLogger(__name__)


def predict(ckpt: str, *paths: str, output: str = "predictions.csv", **options: Any) -> None:
    """Label images with a trained model, and say of each whether it is sure.

    Args:
        ckpt: The best.ckpt or last.ckpt of a run.
        paths: Image files, and folders to search for images.
        output: The CSV file to write, with a row an image.
    """
    from fgdg.cli.site_results import of_prediction

    table = function("predict")(ckpt, paths, output=output, **options)
    print(*of_prediction(table, output), sep="\n", file=sys.stderr)


def label(ckpt: str, *paths: str, **options: Any) -> None:
    """Teach, check and correct a model on a page in the browser, and count the classes. Ctrl-C stops it.

    Args:
        ckpt: The best.ckpt of a run, or an adapted checkpoint. It is not changed.
        paths: The site's image files, and folders to search for images.
    """
    function("label")(ckpt, paths, **options)


def assess(ckpt: str, *paths: str, output: str = "assessment", **options: Any) -> None:
    """Say how far a model can be trusted on new images, and which of them to label.

    Args:
        ckpt: The best.ckpt of a run, or an adapted checkpoint.
        paths: Image files, and folders to search for images.
        output: The site's folder, which keeps its labels, report.html, assessment.json, to_label.csv and audit.csv.
    """
    from fgdg.cli.site_results import of_assessment

    found = function("assess")(ckpt, paths, output=output, **options)
    print(*of_assessment(found, ckpt, list(paths), output, options), sep="\n")


def adapt(ckpt: str, *paths: str, **options: Any) -> None:
    """Fit a model to the images of one site, with or without labels, into a new checkpoint.

    Args:
        ckpt: The best.ckpt of a run, or an adapted checkpoint. It is not changed.
        paths: The site's image files, and folders to search for images.
    """
    from fgdg.cli.site_results import of_adaptation

    print(*of_adaptation(function("adapt")(ckpt, paths, **options)), sep="\n")


def export(ckpt: str, *, output: str = "model.onnx", **options: Any) -> None:
    """Write a trained model as ONNX, after checking that ONNX Runtime gives torch's results.

    Args:
        ckpt: The best.ckpt or last.ckpt of a run.
        output: The ONNX file to write. Its metadata also goes into a JSON file beside it.
    """
    file, difference = function("export")(ckpt, output, **options)
    written = f"wrote {file} and {file.with_suffix('.json').name}"
    print(f"{written}; ONNX Runtime is within {difference:.1e} of torch at batch sizes 1 and 5", file=sys.stderr)


def zero_shot(*classes: str, output: str = "zero_shot.ckpt", **options: Any) -> None:
    """Make a model from class names alone, with a backbone of the CLIP family. `fgdg predict` takes its checkpoint.

    Args:
        classes: The names, as in `robin wren 'blue tit'`. Common names do better than Latin ones.
        output: The checkpoint to write.
    """
    model = function("zero_shot")(classes, output, **options)
    print(f"wrote {output}, with {len(model.task.classes)} classes; no image has tested it", file=sys.stderr)


def calibrate(
    ckpt: str, *, output: str = "calibrated.ckpt", data: dict[str, Any] | None = None, **options: Any
) -> None:
    """Copy an older checkpoint, and add the sample of its sources that assess, adapt and predict's answers need.

    Args:
        ckpt: The checkpoint. It is not changed.
        output: The checkpoint to write.
        data: --data.root or --data.manifest says where the run's data is, if it has moved.
    """
    _allow_only(data, "root", "manifest")
    print(f"wrote {function('calibrate')(ckpt, output=output, data=data, **options)}", file=sys.stderr)


def explain(*ckpts: str, output: str = "figures", data: dict[str, Any] | None = None, **options: Any) -> None:
    """Draw every figure for a finished run, or for two side by side.

    Args:
        ckpts: The best.ckpt of a run, or a baseline's and then a method's.
        output: The folder to write to.
        data: --data.root or --data.manifest says where the first run's data is, if it has moved. --data.targets names
            the domains to draw as targets, as in '[a, b]'; with '[]', only the sources are drawn.
    """
    _allow_only(data, "root", "manifest", "targets")
    files = function("explain")(*ckpts, output=output, data=data, **options)
    print(f"{len(files)} figures are in {output}", file=sys.stderr)


def download(benchmark: str, **options: Any) -> None:
    """Fetch and unpack a benchmark, or give the steps for what has to be fetched by hand.

    Args:
        benchmark: The name of its config, such as cub, pacs or domain_net.
    """
    function("download")(benchmark, **options)


def sweep(file: str, *, print_commands: bool = False, **options: Any) -> None:
    """Train every method on every task with every seed. Finished runs are skipped, and broken ones resumed.

    --data, --import, --model.*, --data.*, --trainer.* and --figures.* go to every run, in place of the file's.

    Args:
        file: A sweep file, or the name of a packaged one such as domainbed.yaml.
        print_commands: Print the command of each unfinished run, one a line, for a cluster's scheduler.
    """
    try:
        result = function("sweep")(file, launch=not print_commands, **options)
    except KeyboardInterrupt:
        raise FgdgError("the sweep was stopped", "the same command goes on from here") from None
    if print_commands:
        print(result, file=sys.stderr)
        print("".join(f"{line}\n" for line in result.commands), end="")
    elif options.get("dry_run"):
        print(result)
    else:
        log.info("for the table: fgdg report %s", quoted(result.folder))


def report(
    runs_dir: str,
    *,
    format: Literal["markdown", "csv", "latex", "html"] = "markdown",
    output: str | None = None,
    plot: str | None = None,
    **options: Any,
) -> None:
    """Make a table of finished runs, with their spread over seeds and their paired difference from ERM.

    Args:
        runs_dir: A sweep's folder, any folder with runs below it, or a ledger.
        format: markdown, csv, latex or html. The last gives a model card, as one file that can be mailed.
        output: A file for the table, whose suffix (.csv, .tex or .html) can stand for the format. By default the table
            is printed.
        plot: Also draw the score against this flag's values, as a PNG and a PDF beside the output or the runs.
    """
    made = function("report")(runs_dir, **options)
    figures = made.plot(plot) if plot else []
    if output is None:
        print(made.text(format), end="")
    else:
        made.save(Path(output), None if format == "markdown" else format)
    for number, figure in enumerate(figures, 1):
        from fgdg.reports import sensitivity  # It imports matplotlib.

        beside = Path(output or runs_dir).expanduser()
        name = re.sub(r"[^\w.-]", "_", short_name(plot or "")) + f"_{number}" * (len(figures) > 1)
        log.info("drew %s", listing(sensitivity.save(figure, (beside if beside.is_dir() else beside.parent) / name)))


def cache(*, clear: bool = False) -> None:
    """Show the size of the feature cache, or clear it.

    `fit` with the quick recipe, `predict` and the other commands keep each image's features there, so that the image
    goes through a backbone once. The variable XDG_CACHE_HOME moves it. Clearing it changes no result.

    Args:
        clear: Delete every feature.
    """
    from fgdg.formats.feature_cache import FeatureCache

    features = FeatureCache()
    content = f"{features.count():,} features, {features.size() / 1e6:,.1f} MB"
    if clear:
        features.clear()
    print(f"deleted {content} from {features.folder}" if clear else f"{content} in {features.folder}")


def doctor() -> None:
    """Show versions, devices and compilers, and try each scan back end on a small input against the torch version."""
    from fgdg.cli.doctor import print_findings

    print_findings()


def _allow_only(data: Mapping[str, Any] | None, *names: str) -> None:
    for name in (data or {}).keys() - names:
        known = listing(setting(f"data.{each}") for each in names)
        raise FgdgError(f"unknown option {setting(f'data.{name}')}", f"of the data, only these can change: {known}")
