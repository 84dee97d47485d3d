"""Leaf diseases in PlantVillage's laboratory (Hughes and Salathé, 2015) and PlantDoc's field (Singh et al., 2020).

The classes are PlantDoc's 28. Their pairing with PlantVillage's, in `tables/plants.csv`, is model-labelled.
"""

import re
from pathlib import Path
from typing import ClassVar

import pandas as pd

from fgdg.data.archives import Archive
from fgdg.data.base import DomainData
from fgdg.data.index import Index
from fgdg.images.trees import Folders, find_classes

_DERIVED = ("grayscale", "segmented", "Plant_leave_diseases_dataset_with_augmentation")
"""PlantVillage's other versions of the same photographs."""


class Plants(DomainData):
    """The two data sets side by side, or `lab/<class>/` and `field/<class>/`. PlantDoc's own split is ignored."""

    domains = ("lab", "field")
    default_root = "data/plants"
    benchmark = "plants"
    archives: ClassVar[dict[str, Archive]] = {
        "lab": Archive(
            "PlantVillage",
            "PlantVillage-Dataset-master.zip",
            "PlantVillage-Dataset",
            "PlantVillage-Dataset/raw/color/Apple___Apple_scab/",
            "https://github.com/spMohanty/PlantVillage-Dataset",
            "CC BY-SA 3.0, according to its paper",
            "https://github.com/spMohanty/PlantVillage-Dataset/archive/refs/heads/master.zip",
            keeps=lambda path: "color" in path.parts,
        ),
        "field": Archive(
            "PlantDoc",
            "PlantDoc-Dataset-master.zip",
            "PlantDoc-Dataset",
            "PlantDoc-Dataset/train/Apple Scab Leaf/",
            "https://github.com/pratikkayal/PlantDoc-Dataset",
            "CC BY 4.0, though the photographs are third parties'",
            "https://github.com/pratikkayal/PlantDoc-Dataset/archive/refs/heads/master.zip",
        ),
    }

    def build_index(self) -> Index:
        """The two sets name their folders differently, so a folder's name gives its domain as well as its class."""
        root = self.root or Path()
        classes = pd.read_csv(Path(__file__).parent / "tables" / "plants.csv", index_col="class")
        known = {
            _key(folder): (domain, str(label)) for domain in self.domains for label, folder in classes[domain].items()
        }

        def recognise(folders: Folders) -> tuple[str, str] | None:
            if folders[-2] in self.domains and folders[-1] in classes.index:
                return folders[-2], folders[-1]
            return known.get(_key(folders[-1]))

        table = find_classes(root, recognise, enter=lambda folder: folder.name not in _DERIVED, parts=2)
        return Index(root, table, classes[["plant"]], coarse_level="plant")


def _key(folder: str) -> str:
    """Copies differ in case and punctuation, and in whether `Corn` is followed by `(maize)`."""
    return re.sub(r"\(.*?\)|[^a-z]", "", folder.lower())
