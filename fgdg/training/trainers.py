"""Lightning's Trainer, as a run needs it."""

import logging
import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.plugins import ClusterEnvironment
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.loggers import Logger, TensorBoardLogger
from lightning.pytorch.utilities.exceptions import SIGTERMException

from fgdg.callbacks import Checkpoints, EpochLines
from fgdg.callbacks.progress import Bar
from fgdg.errors import FgdgError, require, setting
from fgdg.formats.files import plain
from fgdg.formats.settings import TRAINER_SETTINGS
from fgdg.launchers import launch, local_rank
from fgdg.methods.base.scoring import Scores
from fgdg.model.devices import choose_device, every_device
from fgdg.training.recipes import as_list


def build_trainer(arguments: dict[str, Any], training: bool) -> tuple[Trainer, Checkpoints]:
    """A Trainer with the user's callbacks and the run's own. It has no logger until the run has a folder."""
    _check(arguments, training)
    checkpoints, callbacks = Checkpoints(), as_list(arguments["callbacks"])
    has_bar = arguments["enable_progress_bar"] is False or any(isinstance(each, ProgressBar) for each in callbacks)
    callbacks += [Scores(), EpochLines(), checkpoints, *([] if has_bar else [Bar()])]
    own: dict[str, Any] = {"callbacks": callbacks, "logger": False, "enable_checkpointing": True}
    own["plugins"] = _suited_to_slurm(as_list(arguments["plugins"]))
    # Lightning would take any GPU that torch lists.
    takes_gpu = arguments["accelerator"] in ("auto", "gpu", "cuda") and _lists_gpu()
    if takes_gpu and devices_of(arguments)[0].type == "cpu":
        own["accelerator"] = "cpu"
    try:
        trainer = Trainer(**arguments | own)
    except (MisconfigurationException, ValueError) as error:
        raise FgdgError(str(error), _change_it()) from error
    if not trainer.is_global_zero:
        logging.getLogger("fgdg").setLevel(logging.ERROR)
    return trainer, checkpoints


def stored_settings(init_from: str | None, arguments: dict[str, Any], devices: int) -> dict[str, Any]:
    """What a checkpoint keeps of the settings beside those of the model and the data."""
    trainer = {name: plain(arguments[name]) for name in TRAINER_SETTINGS} | {"devices": devices}
    return {"trainer": trainer} | ({"init_from": init_from} if init_from else {})


def devices_of(arguments: dict[str, Any]) -> list[torch.device]:
    """The devices that a Trainer with these arguments would take on this machine, for work that needs no Trainer."""
    kind = arguments["accelerator"]
    named = not isinstance(kind, str) or kind in ("auto", "cpu", "gpu", "cuda", "mps")
    require(named, "trainer.accelerator", kind, "auto, cpu, gpu, cuda or mps")
    asked = _asked_devices(arguments["devices"])
    if kind == "gpu":
        require(_lists_gpu(), "trainer.accelerator", kind, "auto or cpu, since there is no GPU")
        kind = "cuda" if torch.cuda.is_available() else "mps"
    if kind in ("auto", "cuda") and torch.cuda.is_available() and isinstance(asked, list):
        own = choose_device(f"cuda:{asked[local_rank() % len(asked)]}", "trainer.accelerator")
        return [own, *(torch.device("cuda", index) for index in asked if index != own.index)]
    own = choose_device(kind if kind in ("cpu", "cuda", "mps") else "auto", "trainer.accelerator")
    count = asked if isinstance(asked, int) else None
    return [own] * (count or 1) if own.type == "cpu" else every_device(own)[:count]


def run_loggers(folder: Path, given: Any) -> list[Logger]:
    """TensorBoard in `folder`, and the user's loggers as well, unless `given` is False."""
    if given is False:
        return []
    others = [each for each in as_list(given) if isinstance(each, Logger)]
    return [TensorBoardLogger(folder, name="", version="", default_hp_metric=False), *others]


