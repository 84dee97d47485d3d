"""The ranks that embed images for rank 0: those of a launcher, and those that fgdg starts for one long pass."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from fgdg.errors import FgdgError
from fgdg.launchers import Launch, local_rank
from fgdg.model.links import Link, is_run_by_rank_0, meet_others, meet_rank_0, meeting_place, packed, unpacked

launched: list[Link] = []
"""While rank 0 runs a command, its lines to the launcher's other ranks."""

_WANTED_SOON = ("fgdg.model.model", "timm")
"""What unpacking a model imports. Another rank has time for it while rank 0 loads the model and finds the images."""
_PROGRAM = "import sys; from fgdg.model.helpers import help_parent; help_parent(*sys.argv[1:])"


def run_once(command: Callable[[], None], words: Sequence[str], launch: Launch) -> None:
    """Have rank 0 run a command while the others help it. A rank that was given other words runs its own."""
    asked = json.dumps([str(Path.cwd()), *words])
    try:
        store = meeting_place(launch)
        if launch.rank == 0:
            launched.extend(meet_others(store, launch, asked))
        else:
            link = meet_rank_0(store, launch, asked)
            if link:
                for module in _WANTED_SOON:
                    import_module(module)
                serve(link, local_rank())
            if link or is_run_by_rank_0(store, asked):
                return
    except (OSError, RuntimeError) as error:
        raise FgdgError(
            f"rank {launch.rank} cannot meet the others at {launch.address}:{launch.port} ({first_line(error)})",
            "start fgdg on every rank, and set MASTER_ADDR and MASTER_PORT if that address is wrong or taken",
            "for tasks that are to work apart, give srun --job-name=interactive",
        ) from error
    try:
        command()
    finally:
        while launched:
            with suppress(RuntimeError):
                launched.pop().send(packed(None))


def serve(link: Link, place: int) -> None:
    """Embed what rank 0 sends, until it ends or is lost. Only rank 0 speaks, so an error here is its answer.

    The messages are the `Work` of each pass, followed by the images and seeds of each share, and at last None.
    """
    logging.getLogger("fgdg").setLevel(logging.CRITICAL)
    work: Any = None
    with suppress(RuntimeError):
        while True:
            content = link.receive()
            try:
                message = unpacked(content)
                if message is None:
                    return
                if isinstance(message, tuple):
                    answer = work.embed(*message)
                else:
                    work = message
                    answer = work.move_to(place)
            except Exception as error:
                answer = first_line(error)
            link.send(packed(answer))


class Child:
    """A rank that this process has started. It runs no code but fgdg's, and listens only on this machine."""

    def __init__(self, file: Path, rank: int, threads: int) -> None:
        self.rank = rank
        self._file = file
        self._linking = threading.Lock()
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": str(threads)}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, file, str(rank)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
        )

    def link(self) -> Link:
        """Wait until it has started."""
        store = dist.FileStore(str(self._file))
        while True:
            with self._linking:
                if self._process.poll() is not None:
                    raise RuntimeError(f"it ended with status {self._process.returncode}")
                if store.check(["started"]):
                    return Link(store, self.rank, True, True)
            time.sleep(0.05)

    def end(self) -> None:
        """It has written nothing, so it may be killed. But a line that is half made would wait for it."""
        with self._linking:
            self._process.kill()
        self._process.wait()


@contextmanager
def children(count: int) -> Iterator[list[Child]]:
    """Start that many more ranks, and share this one's threads with them."""
    threads = max(1, torch.get_num_threads() // (1 + count))
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="fgdg-", ignore_cleanup_errors=True)))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        started = []
        for rank in range(1, 1 + count):
            started.append(Child(folder / str(rank), rank, threads))
            undo.callback(started[-1].end)
        yield started


def help_parent(file: str, rank: str) -> None:
    """The program of a `Child`."""
    store = dist.FileStore(file)
    store.set("started", "yes")
    serve(Link(store, int(rank), False, True), int(rank))


def first_line(error: Exception) -> str:
    """Enough of an error for a warning."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
