"""Where a command may write."""

from pathlib import Path

from fgdg.errors import FgdgError, setting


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


def output_file(name: str | Path, suffix: str, argument: str = "output") -> Path:
    """The file that is to be written. Its suffix is checked, so that a slip cannot replace a checkpoint or an image."""
    file = Path(name).expanduser()
    if file.suffix.lower() != suffix or file.is_dir():
        raise FgdgError(f"{setting(argument)} cannot be {file}", f"it must name a file that ends in {suffix}")
    return output_folder(file.parent, argument) / file.name


def new_checkpoint(name: str | Path, given: Path) -> Path:
    """The file for a changed copy of `given`. It may replace neither that nor a run's own checkpoint."""
    file = output_file(name, ".ckpt")
    of_a_run = file.name in ("best.ckpt", "last.ckpt") and file.with_name("config.yaml").exists()
    if file.exists() and (of_a_run or (given.exists() and file.samefile(given))):
        raise FgdgError(f"{file} would be replaced", f"choose another {setting('output')}")
    return file
