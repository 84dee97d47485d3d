"""Where a command may write, and the one rule for what is there already.

An output replaces only what fgdg itself last wrote at that place, byte for byte. Any other file is first renamed.
A command's own input is refused as its output, before the work starts.
"""

import filecmp
import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fgdg.errors import FgdgError, setting
from fgdg.formats.feature_cache import FeatureCache
from fgdg.formats.files import move, replacing
from fgdg.formats.names import shortened

log = logging.getLogger(__name__)


def output_folder(name: str | Path, argument: str = "output") -> Path:
    """Make the folder that is to be written to."""
    folder = Path(name).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FgdgError(
            f"cannot make the folder {folder}: {error.strerror}", f"choose another {setting(argument)}"
        ) from error
    return folder


def output_file(name: str | Path, suffix: str, argument: str = "output", inputs: Iterable[object] = ()) -> Path:
    """The file that is to be written, if it can be.

    Args:
        name: As the user gave it.
        suffix: It is checked, so that a slip cannot displace a checkpoint or an image.
        argument: The setting that names it.
        inputs: The command's other arguments. The paths among them, and in lists among them, are refused.
    """
    file = Path(name).expanduser()
    if file.suffix.lower() != suffix or (os.path.exists(file) and not file.is_file()):  # noqa: PTH110 - Path's raises.
        raise FgdgError(f"{setting(argument)} cannot be {file}", f"it must name a file that ends in {suffix}")
    output_folder(file.parent, argument)
    if any(_is_same(file, other) for other in _paths_in(inputs)):
        raise FgdgError(f"{file} would be replaced, and this command uses it", f"give {setting(argument)} a new file")
    try:
        file.open("rb+").close()
    except FileNotFoundError:
        pass
    except OSError as error:
        raise FgdgError(
            f"cannot write {file}: {error.strerror}",
            f"close it if it is open in a program such as Excel, or choose another {setting(argument)}",
        ) from error
    return file


def new_checkpoint(name: str | Path, given: Path) -> Path:
    """The file for a changed copy of `given`. It may replace neither that nor a run's own checkpoint."""
    file = output_file(name, ".ckpt", inputs=[given])
    if file.name in ("best.ckpt", "last.ckpt") and file.exists() and file.with_name("config.yaml").exists():
        raise FgdgError(f"{file} would be replaced", f"choose another {setting('output')}")
    return file


@contextmanager
def new_output(file: Path, replaceable: bool = True) -> Iterator[Path]:
    """As `replacing`, but keep what is there under another name, unless it is a `replaceable` output, untouched."""
    with replacing(file, before=lambda partial: _make_way(file, partial, replaceable)) as partial:
        yield partial


def write_output(file: Path, text: str) -> None:
    """Write UTF-8 text as a `new_output`."""
    with new_output(file) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def remove_output(file: Path) -> None:
    """Delete an earlier output that no longer applies, unless it has been edited."""
    if FeatureCache().is_output(file):
        file.unlink(missing_ok=True)


def _make_way(file: Path, partial: Path, replaceable: bool) -> None:
    cache = FeatureCache()
    with suppress(FileNotFoundError):  # Also if another command has just renamed it.
        if file.is_file() and file.stat().st_size and not cache.is_output(file):
            filecmp.clear_cache()
            if not filecmp.cmp(file, partial, shallow=False):
                log.warning("the earlier %s may hold your work, so it is kept as %s", file, _set_aside(file).name)
    if replaceable:
        cache.mark_output(file, partial)


def _set_aside(file: Path) -> Path:
    for number in itertools.count(1):
        kept = file.with_name(f"{shortened(file.stem)}.kept{number}{file.suffix}")
        with suppress(FileExistsError):
            kept.touch(exist_ok=False)  # Takes the name, or fails if anything has it.
            break
    try:
        move(file, kept)
    except OSError:
        kept.unlink()
        raise
    return kept


def _paths_in(arguments: Iterable[object]) -> Iterator[Path]:
    for argument in arguments:
        if isinstance(argument, str | os.PathLike):
            yield Path(os.path.expanduser(argument))  # noqa: PTH111 - Path's raises on a class such as ~fox.
        elif isinstance(argument, list | tuple):
            yield from _paths_in(argument)


def _is_same(file: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return os.path.realpath(file) == os.path.realpath(other) or file.samefile(other)
    return False
