"""The files that a model has learnt from, as a checkpoint holds them: short digests of their content, and no names."""

from collections.abc import Iterable

DIGEST_LENGTH = 16
"""The first hexadecimal characters of a file's SHA-256."""


def packed(digests: Iterable[str]) -> str:
    """One text for them all, whose order gives away nothing."""
    return "".join(sorted(set(digests)))


def unpacked(text: str) -> frozenset[str]:
    """The reverse of `packed`."""
    return frozenset(text[start : start + DIGEST_LENGTH] for start in range(0, len(text), DIGEST_LENGTH))
