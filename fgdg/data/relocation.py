"""Following images whose folder has moved, when their paths were written in full."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from operator import eq

from fgdg.images.listed_paths import is_full


def relocated(old: list[str], now: Collection[str]) -> list[str]:
    """Each of the paths `old` as it is written in `now`, where the folders that they begin with have changed.

    A path that is simply gone stays as it was. It is never taken for a namesake in another folder.
    """
    present, paths = set(now), list(old)
    while lost := [path for path in paths if path not in present]:
        spare = present.difference(paths)
        moves = {
            move: sum(path.startswith(move[0]) and move[1] + path[len(move[0]) :] in spare for path in lost)
            for move in _likely_moves(lost, spare)
            # A folder that still holds images has not moved, unless it is all of them that are lost.
            if len(lost) == len(paths) > 1 or not any(path.startswith(move[0]) for path in present)
        }
        if not moves:
            break
        before, after = max(moves, key=lambda move: (moves[move], -len(move[0])))
        if 2 * moves[before, after] <= sum(path.startswith(before) for path in lost):
            break
        paths = [after + p[len(before) :] if p not in present and p.startswith(before) else p for p in paths]
    return paths


def shared_ending(one: Sequence[str], other: Sequence[str]) -> int:
    """How many of their last items are the same."""
    return len(list(takewhile(bool, map(eq, reversed(one), reversed(other)))))


def _likely_moves(lost: list[str], spare: set[str]) -> Iterator[tuple[str, str]]:
    """The beginnings that differ between a few lost paths and those with the longest ending in common with each."""
    samples = {path.rpartition("/")[2]: path.split("/") for path in lost[:: -(-len(lost) // 5)]}
    namesakes = [path.split("/") for path in sorted(path for path in spare if path.rpartition("/")[2] in samples)]
    for name, parts in samples.items():
        shared = [(shared_ending(parts, new), new) for new in namesakes if new[-1] == name]
        longest = max((count for count, _ in shared), default=0)
        for new in [new for count, new in shared if count == longest][:20]:
            before, after = ("".join(f"{part}/" for part in whole[:-longest]) for whole in (parts, new))
            if is_full(before) or is_full(after) or "../" in before + after:
                yield before, after
