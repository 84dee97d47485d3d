"""How the command's own process manages its memory. A call from Python leaves that to the caller."""

import ctypes
import gc
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


@contextmanager
def importing(package: str = "lightning") -> Iterator[None]:
    """Keep the garbage collector from searching the million objects that importing it makes, then or at exit."""
    if package in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """Stop glibc from giving a step's activations back to the system, which must then fault every page in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, -1)
        mallopt(_MMAP_THRESHOLD, 2**25)  # Its own largest. Setting one threshold stops it from raising the other.
