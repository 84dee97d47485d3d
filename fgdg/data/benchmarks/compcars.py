"""CompCars: 281 car models on the web and on traffic cameras (Yang, Luo, Loy and Tang, CVPR 2015), as FSDG uses it."""

from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from fgdg.data.archives import RESEARCH_ONLY, Archive, files_near
from fgdg.data.base import DomainData
from fgdg.data.index import Index, numbered_taxonomy
from fgdg.errors import FgdgError
from fgdg.images.trees import Folders, find_classes

MODELS = 281
_FIRST_OF_MAKE = (
    *(0, 4, 12, 23, 28, 39, 44, 52, 54, 55, 56, 60, 66, 67, 87, 88, 89, 90, 94, 97, 99, 101, 102, 103, 105, 109, 111),
    *(115, 118, 120, 129, 133, 137, 149, 150, 152, 154, 156, 159, 160, 165, 168, 174, 175, 181, 197, 198, 204, 205),
    *(210, 214, 216, 224, 228, 229, 236, 242, 244, 245, 251, 253, 260, 261, 263, 265, 271, 272, 277),
)
"""Each make's first model, counted from 0, in FSDG's `CompCars_map.txt`."""
_NAMES = "sv_make_model_name.mat"
_PAGE = "https://mmlab.ie.cuhk.edu.hk/datasets/comp_cars/"


def _archive(part: str, folder: str, example: str, holds: str | None = None) -> Archive:
    steps = (
        f"get the parts of {folder}.zip and their password through {_PAGE}, and unpack them into the root; "
        "or pack their content as one file with no password"
    )
    file = f"{folder}.zip"
    return Archive(f"CompCars {part}", file, folder, example, _PAGE, RESEARCH_ONLY, by_hand=steps, holds=holds)


class CompCars(DomainData):
    """The two original archives side by side, or FSDG's rearrangement. Their own splits are ignored, as in FSDG."""

    domains = ("web", "surveillance")
    default_root = "data/compcars"
    published_counts: ClassVar[dict[str, int]] = {"web": 33_655, "surveillance": 44_481}
    benchmark = "compcars"
    archives: ClassVar[dict[str, Archive]] = {
        "surveillance": _archive("surveillance", "sv_data", "sv_data/image/1/"),
        # Without the other archive's table, the web part's folders name no class.
        "web": _archive("web", "data", "data/image/78/1/2010/", holds="image/*/*/*/*.jpg"),
    }

    def build_index(self) -> Index:
        """A class is named by its surveillance folder, and the web part keeps only the models that have one."""
        root = self.root or Path()
        classes = {str(number): f"model {number:03}" for number in range(1, MODELS + 1)}
        of_web_model = cache(lambda: _surveillance_folders(root))

        def recognise(folders: Folders) -> tuple[str, str] | None:
            *_, first, second, third, last = "", "", *folders
            if third == "image":
                domain, folder = "surveillance", last
            elif second == "image":  # FSDG's image/<model>/<year>/
                domain, folder = "web", third
            elif first == "image":  # The original image/<make>/<model>/<year>/
                domain, folder = "web", of_web_model().get(third, "")
            else:
                return None
            return (domain, classes[folder]) if folder in classes else None

        table = find_classes(root, recognise, enter=lambda folder: folder.name not in ("part", "label"), parts=2)
        makes = np.searchsorted(_FIRST_OF_MAKE, np.arange(MODELS), side="right") - 1
        taxonomy = numbered_taxonomy(pd.DataFrame({"make": makes}, index=list(classes.values())))
        return Index(root, table, taxonomy, coarse_level="make")


def _surveillance_folders(root: Path) -> dict[str, str]:
    """For each of the web part's model numbers, the surveillance folder of the same model."""
    from scipy.io import loadmat

    if not (files := files_near(root, _NAMES, depth=3)):
        raise FgdgError(f"no {_NAMES} under {root}", "it says which web models count: unpack sv_data there as well")
    try:
        models = loadmat(files[0])["sv_make_model_name"]
        return {str(int(model[2].item())): str(number) for number, model in enumerate(models, 1)}
    except Exception as error:  # SciPy raises many types on a damaged file.
        raise FgdgError(f"cannot read {files[0]}: {error}", "restore it from the archive") from error
