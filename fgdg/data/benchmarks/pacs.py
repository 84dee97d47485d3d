"""PACS: 7 classes as photos, art, cartoons and sketches (Li, Yang, Song and Hospedales, ICCV 2017)."""

import logging
import re
from pathlib import Path
from typing import ClassVar

from fgdg.data.archives import DRIVE, RESEARCH_ONLY, Archive
from fgdg.data.base import DomainData
from fgdg.data.benchmarks.leave_one_out import folded, index_domains
from fgdg.data.index import Index
from fgdg.errors import FgdgError, listing, setting
from fgdg.formats.spreadsheets import read_lines

log = logging.getLogger(__name__)

CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")


class PACS(DomainData):
    """The original, Dassl's, DomainBed's or TLlib's tree. The published split is used where its lists are found."""

    domains = ("art_painting", "cartoon", "photo", "sketch")
    default_root = "data/pacs"
    published_counts: ClassVar[dict[str, int]] = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}
    benchmark = "pacs"
    archives: ClassVar[dict[str, Archive]] = {
        "pacs": Archive(
            "PACS",
            "pacs.zip",
            "pacs",
            "pacs/images/photo/dog/",
            "http://www.eecs.qmul.ac.uk/~dl307/project_iccv2017",
            f"no licence is known; {RESEARCH_ONLY}",
            f"{DRIVE}1m4X4fROCCXMO0lRLrr6Zz9Vb3974NWhE",
        ),
    }

    def build_index(self) -> Index:
        """Labels come from the folders, since some copies of the lists count from 0 and others from 1."""
        index = index_domains(self.root or Path(), self.domains, CLASSES)
        table, lists = index.table, [file for depth in range(3) for file in index.root.glob("*/" * depth + "*.txt")]
        unlisted = []
        for domain, rows in table[table["split"] == ""].groupby("domain"):
            pattern = folded(str(domain)) + r"(cross)?val(kfold)?"
            files = sorted(file for file in lists if re.fullmatch(pattern, folded(file.stem)))
            if not files:
                unlisted.append(domain)
                continue
            listed, names = _validation_names(files), rows["path"].map(_class_and_file)
            if lost := sorted(listed - set(names)):
                raise FgdgError(
                    f"{files[0]} names {len(lost)} images that are not in {domain}: {listing(lost, 3)}",
                    "restore them, or remove the list to have a validation split drawn from the seed",
                )
            table.loc[rows.index, "split"] = names.isin(listed).map({True: "val", False: "train"})
        if unlisted:
            log.info("found no published split of %s under %s, so one is drawn", listing(unlisted), index.root)
        return index


def _validation_names(files: list[Path]) -> set[str]:
    """The `<class>/<file>` of each line `<path> <label>`, in which all the lists of one domain must agree."""
    contents = []
    for file in files:
        contents.append({_class_and_file(line.rsplit(maxsplit=1)[0]) for line in read_lines(file) if line.strip()})
        if not contents[-1]:
            raise FgdgError(f"the list {file} is empty", "restore it from the archive, or remove it")
    if any(content != contents[0] for content in contents):
        raise FgdgError(
            f"these validation lists differ: {listing(files)}", f"keep only one of them under {setting('data.root')}"
        )
    return contents[0]


def _class_and_file(path: str) -> str:
    return "/".join(re.split(r"[/\\]", path.lower())[-2:])
