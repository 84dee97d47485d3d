"""The arguments that the functions of this package share: a model, its data, a device and an output."""

from pathlib import Path
from typing import Any

import torch

from fgdg.data import DomainData, Task
from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import Method
from fgdg.model.loading import load_model, registered


def open_model(model: Method | str | Path, device: str = "auto") -> Method:
    """A checkpoint's model on that device. A model that is already loaded stays where it is."""
    return model if isinstance(model, Method) else load_model(model).to(choose_device(device))


def choose_device(name: str) -> torch.device:
    """The device of that name. `auto` is the accelerator if there is one."""
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.ones(1, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise FgdgError(
            f"there is no device {name}", f"set {setting('device')} to auto, cpu, cuda, cuda:N or mps"
        ) from error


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


def new_checkpoint(name: str | Path, given: Checkpoint) -> Path:
    """The file for a changed copy of `given`. It may replace neither that nor a run's own checkpoint."""
    file = output_file(name, ".ckpt")
    of_a_run = file.name in ("best.ckpt", "last.ckpt") and file.with_name("config.yaml").exists()
    if file.exists() and (of_a_run or (given.path.exists() and file.samefile(given.path))):
        raise FgdgError(f"{file} would be replaced", f"choose another {setting('output')}")
    return file


def stored_data(
    checkpoint: Checkpoint, task: Task, changes: dict[str, Any], val_paths: list[str] | None = None
) -> DomainData:
    """The data of a checkpoint's run, to score its targets, or else its validation images."""
    if checkpoint.data is None:
        raise FgdgError(f"{checkpoint.path} was not trained on an fgdg data module", "use it through fgdg.load_model")
    name, arguments = checkpoint.data["name"], checkpoint.data["arguments"]
    if unknown := set(changes) - set(arguments):
        raise FgdgError(f"the run's data, {name}, has no argument {listing(unknown)}", f"set {setting('data.root')}")
    # Only a sample is decoded, and an unreadable image in it is passed over.
    own = {"image_size": task.image_size, "test_crop": task.test_crop, "verify": False}
    data = registered(DomainData.registry, name)(**arguments | own | changes)
    return data.for_model(task, val_paths or (None if data.given_targets else checkpoint.split["val"] or None))
