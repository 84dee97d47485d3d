"""Labelling a site in the browser."""

import threading
import time
import webbrowser
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fgdg.errors import FgdgError, require
from fgdg.evaluation.bursts import Bursts, check_bursts
from fgdg.formats.destinations import output_folder
from fgdg.images.detections import Detections
from fgdg.images.finding import find_images, given_folders
from fgdg.labelling.screens import Screens
from fgdg.labelling.server import Server
from fgdg.model.loading import open_model
from fgdg.model.model import Model, check_max_error
from fgdg.progress import watched_by
from fgdg.site.opening import lacking_reference, open_site


def label(
    model: Model | str | Path,
    images: Any,
    *,
    output: str | Path = "assessment",
    port: int = 0,
    browser: bool = True,
    max_error: float = 0.05,
    classes: str | Path | Sequence[str] | None = None,
    groups: str | Path | Mapping[str, str] | None = None,
    detections: str | Path | None = None,
    min_detection: float | None = None,
    bursts: Bursts = "auto",
    batch_size: int = 32,
    device: str = "auto",
) -> None:
    """Teach, check and correct a model on a page in the browser, and count the classes. This is `fgdg label`.

    It prints the page's address, and serves it until it is interrupted. Each label is saved as it is given.

    Args:
        model: A model, or its checkpoint.
        images: An image or video, a folder to search, a PIL image or an array, or a list of those.
        output: The site's folder, which keeps its labels. `assess`, `adapt` and `predict` take it as their `labels`.
        port: The page's port. By default, any free one.
        browser: Whether to open the page in the browser.
        max_error: The share of the answers that may be wrong.
        classes: Those that occur at the site, as a list or a file.
        groups: A group for each class, as a dict or a table with the columns label and group.
        detections: MegaDetector's JSON file. Each animal's box is then labelled, in place of the whole image.
        min_detection: The least confidence of such a box. By default the file's own threshold, or else 0.2.
        bursts: auto, off, or the longest pause between the frames of one burst, in seconds.
        batch_size: Images that go through the model at once.
        device: Where a checkpoint's model runs: auto, cpu, cuda, cuda:N or mps.
    """
    require(0 <= port < 2**16, "port", port, "between 1 and 65535, or 0 for any free one")
    check_max_error(max_error)
    check_bursts(bursts)
    model = open_model(model, device)
    options: dict[str, Any] = {"max_error": max_error, "classes": classes, "groups": groups, "bursts": bursts}
    options |= {"detections": detections, "min_detection": min_detection}
    with serving(model, images, output, port, browser, batch_size, **options), suppress(KeyboardInterrupt):
        while True:
            time.sleep(1)  # On Windows, Ctrl-C does not end the wait for a lock.


@contextmanager
def serving(
    model: Model,
    images: Any,
    output: str | Path,
    port: int = 0,
    browser: bool = False,
    batch_size: int = 32,
    **options: Any,
) -> Iterator[str]:
    """Serve the page, and give its address once the images are embedded. `options` are those of `open_site`."""
    lack = lacking_reference(model)
    if lack:
        raise FgdgError(*lack)
    images = list(images) if hasattr(images, "__next__") else images
    inputs = find_images(images, videos=True)
    if options.get("detections"):
        options["detections"] = Detections(options["detections"], options.get("min_detection"))
    folder = output_folder(output)
    with Server(port) as server:
        print(f"Label the images at {server.address} (Ctrl-C stops the page; every label is saved)", flush=True)
        if browser:  # A browser may not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        with watched_by(server.watch):
            site = open_site(model, inputs, folder=folder, batch_size=batch_size, **options)
        with site:
            screens = Screens(site, given_folders(images))
            screens.teach({})  # The first round is the slowest, and can be drawn while the progress is shown.
            server.screens = screens
            yield server.address
