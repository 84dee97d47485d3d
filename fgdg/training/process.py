"""The state of the process, which a run changes and a call from Python must give back."""

import logging
import multiprocessing
import os
import random
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fgdg.errors import FgdgError, setting

_LOGGERS = ("lightning", "lightning.pytorch", "lightning.fabric")


@contextmanager
def preserved() -> Iterator[None]:
    """Give back the environment, the warning filters, the log levels, the global seeds and torch's switches."""
    with ExitStack() as undo:
        # These two come before the imports, which change them too.
        undo.callback(_restore_environment, dict(os.environ))
        undo.enter_context(warnings.catch_warnings())
        undo.callback(random.setstate, random.getstate())
        import numpy as np
        import torch

        undo.callback(np.random.set_state, np.random.get_state())
        in_use = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
        undo.enter_context(torch.random.fork_rng(devices=in_use))
        deterministic = torch.are_deterministic_algorithms_enabled()
        warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
        undo.callback(torch.use_deterministic_algorithms, deterministic, warn_only=warn_only)
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        for logger in map(logging.getLogger, ("fgdg", *_LOGGERS)):
            undo.callback(logger.setLevel, logger.level)
        yield


def refuse_rerun_by_worker() -> None:
    """On macOS and Windows a loader's worker begins by importing the user's script, and must not start a run too."""
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        raise FgdgError(
            "a loader's worker is running your script again",
            f'put its work under `if __name__ == "__main__":`, or leave out {setting("data.num_workers")}',
        )


def quieten() -> None:
    """Silence Lightning's advice, which does not apply to these runs."""
    from lightning.fabric.utilities.warnings import disable_possible_user_warnings

    for name in _LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    # On loader workers, log intervals and metrics that are already the same on every rank.
    disable_possible_user_warnings()
    warnings.filterwarnings("ignore", message=r"\s*(.*LeafSpec|Total length of|Be aware that when using)")
    # About version 5, which Lightning's own CLI does not support and pyproject.toml rules out.
    warnings.filterwarnings("ignore", message=r"(?s).*(v5\.0\.0|JsonargparseDeprecationWarning)")


def _restore_environment(before: dict[str, str]) -> None:
    import torch

    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return  # The other ranks go on through the script, and Lightning knows them by the environment.
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})
