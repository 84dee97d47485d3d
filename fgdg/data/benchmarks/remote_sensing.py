"""RS-FGDG: the aerial scenes that Million-AID and NWPU-RESISC45 share (Bi et al., AAAI 2025).

The paper publishes no class list. This one is a reconstruction: the 22 folder names that the two sets have in common.
"""

import logging
from pathlib import Path
from typing import ClassVar

import pandas as pd

from fgdg.data.archives import RESEARCH_ONLY, Archive
from fgdg.data.base import DomainData
from fgdg.data.index import Index
from fgdg.images.trees import Folders, find_classes

log = logging.getLogger(__name__)

_GROUPS = {
    "agriculture_land": "forest meadow",
    "commercial_land": "commercial_area",
    "industrial_land": "storage_tank",
    "public_service_land": "basketball_court church golf_course ground_track_field stadium tennis_court",
    "residential_land": "mobile_home_park",
    "transportation_land": "bridge intersection parking_lot railway roundabout runway",
    "unutilized_land": "desert island",
    "water_area": "beach lake river",
}
_GROUP_OF = {name: group for group, names in _GROUPS.items() for name in names.split()}


class RemoteSensing(DomainData):
    """Million-AID's labelled part and NWPU-RESISC45, unpacked side by side: 22 classes in Million-AID's 8 groups."""

    domains = ("million_aid", "resisc45")
    default_root = "data/rs"
    published_counts: ClassVar[dict[str, int]] = {"resisc45": 22 * 700}
    benchmark = "rs"
    archives: ClassVar[dict[str, Archive]] = {
        "million_aid": Archive(
            "Million-AID",
            "train.zip",
            "million_aid",
            "million_aid/water_area/beach/",
            "https://captain-whu.github.io/DiRS/",
            f"no licence is known; {RESEARCH_ONLY}",
            md5="1b40503cafa9b0601653ca36cd788852",
            by_hand="follow the links at https://captain-whu.github.io/DiRS/ and save train.zip",
        ),
        "resisc45": Archive(
            "NWPU-RESISC45",
            "NWPU-RESISC45.zip",
            "NWPU-RESISC45",
            "NWPU-RESISC45/beach/",
            "http://www.escience.cn/people/JunweiHan/NWPU-RESISC45.html",
            "CC BY-NC 4.0, according to torchgeo",
            "https://hf.co/datasets/isaaccorley/resisc45/resolve/883edc0eee77b2c84225472f10f126e3ed83fa6e/"
            "NWPU-RESISC45.zip",
            "75206b2e16446591afa88e2628744886",
        ),
    }

    def build_index(self) -> Index:
        """Find the class folders. Million-AID's lie one or two levels below a group's, and RESISC45's do not."""
        root = self.root or Path()
        table = find_classes(root, _recognise, enter=lambda folder: folder.name != "test")
        taxonomy = pd.Series(_GROUP_OF).sort_index().to_frame("land_use")
        return Index(root, table, taxonomy, coarse_level="land_use")


def _recognise(folders: Folders) -> tuple[str, str] | None:
    label = folders[-1]
    if label not in _GROUP_OF:
        return None
    if group := next((name for name in folders[-3:-1] if name in _GROUPS), None):
        if group != _GROUP_OF[label]:
            log.warning("Million-AID has %s under %s; it is scored under %s", label, group, _GROUP_OF[label])
        return "million_aid", label
    # Other aerial sets use the same class names, so the folder must say which one this is.
    return ("resisc45", label) if "resisc" in folders[-2].lower() else None
