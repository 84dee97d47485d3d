"""DomainNet: 345 classes in six styles (Peng, Bai, Xia, Huang, Saenko and Wang, ICCV 2019), in its cleaned version."""

import logging
from pathlib import Path
from typing import ClassVar

from fgdg.data.archives import Archive, files_near
from fgdg.data.base import DomainData
from fgdg.data.index import Index
from fgdg.errors import FgdgError, listing
from fgdg.formats.spreadsheets import read_lines
from fgdg.images.trees import Folders, find_classes

log = logging.getLogger(__name__)

_COUNTS = {
    "clipart": 48_129,
    "infograph": 51_605,
    "painting": 72_266,
    "quickdraw": 172_500,
    "real": 172_947,
    "sketch": 69_128,
}
_SITE = "http://csr.bu.edu/ftp/visda/2019/multi-source"


class DomainNet(DomainData):
    """`<domain>/<class>/image`. Where a domain's official lists are found, they give its images and its test split."""

    domains = tuple(_COUNTS)
    default_root = "data/domain_net"
    published_counts: ClassVar[dict[str, int]] = _COUNTS
    benchmark = "domain_net"
    archives: ClassVar[dict[str, Archive]] = {
        name: Archive(
            f"DomainNet {name}",
            f"{name}.zip",
            name,
            f"{name}/airplane/",
            "http://ai.bu.edu/M3SDA/",
            "a fair-use notice; non-commercial research and education only",
            f"{_SITE}/{'groundtruth/' if name in ('clipart', 'painting') else ''}{name}.zip",
            lists=tuple(f"{_SITE}/domainnet/txt/{name}_{split}.txt" for split in ("train", "test")),
        )
        for name in _COUNTS
    }

    def build_index(self) -> Index:
        """The archives hold duplicates that the lists leave out. DomainBed deletes them, and needs no lists."""
        root = self.root or Path()
        table = find_classes(root, _recognise).assign(split="")
        lists = {file.name: file for split in ("train", "test") for file in files_near(root, f"*_{split}.txt", depth=1)}
        for domain, paths in table["path"].groupby(table["domain"]):
            files = {split: lists.get(f"{domain}_{split}.txt") for split in ("train", "test")}
            if all(files.values()):
                splits = {name: split for split, file in files.items() if file for name in _listed(file)}
                table.loc[paths.index, "split"] = [splits.get(_class_and_file(path), "unlisted") for path in paths]
            elif any(files.values()):
                absent = [f"{domain}_{split}.txt" for split, file in files.items() if not file]
                raise FgdgError(f"{listing(absent)} is not under {root}", "put it beside the domain's other list")
            elif len(paths) > _COUNTS[str(domain)]:
                log.warning("%s has duplicates; put %s_train.txt and %s_test.txt into %s", *[domain] * 3, root)
        return Index(root, table[table["split"] != "unlisted"])


def _recognise(folders: Folders) -> tuple[str, str] | None:
    return (folders[-2], folders[-1]) if folders[-2] in _COUNTS else None


def _listed(file: Path) -> list[str]:
    return [_class_and_file(line.rsplit(maxsplit=1)[0]) for line in read_lines(file) if line.strip()]


def _class_and_file(path: str) -> str:
    return "/".join(path.rsplit("/", 2)[-2:])
