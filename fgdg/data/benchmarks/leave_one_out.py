"""What several benchmarks share: `<domain>/[train|val/]<class>/image`, at any depth below the root."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from fgdg.data.index import SPLITS, Index
from fgdg.errors import FgdgError, listing, setting
from fgdg.images.walking import list_images

_SPLITS = SPLITS | {"crossval": "val"}


def folded(name: str) -> str:
    """A name without case, spaces, hyphens or underscores, in which the copies of a benchmark differ."""
    return re.sub(r"[\s_-]", "", name.lower())


def index_domains(
    root: Path, domains: Sequence[str], classes: Sequence[str], aliases: Mapping[str, str] | None = None
) -> Index:
    """Find a benchmark's images by the names of their folders.

    Args:
        root: Any folder above the domains' folders.
        domains: The names to look for. If empty, any folder of class folders is a domain.
        classes: In label order.
        aliases: The domain or the class that a folder of another name stands for.
    """
    domain_of, label_of = ({folded(name): name for name in names} for names in (domains, classes))
    for alias, name in (aliases or {}).items():
        (domain_of if name in domains else label_of)[folded(alias)] = name
    paths = pd.Series(list_images(root), dtype=str)
    folders = paths.map(lambda path: path.rpartition("/")[0])
    meanings = {}
    for folder in folders.unique():
        *above, label = "", *root.resolve().parts[-2:], *Path(folder).parts
        split = _SPLITS[above.pop().lower()] if above[-1].lower() in _SPLITS else ""
        domain = domain_of.get(folded(above[-1])) if domains else above[-1]
        if domain:
            meanings[folder] = domain, label_of.get(folded(label)), split, "/".join(above[3:-1]) or "."
    found = pd.DataFrame(meanings.values(), index=list(meanings), columns=["domain", "label", "split", "home"])
    # A folder with none of the classes belongs to something else under the same root.
    found = found[found.groupby(["home", "domain"])["label"].transform("count") > 0]
    for domain, homes in found.groupby("domain")["home"].unique().items():
        if len(homes) > 1:
            raise FgdgError(
                f"several folders under {root} hold the domain {domain}: {listing(homes)}",
                f"set {setting('data.root')} to the folder of one copy",
            )
    if len(strangers := found.index[found["label"].isna()]):
        raise FgdgError(
            f"not a class of this benchmark, under {root}: {listing(strangers, 3)}",
            f"its classes are {listing(classes, 10)}",
            f"rename or remove the folder, or train on your own classes with {setting('config', 'folder.yaml')}",
        )
    inside = folders.isin(found.index)
    table = found.loc[folders[inside]].assign(path=paths[inside].to_numpy())
    return Index(root, table, pd.DataFrame(index=list(classes)))
