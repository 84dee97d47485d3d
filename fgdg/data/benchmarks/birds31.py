"""Birds-31: the species that CUB, NABirds and iNaturalist 2017 share (Wang et al., CVPR 2020)."""

import logging
import re
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from fgdg.data.archives import Archive
from fgdg.data.base import DomainData
from fgdg.data.benchmarks.cub import CUB_ARCHIVE, in_cub
from fgdg.data.index import Index, numbered_taxonomy
from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.spreadsheets import read_lines
from fgdg.images.trees import Folders, find_classes

log = logging.getLogger(__name__)

_INAT = "https://ml-inat-competition-datasets.s3.amazonaws.com/2017/train_val_images.tar.gz"


class Birds31(DomainData):
    """The three original archives, unpacked side by side. Their own splits are ignored, as in the papers.

    Args:
        lists: A published image list, or a folder of them. A domain that has a list keeps only the images on it.
    """

    domains = ("cub", "inat", "nabirds")
    default_root = "data/birds31"
    path_arguments = (*DomainData.path_arguments, "lists")
    published_counts: ClassVar[dict[str, int]] = {"cub": 1_848, "inat": 2_857, "nabirds": 2_988}
    benchmark = "birds31"
    archives: ClassVar[dict[str, Archive]] = {
        "cub": CUB_ARCHIVE,
        "inat": Archive(
            "iNaturalist 2017",
            "train_val_images.tar.gz",
            "train_val_images",
            "train_val_images/Aves/Spizella breweri/",
            "https://github.com/visipedia/inat_comp/tree/master/2017",
            "iNaturalist's terms of service; non-commercial research and education only; no redistribution",
            md5="7c784ea5e424efaec655bd392f87301f",
            by_hand=f"it is 186 GB, so fetch it with a tool that can resume: curl -C - -O {_INAT}",
            keeps=lambda path: _is_wanted(path.parent.name),
        ),
        "nabirds": Archive(
            "NABirds",
            "nabirds.tar.gz",
            "nabirds",
            "nabirds/images/0896/",
            "https://dl.allaboutbirds.org/nabirds",
            "accepted on a form; name the photographer wherever an image is shown",
            md5="df21a9e4db349a14e2b08adfd45873bd",
            by_hand="fill in the form at https://dl.allaboutbirds.org/nabirds and save nabirds.tar.gz",
        ),
    }

    def __init__(self, lists: str | Path | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lists = Path(lists).expanduser() if lists else None

    def build_index(self) -> Index:
        """Find the 31 species' folders, without listing the other 700,000 images."""
        root, known = self.root or Path(), class_folders()

        def recognise(folders: Folders) -> tuple[str, str] | None:
            found = known.get(_key(folders[-1]))
            placed = {"cub": in_cub(folders), "nabirds": folders[-2] == "images", "inat": True}
            return found if found and placed[found[0]] else None

        def enter(folder: Path) -> bool:
            if folder.parent.name == "Aves" or re.fullmatch(r"\d{3}\..*|[01]\d{3}", folder.name):
                return _key(folder.name) in known
            return folder.name == "Aves" or folder.parent == root or not (folder.parent / "Aves").is_dir()

        table = find_classes(root, recognise, enter)
        species = _species()
        taxonomy = numbered_taxonomy(species[["family", "order"]].astype(int))
        taxonomy.insert(0, "genus", [name.split()[0] for name in species.index])
        return Index(root, _as_listed(table, self.lists) if self.lists else table, taxonomy, coarse_level="order")

    def default_roles(self, known: list[str]) -> tuple[list[str] | None, list[str] | None]:
        """CUB is the source. Few people have all three archives, so a domain that was not named may be absent."""
        sources, targets = self.given_sources, self.given_targets
        if sources is None and targets is None:
            sources = ["cub"]
        if sources is None or targets is None:
            rest = [name for name in known if name not in (sources or targets or [])]
            here = [name for name in rest if name in self.index.domains] or rest
            if here != rest and targets != []:
                log.warning("going on without %s, which is not under %s", listing({*rest} - {*here}), self.root)
            sources, targets = (here, targets) if sources is None else (sources, here)
        if len(sources or []) > 1 and targets:
            log.warning(
                f"the published tasks have one source, and this run has two; name one in {setting('data.sources')}"
            )
        return sources, targets


@cache
def class_folders() -> dict[str, tuple[str, str]]:
    """The domain and species of each class folder. iNaturalist's are spelt with an underscore."""
    folders: dict[str, tuple[str, str]] = {}
    for name, cub, nabirds in _species()[["cub", "nabirds"]].itertuples():
        folders |= {cub: ("cub", name), _key(name): ("inat", name)} | dict.fromkeys(nabirds.split(), ("nabirds", name))
    return folders


def _is_wanted(folder: str) -> bool:
    return _key(folder) in class_folders()


def _species() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parent / "tables" / "birds31.csv", index_col="species", dtype=str)


def _key(folder: str) -> str:
    """iNaturalist's folders have a space where the published lists have an underscore."""
    return folder.replace(" ", "_")


def _as_listed(table: pd.DataFrame, lists: Path) -> pd.DataFrame:
    """`table`, with the listed rows in place of each listed domain's. One that is not on disk is then unreadable."""
    known = class_folders()
    on_disk = {
        _key(folder.rpartition("/")[2]): folder for folder in {path.rpartition("/")[0] for path in table["path"]}
    }
    parents = {known[key][0]: folder.rpartition("/")[0] for key, folder in sorted(on_disk.items())}
    rows = [
        (f"{on_disk.get(key) or Path(parents[known[key][0]], key).as_posix()}/{name}", *known[key])
        for key, name in _read_lists(lists, set(known))
        if known[key][0] in parents
    ]
    listed = pd.DataFrame(rows, columns=table.columns)
    return pd.concat([table[~table["domain"].isin(listed["domain"])], listed])


def _read_lists(lists: Path, folders: set[str]) -> set[tuple[str, str]]:
    """The class folder and file name of each line. What comes before them is the list's authors' own path."""
    files = sorted(set(lists.glob("bird31_*.txt")) - {lists / "bird31_map.txt"}) if lists.is_dir() else [lists]
    entries = set()
    remedy = f"set {setting('data.lists')} to the files bird31_*.txt of https://github.com/thuml/PAN: a folder, or one"
    for file in files:
        for number, line in enumerate(read_lines(file, strict=False), 1):
            if match := re.fullmatch(r"(?:.*/)?([^/]+)/([^/]+\.[A-Za-z]+)[\s\d]*", line.strip().replace("\\", "/")):
                entry = _key(match[1]), match[2]
                if entry[0] in folders:
                    entries.add(entry)
                    continue
            if line.strip():
                raise FgdgError(f"line {number} of {file} is not an image of Birds-31: {line[:120]!r}", remedy)
    if not entries:
        raise FgdgError(f"no image list in {lists}", remedy)
    return entries
