"""Where a benchmark's images come from, and on what terms.

Each benchmark lists its own. Links and checksums are those that the owners or other toolkits publish.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fgdg.images.walking import is_hidden


@dataclass(frozen=True)
class Archive:
    """One file to fetch and unpack.

    Args:
        title: The data set's name.
        file: The name under which a copy in the root is picked up.
        folder: The folder in the root that it becomes.
        example: A class folder in it.
        page: The owners' page.
        terms: A summary of their terms.
        url: Where to fetch it.
        md5: Its published checksum.
        by_hand: Why it is not fetched unasked, and what to do.
        keeps: Says which of its files to unpack, if the benchmark uses only some.
        holds: A pattern for the files in `folder`, if these are not class folders that make up a domain.
        lists: The links of text files that go beside it in the root.
    """

    title: str
    file: str
    folder: str
    example: str
    page: str
    terms: str
    url: str | None = None
    md5: str | None = None
    by_hand: str | None = None
    keeps: Callable[[Path], bool] | None = None
    holds: str | None = None
    lists: tuple[str, ...] = ()


DRIVE = "https://drive.google.com/uc?id="
RESEARCH_ONLY = "take it to be for non-commercial research only"


def files_near(root: Path, pattern: str, depth: int = 2) -> list[Path]:
    """What matches in `root`, or else in the nearest level of folders below it that has a match."""
    levels = (sorted(root.glob("*/" * level + pattern)) for level in range(depth + 1))
    return next((shown for found in levels if (shown := [path for path in found if not is_hidden(path.name)])), [])
