"""The devices that a name such as `auto` stands for."""

import logging
import warnings

import torch

from fgdg.errors import FgdgError, setting
from fgdg.launchers import local_rank

log = logging.getLogger(__name__)

_OTHER_BUILD = "install a build of torch that supports it (see pytorch.org/get-started)"


def choose_device(name: str, argument: str = "device") -> torch.device:
    """The device of that name. `auto` is this rank's GPU if torch can run on it, and otherwise the CPU."""
    any_gpu = name == "auto" or (name == "cuda" and torch.cuda.is_available())
    device = _accelerator() if any_gpu else _named(name, argument)
    problem = _problem_of(device)
    if problem is None:
        return device
    if name != "auto":
        raise FgdgError(problem, f"{_OTHER_BUILD}, or set {setting(argument, 'cpu')}")
    log.warning("%s, so the CPU is used; to use the GPU, %s", problem, _OTHER_BUILD)
    return torch.device("cpu")


def every_device(first: torch.device) -> list[torch.device]:
    """That device, and then the machine's other GPUs if it is one."""
    if first.type != "cuda":
        return [first]
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    return [first, *(gpu for gpu in gpus if gpu.index != (first.index or 0))]


def _accelerator() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", local_rank() % torch.cuda.device_count())
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def _named(name: str, argument: str) -> torch.device:
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.empty(1, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        choices = "auto, cpu, cuda, cuda:N or mps" if argument == "device" else "auto or cpu"
        raise FgdgError(f"there is no device {name}", f"set {setting(argument)} to {choices}") from error


def _problem_of(device: torch.device) -> str | None:
    """Run a kernel. torch lists a GPU as available even if its build has none for it, and warns at length."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).add(1).cpu()
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        return f"torch {torch.__version__} cannot run on {device} ({reason})"
    return None
