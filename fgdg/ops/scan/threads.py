"""Spread a kernel's tasks over torch's own threads.

After each operation torch's OpenMP workers spin for some milliseconds, which is as long as a kernel runs, so threads
of another pool would find no free core. Numba's threading layers are no way out: they are process-wide, and each
fails somewhere (after a fork, or when two threads call it). A kernel that releases the GIL needs none of them.
"""

import ctypes
from collections.abc import Callable
from threading import Thread

import numpy as np
import torch

_Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# What `#pragma omp parallel` compiles to, looked up among torch's libraries. Not every build of torch has it.
_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def run_tasks(kernel: Callable[..., None], tasks: np.ndarray, *arrays: np.ndarray) -> None:
    """Call `kernel(share, *arrays)` on each thread's share of the rows of `tasks`, and wait for all."""
    threads = torch.get_num_threads()
    if min(threads, len(tasks)) <= 1:
        kernel(tasks, *arrays)
        return
    shares = iter(np.array_split(tasks, min(threads, len(tasks))))
    errors: list[BaseException] = []

    def work(_: object = None) -> None:
        try:
            for share in shares:
                kernel(share, *arrays)
        except BaseException as error:  # Nothing, Ctrl-C included, can be raised through the C caller.
            errors.append(error)

    if _parallel is None:
        _on_new_threads(work, threads)
    else:
        _parallel(_Body(work), None, threads, 0)
    if errors:
        raise errors[0]


def _on_new_threads(work: Callable[[], None], count: int) -> None:
    others = [Thread(target=work) for _ in range(count - 1)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
