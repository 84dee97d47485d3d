"""CUB-Paintings: 200 bird species, as photographs and as paintings (Wang et al., CVPR 2020)."""

from pathlib import Path

import pandas as pd

from fgdg.data.base import DomainData
from fgdg.data.images import list_images
from fgdg.data.index import Index, numbered_taxonomy
from fgdg.errors import FgdgError, listing

_WHERE = {
    "cub": (
        "CUB-200-2011",
        "CUB_200_2011/images/001.Black_footed_Albatross/",
        "https://www.vision.caltech.edu/datasets/cub_200_2011/",
    ),
    "paintings": ("CUB-200-Paintings", "<any folder>/001.Black_footed_Albatross/", "https://github.com/thuml/PAN"),
}


def cub_taxonomy() -> pd.DataFrame:
    """The 200 class folders in label order, with the 122 genera, 38 families and 14 orders of PAN's lists."""
    return numbered_taxonomy(pd.read_csv(Path(__file__).parent / "tables" / "cub.csv", index_col="folder"))


class CUBPaintings(DomainData):
    """The two archives, unpacked side by side. CUB's own train and test split is ignored, as in the papers."""

    domains = ("cub", "paintings")
    default_root = "data/cub"

    def build_index(self) -> Index:
        """Find the class folders. Those in `CUB_200_2011` are photographs, and the one other set is paintings."""
        root, taxonomy = self.root or Path(), cub_taxonomy()
        found = []
        for path in list_images(root):
            *above, label, _ = (*root.resolve().parts[-2:], *path.split("/"))
            if label in taxonomy.index and "segmentations" not in above:
                found.append((path, "cub" if _is_cub(above) else "paintings", label, "/".join(above[2:])))
        table = pd.DataFrame(found, columns=["path", "domain", "label", "parent"])
        for domain, parents in table.groupby("domain")["parent"].unique().items():
            if len(parents) > 1:
                raise FgdgError(
                    f"several folders under {root} look like {_WHERE[str(domain)][0]}: {listing(parents)}",
                    "keep the photographs in CUB_200_2011/images, and the paintings in one other folder",
                )
        return Index(root, table, taxonomy, coarse_level="family")

    def missing(self, domain: str) -> FgdgError:
        """Name the expected tree and where the images come from."""
        name, tree, page = _WHERE[domain]
        alone = ["to train on CUB alone, add --data.targets '[]'"] if domain == "paintings" else []
        return FgdgError(
            f"no {name} images under {self.root}",
            f"expected class folders such as {tree}",
            f"unpack the archive from {page} there, or set --data.root",
            *alone,
        )


def _is_cub(folders: list[str]) -> bool:
    return [name.lower() for name in folders[-2:]] == ["cub_200_2011", "images"]
