"""The one check that a file which a user names is a plain file, and small enough to be read whole."""

import stat
from pathlib import Path

from fgdg.errors import FgdgError

MOST_FOR_A_TABLE = 1 << 30
"""In bytes. It also holds for a workbook once it is unpacked, and for a detector's results."""
MOST_FOR_A_LIST = 1 << 26


def check_file(file: Path, most: int) -> None:
    """Refuse a file of more than `most` bytes, and a pipe or a device, which may never end."""
    try:
        status = file.stat()
    except OSError as error:
        raise FgdgError(f"cannot read {file}: {error.strerror}", "check its path") from error
    if not stat.S_ISREG(status.st_mode):
        raise FgdgError(f"{file} is a folder, a pipe or a device", "give the path of a file")
    check_size(file, status.st_size, most)


def check_size(file: Path, size: int, most: int) -> None:
    """Refuse a file whose content has more than `most` bytes."""
    if size > most:
        raise FgdgError(
            f"{file} holds {size:,} bytes, and the limit is {most >> 20:,} MB",
            "check that it is the right file, or leave out what is not needed",
        )
