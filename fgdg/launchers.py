"""Whether torchrun or SLURM's srun started this process, and as which rank."""

import os
import re
from typing import NamedTuple

LOOPBACK = "127.0.0.1"


class Launch(NamedTuple):
    """This process's place among those that were started together."""

    rank: int
    size: int
    address: str
    """That of rank 0's machine."""
    port: int


def launch() -> Launch | None:
    """None without a launcher. torchrun comes first, since srun may have started it."""
    env = os.environ
    if {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= env.keys():
        return Launch(int(env["RANK"]), int(env["WORLD_SIZE"]), env["MASTER_ADDR"], int(env["MASTER_PORT"]))
    # `sbatch --ntasks` sets SLURM_NTASKS too, but starts one process. So does a shell under `srun --pty`.
    tasks = int(env.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks == 1 or "SLURM_PTY_PORT" in env or env.get("SLURM_JOB_NAME") in ("bash", "interactive"):
        return None
    address = LOOPBACK if env["SLURM_STEP_NUM_NODES"] == "1" else _first_host(env["SLURM_STEP_NODELIST"])
    port = 15000 + (17 * int(env["SLURM_JOB_ID"]) + int(env["SLURM_STEP_ID"])) % 15000
    return Launch(int(env["SLURM_PROCID"]), tasks, env.get("MASTER_ADDR", address), int(env.get("MASTER_PORT", port)))


def local_rank() -> int:
    """This process's number among the ranks of its machine."""
    return _number("LOCAL_RANK", "SLURM_LOCALID")


def machine() -> int:
    """The number of this process's machine. Rank 0 is on machine 0."""
    return _number("GROUP_RANK", "NODE_RANK", "SLURM_NODEID")


def _number(*variables: str) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), 0)


def _first_host(hosts: str) -> str:
    """SLURM writes a list as gpu[03-05,09],big1."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", hosts).partition(",")[0]
