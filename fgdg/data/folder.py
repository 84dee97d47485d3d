"""A user's images, labelled by their folders."""

import logging
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from fgdg.data.base import DomainData
from fgdg.data.index import ONLY_DOMAIN, Index
from fgdg.data.layouts import EXPECTED, Place, Tree
from fgdg.data.names import SKIP, given_splits, join_spellings
from fgdg.errors import FgdgError, listing, setting
from fgdg.images.walking import list_images

log = logging.getLogger(__name__)

_PLURALS = {"domain": "domains", "split": "splits", "coarse": "coarse groups", "class": "classes", "group": "groups"}
_NO_LABEL = re.compile(r"_*(no[ _-]?labels?|un(labell?ed|tagged|annotated))_*", re.IGNORECASE)
"""What labelling tools call the folder of the images that nobody has labelled."""


class Folder(DomainData):
    """`ROOT/<domain>/[train|val|test/][<coarse>/]<class>/image`, the same without domains, or any `layout`."""

    def build_index(self) -> Index:
        """Read the labels off the tree."""
        named = [*(self.given_sources or ()), *(self.given_targets or ())]
        return index_tree(self.existing_root(), self.layout, self.split_names, named)


def index_tree(
    root: Path,
    layout: str | None = None,
    split_names: Mapping[str, str] | None = None,
    domains: Collection[str] = (),
    logged: bool = True,
) -> Index:
    """The index of a tree, whose reading may be logged. See `Tree` and `DomainData` for the arguments."""
    paths = pd.Series(list_images(root, videos=True), dtype=str)
    if paths.empty:
        raise FgdgError(f"no images under {root}", EXPECTED, f"set {setting('data.root')}")
    folders = paths.str.rpartition("/")[0]
    counts = {
        tuple(name.split("/")) if name else (): n for name, n in folders.value_counts(sort=False).to_dict().items()
    }
    tree = Tree(root, counts, given_splits(split_names), domains)
    levels = tree.as_given(layout) if layout else tree.as_found()
    meanings = {"/".join(place): _meaning(tree, place, found) for place, found in levels.items()}
    table = pd.DataFrame.from_dict(
        {name: row for name, row in meanings.items() if row["split"] != SKIP}, orient="index"
    )
    if table.empty:
        raise FgdgError(f"every split under {root} is skipped", f"change {setting('data.split_names')}")
    table = join_spellings(table.rename(columns={"class": "label"}), root)
    unlabelled = table["label"].map(_NO_LABEL.fullmatch).notna()
    table.loc[unlabelled, "label"] = ""
    if logged and unlabelled.any():
        names = listing(table.index[unlabelled], 3)
        log.warning("the images in %s are taken to have no label; if that is a class, rename its folder", names)
    if logged:
        remedy = "" if layout else f"; {setting('data.layout')} overrules this"
        log.info("%s%s", _summary(tree, set(levels.values()), table), remedy)
    kept = folders.isin(table.index)
    return Index(root, table.loc[folders[kept]].assign(path=paths[kept].to_numpy()))


def _meaning(tree: Tree, place: Place, levels: tuple[str, ...]) -> dict[str, str]:
    names = {level: name.strip() or name for level, name in zip(levels, place, strict=False) if level != "skip"}
    if "group" in names:  # The first visit to one site is not the first visit to another.
        above = list(names)[: list(names).index("group") + 1]
        names["group"] = "/".join(names[level] for level in above if level != "split")
    names["split"] = tree.splits[place[: levels.index("split") + 1]] if "split" in names else ""
    return {"domain": ONLY_DOMAIN, "coarse": "", "group": ""} | names


def _summary(tree: Tree, layouts: set[tuple[str, ...]], table: pd.DataFrame) -> str:
    """As in `photos is read as domain/[split]/class: domains day, night; splits train, dev as val; classes ...`."""
    used = {level for layout in layouts for level in layout}
    order = next(iter(layouts)) if len(layouts) == 1 else [level for level in _PLURALS if level in used]
    shape = "/".join(level if all(level in layout for layout in layouts) else f"[{level}]" for level in order)
    found = {level: sorted(set(table[level.replace("class", "label")].unique()) - {""}) for level in _PLURALS}
    splits = sorted({(place[-1], split) for place, split in tree.splits.items()})
    found["split"] = [name if name == split else f"{name} as {split}" for name, split in splits]
    parts = [
        f"{_PLURALS[level]} {listing(found[level], 6 if level == 'split' else 3)}" for level in order if level in found
    ]
    return f"{tree.root} is read as {shape}: {'; '.join(parts)}".encode(errors="backslashreplace").decode()
