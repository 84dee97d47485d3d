"""The one exception that stands for a mistake the user can put right."""

from collections.abc import Iterable

__all__ = ["FgdgError"]


class FgdgError(Exception):
    """A cause on the first line, then remedies. The command line prints it without a traceback."""

    def __init__(self, cause: str, *remedies: str) -> None:
        super().__init__("\n  ".join([cause, *remedies]))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def require(holds: bool, flag: str, value: object, allowed: str) -> None:
    """Refuse an argument that is out of range."""
    if not holds:
        raise FgdgError(f"{flag} cannot be {value}", f"it must be {allowed}")
