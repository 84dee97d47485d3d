"""Spread a kernel's tasks over as many threads as torch uses.

Numba's own threading layers are process-wide, and each fails somewhere: after a fork, beside a second OpenMP, or when
two threads call it. A kernel that releases the GIL needs none of them.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np
import torch

__all__ = ["run_tasks"]


def run_tasks(kernel: Callable[..., None], tasks: np.ndarray, *arrays: np.ndarray) -> None:
    """Call `kernel(share, *arrays)` on each thread's share of the rows of `tasks`, and wait for all."""
    own, *others = np.array_split(tasks, max(1, min(torch.get_num_threads(), len(tasks))))
    futures = [_pool(os.getpid()).submit(kernel, share, *arrays) for share in others]
    try:
        kernel(own, *arrays)
    finally:
        wait(futures)
    for future in futures:
        future.result()


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits the object but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fgdg-scan")
