"""Which code and which hardware a run's results came from."""

import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import torch

_CHECKOUT = Path(__file__).parent.parent.parent


def commit() -> str | None:
    """That of a git checkout of fgdg, with `-dirty` if its code or configs have changed. None for an installed copy."""

    def git(*words: str) -> str:
        return subprocess.check_output(["git", "-C", _CHECKOUT, *words], text=True, stderr=subprocess.DEVNULL).strip()

    with suppress(OSError, subprocess.CalledProcessError):
        if (_CHECKOUT / ".git").exists():
            changed = git("--no-optional-locks", "status", "--porcelain", "fgdg", "configs")
            return git("rev-parse", "--short=10", "HEAD") + "-dirty" * bool(changed)
    return None


def hardware(device: torch.device, devices: int = 1) -> str:
    """The GPUs, or the CPU with its number of threads."""
    if device.type == "cuda":
        return f"{devices} x {torch.cuda.get_device_name(device)}"
    described = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", described.read_text()) if described.is_file() else None
    name, threads = found[1] if found else platform.processor() or platform.machine(), torch.get_num_threads() * devices
    return f"{name}, {threads} thread{'s' * (threads > 1)}" if device.type == "cpu" else f"{name}, {device.type}"
