"""How far a pass over images has got. A terminal shows that as a bar, and the labelling page as it likes."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 120
"""Of a job whose output goes to a file, where a bar cannot be drawn."""

Watcher = Callable[[str, int, int], None]
"""Is told the stage, the images that are done, and how many there are."""

_watcher: ContextVar[Watcher] = ContextVar("watcher", default=lambda stage, done, total: None)
_hidden: ContextVar[bool] = ContextVar("hidden", default=False)


@contextmanager
def progress(stage: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with each number of images that are done."""
    if _hidden.get():
        yield lambda count: None
        return
    watcher = _watcher.get()
    done = 0
    start = logged = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, logged
        done += count
        bar.update(count)
        watcher(stage, done, total)
        now = time.monotonic()
        if bar.disable and 0 < done < total and now - logged >= _SECONDS_BETWEEN_LINES:
            logged = now
            left = tqdm.format_interval((now - start) * (total - done) / done)
            log.info("%s: %d of %d images, %s left", stage, done, total, left)

    with tqdm(desc=stage, total=total, unit="image", leave=False, delay=2, disable=None, smoothing=0.05) as bar:
        watcher(stage, done, total)
        yield advance


@contextmanager
def without_progress() -> Iterator[None]:
    """Show none, for a part of a pass whose whole is shown."""
    before = _hidden.set(True)
    try:
        yield
    finally:
        _hidden.reset(before)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Tell it of all `progress` in this thread."""
    before = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(before)
