"""The names that people give to splits, and names that are written in two ways."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Mapping

import pandas as pd

from fgdg.data.index import SPLITS
from fgdg.errors import listing, require

log = logging.getLogger(__name__)

SKIP, HELD_OUT = "skip", "held out"
"""Stand for a split that is left out, and for one whose name does not say whether it is val or test."""

_OTHER_NAMES = {
    **dict.fromkeys(["trn", "trainval"], "train"),
    **dict.fromkeys(["crossval", "crossvalidation", "cv", "xval", "dev", "devel", "development"], "val"),
    **dict.fromkeys(["validate", "validating", "vali", "vld", "minival", "tune", "tuning"], "val"),
    **dict.fromkeys(["tst", "tests"], "test"),
    **dict.fromkeys(["eval", "evaluation", "holdout", "heldout"], HELD_OUT),
}
_PADDING = r"(?:sets?|data|dataset|images?|imgs?|photos|split|seg|\d)*"
_PADDED = re.compile(f"{_PADDING}({'|'.join([*SPLITS, *_OTHER_NAMES])}){_PADDING}")
_WHOLE = re.compile(r"(-?\d+)[.,](?:00?|0{4,})(?:[eE]\+00)?")
"""Three zeros may be thousands."""
_MISSING = ("NA", "N/A", "nan", "NaN", "<NA>", "NULL", "null")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)")


def split_called(name: str) -> str | None:
    """The split that a name such as `Train`, `dev` or `val_2017` stands for, if any."""
    match = _PADDED.fullmatch(re.sub(r"[\s_.-]", "", name.lower()))
    return match and (SPLITS.get(match[1]) or _OTHER_NAMES[match[1]])


def split_within(name: str) -> tuple[str, str] | None:
    """The split that one word of a name such as `cub_train` or `val v2` stands for, and the other words."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if len(found := [word for word in words if split_called(word)]) != 1:
        return None
    return str(split_called(found[0])), " ".join(word for word in words if word != found[0])


def warn_of_missing(table: pd.DataFrame, source: object) -> None:
    """R and pandas write a word for a gap. It may be a name too, such as NA for North America."""
    for column in table.columns.intersection(["label", "group"]):
        if (gaps := table[column].isin(_MISSING)).any():
            row = gaps.idxmax()
            log.warning(
                "row %s of %s has the %s %s, which is taken for a name; if it stands for none, leave such cells empty",
                *(row, source, column, table[column][row]),
            )


def given_splits(split_names: Mapping[str, str] | None) -> dict[str, str]:
    """The setting `split_names`, checked."""
    given = {str(name): SPLITS.get(split, split) for name, split in (split_names or {}).items()}
    allowed = "a mapping from names to train, val, test or skip"
    require(set(given.values()) <= {"train", "val", "test", SKIP}, "data.split_names", split_names, allowed)
    return given


def as_known(labels: pd.Series, classes: Collection[str]) -> pd.Series:
    """`labels` as a model's `classes` write them, where one has 1.0 for the other's 1, or has lost its last dot."""
    known = {_bare(name): name for name in classes}
    unknown = sorted(set(labels.unique()).difference(classes))
    others = {name: found for name in unknown if (found := known.get(_bare(name)))}
    if not others:
        return labels
    log.info("labels are read as the model writes them: %s", listing((f"{a} is {b}" for a, b in others.items()), 3))
    return labels.map(others).fillna(labels)


def _bare(name: str) -> str:
    whole = _WHOLE.fullmatch(name)
    return whole[1] if whole else name.rstrip(". ")


def join_spellings(table: pd.DataFrame, source: object) -> pd.DataFrame:
    """Where a column has both 1 and 1.0, or both `sp.` and `sp`, take them for one name.

    pandas writes 1.0 for 1 in a column that has a gap, and Windows drops the dot that ends a folder's name. Other
    spellings, such as 08 and 8, may be meant, and are kept.
    """
    kinds = {"label": "classes", "domain": "domains", "coarse": "coarse groups", "group": "groups"}
    for column in table.columns.intersection(list(kinds)):
        names = set(table[column].unique())
        dotted = {name.rstrip(". "): name for name in sorted(names) if name.endswith(".") and name.strip(". ")}
        lost = sorted(names.intersection(dotted))
        if lost:
            table = table.assign(**{column: table[column].map(dotted).fillna(table[column])})
            pairs = listing((f"{name} is {dotted[name]}" for name in lost), 3)
            log.warning("in %s, %s with and without a last dot are joined: %s", source, kinds[column], pairs)
            names.difference_update(lost)
        whole = {name: match[1] for name in names if (match := _WHOLE.fullmatch(name))}
        if twice := sorted(name for name in whole if whole[name] in names):
            table = table.assign(**{column: table[column].map(whole).fillna(table[column])})
            pairs = listing((f"{name} is {whole[name]}" for name in twice), 3)
            log.warning(
                "in %s, %s are written with and without decimals, and are joined: %s", source, kinds[column], pairs
            )
            names = {whole.get(name, name) for name in names}
        spellings = defaultdict(list)
        for name in sorted(filter(_NUMBER.fullmatch, names)):
            spellings[float(name) if "." in name else int(name[:4000])].append(name)
        if alike := [" and ".join(same) for same in spellings.values() if len(same) > 1]:
            log.warning(
                "in %s, these %s are equal as numbers, and kept apart: %s", source, kinds[column], listing(alike, 3)
            )
    return table
