"""The words of a command line."""

from collections import deque
from collections.abc import Collection, Sequence

from fgdg.errors import FgdgError

Flags = list[tuple[str, str]]
"""Each flag's name without its dashes, and its value as typed."""

ANSWERS = {"true": True, "yes": True, "false": False, "no": False}


def asks_for_help(args: Sequence[str]) -> bool:
    """Whether the command is to describe itself."""
    return "-h" in args or "--help" in args


def split(args: Sequence[str], switches: Collection[str] = ()) -> tuple[list[str], Flags]:
    """The words that stand alone, and the flags in their order. A switch without a value is `true`."""
    words = deque(args)
    alone: list[str] = []
    flags: Flags = []
    while words:
        word = words.popleft()
        if word == "--":
            return [*alone, *words], flags
        if not word.startswith("-"):
            alone.append(word)
            continue
        flag, joined, value = word.partition("=")
        name = "config" if flag == "-c" else flag.lstrip("-")
        if joined:
            flags.append((name, value))
        elif name in switches and not (words and words[0].lower() in ANSWERS):
            flags.append((name, "true"))
        elif words and not words[0].startswith("--"):
            flags.append((name, words.popleft()))
        else:
            raise FgdgError(f"{flag} has no value", "write one after it; --help lists the options")
    return alone, flags
