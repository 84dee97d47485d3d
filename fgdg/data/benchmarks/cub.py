"""CUB-Paintings: 200 bird species, as photographs and as paintings (Wang et al., CVPR 2020)."""

from pathlib import Path
from typing import ClassVar

import pandas as pd

from fgdg.data.archives import DRIVE, RESEARCH_ONLY, Archive
from fgdg.data.base import DomainData
from fgdg.data.index import Index, numbered_taxonomy
from fgdg.errors import FgdgError, setting
from fgdg.images.trees import Folders, find_classes

CUB_ARCHIVE = Archive(
    "CUB-200-2011",
    "CUB_200_2011.tgz",
    "CUB_200_2011",
    "CUB_200_2011/images/011.Rusty_Blackbird/",
    "https://www.vision.caltech.edu/datasets/cub_200_2011/",
    RESEARCH_ONLY,
    "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
    "97eceeb196236b17998738112f37df78",
)


def cub_taxonomy() -> pd.DataFrame:
    """The 200 class folders in label order, with the 122 genera, 38 families and 14 orders of PAN's lists."""
    return numbered_taxonomy(pd.read_csv(Path(__file__).parent / "tables" / "cub.csv", index_col="folder"))


class CUBPaintings(DomainData):
    """The two archives, unpacked side by side. CUB's own train and test split is ignored, as in the papers."""

    domains = ("cub", "paintings")
    default_root = "data/cub"
    published_counts: ClassVar[dict[str, int]] = {"cub": 11_788, "paintings": 3_047}
    benchmark = "cub"
    archives: ClassVar[dict[str, Archive]] = {
        "cub": CUB_ARCHIVE,
        "paintings": Archive(
            "CUB-200-Paintings",
            "paintings.zip",
            "cub200_drawing",
            "cub200_drawing/001.Black_footed_Albatross/",
            "https://github.com/thuml/PAN",
            f"no licence is published; {RESEARCH_ONLY}",
            f"{DRIVE}1G327KsD93eyGTjMmByuVy9sk4tlEOyK3",
        ),
    }

    def build_index(self) -> Index:
        """Find the class folders. Those in `CUB_200_2011` are photographs, and the one other set is paintings."""
        root, taxonomy = self.root or Path(), cub_taxonomy()

        def recognise(folders: Folders) -> tuple[str, str] | None:
            if folders[-1] in taxonomy.index and "segmentations" not in folders:
                return "cub" if in_cub(folders) else "paintings", folders[-1]
            return None

        return Index(root, find_classes(root, recognise), taxonomy, coarse_level="family")

    def missing(self, domain: str) -> FgdgError:
        """Name the expected tree and where the images come from."""
        alone = [f"to train on CUB alone, add {setting('data.targets', [])}"] if domain == "paintings" else []
        return FgdgError(str(super().missing(domain)), *alone)


def in_cub(folders: Folders) -> bool:
    """Whether a class folder is one of CUB's own. Those of the paintings have the same names."""
    return [name.lower() for name in folders[-3:-1]] == ["cub_200_2011", "images"]
