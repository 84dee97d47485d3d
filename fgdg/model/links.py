"""The line between rank 0 and one other rank. Each is a gloo group of two, so losing a rank breaks no other line."""

import io
import os
import socket
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from fgdg.launchers import LOOPBACK, Launch

MEETING = timedelta(minutes=2)
"""How long ranks wait for each other at the start."""
_ANSWERING = timedelta(minutes=10)
"""How long rank 0 waits for an answer. It hears of a killed rank at once, but not of a machine that is cut off."""
_IDLING = timedelta(days=20)
"""How long another rank waits for work. Its launcher ends it if rank 0's machine is lost."""


class Link:
    """One end of a line. Making it waits for the other end, and a broken line raises RuntimeError.

    Args:
        store: Where the two ends find each other.
        rank: The one that is not rank 0.
        leads: Whether this is rank 0's end.
        one_machine: Whether to listen on the loopback address alone.
    """

    def __init__(self, store: dist.Store, rank: int, leads: bool, one_machine: bool) -> None:
        self.rank = rank
        self._peer = int(leads)
        self._patience = _ANSWERING if leads else _IDLING
        gloo: Any = dist.ProcessGroupGloo
        own_keys = dist.PrefixStore(f"link {rank}", store)
        if one_machine:
            options = gloo._Options()
            options._devices = [gloo.create_device(hostname=LOOPBACK)]
            options._timeout = MEETING
            self._group = gloo(own_keys, 1 - self._peer, 2, options)
        else:
            self._group = gloo(own_keys, 1 - self._peer, 2, MEETING)

    def send(self, content: torch.Tensor) -> None:
        """Send a `packed` message."""
        for part in (torch.tensor([len(content)]), content):
            self._group.send([part], self._peer, 0).wait(self._patience)

    def receive(self) -> torch.Tensor:
        """Wait for the next one."""
        length = torch.empty(1, dtype=torch.long)
        self._group.recv([length], self._peer, 0).wait(self._patience)
        content = torch.empty(int(length), dtype=torch.uint8)
        self._group.recv([content], self._peer, 0).wait(self._patience)
        return content


def packed(message: Any) -> torch.Tensor:
    """The bytes of anything that can be pickled."""
    stream = io.BytesIO()
    torch.save(message, stream)
    return torch.frombuffer(stream.getbuffer(), dtype=torch.uint8)


def unpacked(content: torch.Tensor) -> Any:
    """The message again, with its tensors on the CPU."""
    return torch.load(io.BytesIO(content.numpy().data), "cpu", weights_only=False)


def meeting_place(launch: Launch) -> dist.Store:
    """The store of a launcher's ranks. torchrun keeps one, and otherwise rank 0 does."""
    hosts = launch.rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    listener = None
    if hosts and is_one_machine(launch):
        listener = socket.create_server((LOOPBACK, launch.port)).detach()
    store = dist.TCPStore(launch.address, launch.port, is_master=hosts, timeout=MEETING, master_listen_fd=listener)
    # torchrun's store outlives a restart, and each of the commands of a shell script.
    attempt = f"fgdg {os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    turn = store.add(f"{attempt} turns of {launch.rank}", 1)
    return dist.PrefixStore(f"{attempt} {turn}", store)


def meet_others(store: dist.Store, launch: Launch, command: str) -> list[Link]:
    """Rank 0's lines to the ranks that come in time, and have been given the same command."""
    store.set("command 0", command)
    others = range(1, launch.size)
    deadline = time.monotonic() + MEETING.total_seconds() / 2  # Those that have come are waiting.
    while not store.check([f"command {rank}" for rank in others]) and time.monotonic() < deadline:
        time.sleep(0.05)
    # Whichever of the two writes first decides whether a rank is too late.
    commands = {rank: store.compare_set(f"command {rank}", "", "late").decode() for rank in others}
    return [Link(store, rank, True, is_one_machine(launch)) for rank in others if commands[rank] == command]


def meet_rank_0(store: dist.Store, launch: Launch, command: str) -> Link | None:
    """Another rank's line to rank 0. None if it is too late, or they have been given different commands."""
    in_time = store.compare_set(f"command {launch.rank}", "", command).decode() == command
    is_wanted = in_time and is_run_by_rank_0(store, command)
    return Link(store, launch.rank, False, is_one_machine(launch)) if is_wanted else None


def is_run_by_rank_0(store: dist.Store, command: str) -> bool:
    """Wait until it has said which command it runs."""
    return store.get("command 0").decode() == command


def is_one_machine(launch: Launch) -> bool:
    """Whether all ranks can reach each other at the loopback address."""
    return launch.address in (LOOPBACK, "localhost")
