"""Names of classes and files, made fit for places that cannot hold every character."""

import hashlib
import re

_UNPRINTABLE = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]|^\$")
"""What XML cannot hold in an attribute. Label Studio takes a first $ for a variable."""
_NOT_ON_WINDOWS = r'[\x00-\x1f<>:"/\\|?*]|[. ]\Z|^(?=(?i:con|prn|aux|nul|com\d|lpt\d)(\.|\Z)).'
_MOST_BYTES = 240
"""File systems allow a name 255 bytes. The rest is for a number and a suffix."""


def printable(name: str) -> str:
    r"""The name with what cannot be shown written out, as in `bell\x07`."""
    return _UNPRINTABLE.sub(lambda found: _written_out(ord(found[0])), name)


def from_printable(path: str) -> str:
    r"""A path that was not UTF-8, from a table that shows each stray byte as in `caf\udce9.png`."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda found: chr(int(found[1], 16)), path)


def for_windows(name: str) -> str:
    """A file's name with what Windows forbids written as in `what%3F.jpg`."""
    return re.sub(_NOT_ON_WINDOWS, _with_percent, name)


def folder_name(name: str) -> str:
    """A name that every system allows and shows. Different names stay different, and none begins with `_`."""
    return shortened(for_windows(re.sub(r"[%\ud800-\udfff]|^[._]", _with_percent, name)))


def shortened(name: str) -> str:
    """A name that fits a file system. One that had to be cut ends in a digest of the whole."""
    whole = name.encode(errors="surrogateescape")
    if len(whole) <= _MOST_BYTES:
        return name
    return f"{whole[: _MOST_BYTES - 9].decode(errors='ignore')}~{hashlib.sha256(whole).hexdigest()[:8]}"


def _written_out(code: int) -> str:
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def _with_percent(found: re.Match[str]) -> str:
    return f"%{ord(found[0]):02X}"