def attach_folder(trainer: Trainer, folder: Path, loggers: Any) -> None:
    """Log to TensorBoard in `folder`, and to the user's `loggers` as well, unless that is False."""
    # Under SLURM, Lightning saves here when a job is requeued, and any run would load what it finds.
    trainer._default_root_dir = str(folder)  # type: ignore[attr-defined]
    trainer.loggers = run_loggers(folder, loggers)


@contextmanager
def short_errors(trainer: Trainer) -> Iterator[None]:
    """Shorten the faults in settings that show only once the trainer runs, and say how to go on after a stop."""
    go_on = f"go on with the same command and {setting('ckpt_path', 'last')}"
    remedies = {
        "more than 1 value per channel": f"BatchNorm needs more: raise {setting('data.batch_size')} "
        f"or {setting('data.image_size')}",
        "SyncBatchNorm": f"{setting('trainer.sync_batchnorm')} needs GPUs",
        "configured in SLURM": f"give srun one task for each device, and set {setting('trainer.devices')} "
        f"and {setting('trainer.num_nodes')} to match",
        r"val_check_interval|limit_\w+_batches": _change_it(),
    }
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:  # Lightning's exit status would be 0.
        raise FgdgError("the run was stopped by SIGTERM", go_on) from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(
            signal.SIGINT, on_interrupt
        )  # Lightning leaves Ctrl-C ignored, and would end a notebook's kernel.
        raise KeyboardInterrupt(go_on if trainer.state.fn == "fit" else "") from None
    except (MisconfigurationException, ValueError) as error:
        for pattern, remedy in remedies.items():
            if re.search(pattern, str(error)):
                raise FgdgError(str(error), remedy) from error
        raise


def _check(arguments: dict[str, Any], training: bool) -> None:
    """Refuse what is known before there is a trainer."""
    endless = arguments["max_epochs"] is None and arguments["max_steps"] == -1 and not arguments["fast_dev_run"]
    if training and endless:
        raise FgdgError("the length of the run is not set", f"set {setting('trainer.max_epochs')}")
    if training and arguments["enable_checkpointing"] is False:
        raise FgdgError("a run is scored on its best checkpoint", f"leave {setting('trainer.enable_checkpointing')} on")
    precision, strategy, accumulated = (
        arguments[name] for name in ("precision", "strategy", "accumulate_grad_batches")
    )
    if not re.fullmatch("None|32(-true)?|(bf)?16(-mixed)?", str(precision)):
        raise FgdgError(f"the precision {precision} is not supported", "use bf16-mixed, 16-mixed or 32-true")
    if isinstance(strategy, str) and not re.fullmatch("auto|single_device|ddp(_find.*)?", strategy):
        raise FgdgError(f"the strategy {strategy} is not supported", f"use {setting('trainer.strategy', 'ddp')}")
    require(accumulated >= 1, "trainer.accumulate_grad_batches", accumulated, "at least 1")


def _suited_to_slurm(plugins: list[Any]) -> list[Any]:
    """Lightning takes all of a job's tasks for ranks, even if no srun started them, and refuses `--ntasks`."""
    tasks = int(os.environ.get("SLURM_NTASKS", 1))
    if tasks == 1 or any(isinstance(plugin, ClusterEnvironment) for plugin in plugins):
        return plugins
    if launch() is None:
        return [*plugins, LightningEnvironment()]
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(tasks // int(os.environ.get("SLURM_NNODES", 1))))
    return plugins


def _lists_gpu() -> bool:
    return torch.cuda.is_available() or torch.backends.mps.is_available()


def _asked_devices(devices: Any) -> list[int] | int | None:
    """The numbers of GPUs, a count, or None for all. Lightning also takes the first two as text."""
    if str(devices) in ("auto", "-1"):
        return None
    numbers = [int(number) for number in re.findall(r"-?\d+", str(devices))]
    is_list = isinstance(devices, list | tuple) or "," in str(devices)
    holds = bool(numbers) and min(numbers) >= (0 if is_list else 1)
    require(holds, "trainer.devices", devices, "auto, a count, or a list of the GPUs' numbers")
    return numbers if is_list else numbers[0]


def _change_it() -> str:
    return f"change the setting of {setting('trainer')} that this names"
