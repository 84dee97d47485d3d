"""What is wrong with a set of rows: images that a run cannot use, and splits that it cannot train on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from fgdg.errors import FgdgError, listing, setting


def of_unseen_classes(rows: pd.DataFrame, trained: Collection[str], skip: bool) -> pd.Series:
    """A mask of the rows whose class is not trained on. Unless they may be skipped, any is an error."""
    unseen = ~rows["label"].isin(trained)
    if unseen.any() and not skip:
        raise FgdgError(
            f"{unseen.sum()} images of {listing(rows['domain'][unseen].unique())} are of classes that no source "
            f"has for training: {listing(rows['label'][unseen].unique())}",
            f"correct their labels, or leave them out of the score with {setting('data.unseen_classes', 'skip')}",
        )
    return unseen


def unreadable(rows: pd.DataFrame, problems: Mapping[str, str], skip: bool) -> pd.Series:
    """A mask of the rows whose path is among the `problems`. Unless they may be skipped, any is an error."""
    broken = rows["path"].isin(problems.keys())
    if not broken.any():
        return broken
    first, *others = rows["path"][broken]
    if broken.all() and others:
        raise FgdgError(
            problems[first],
            f"none of the other {len(others)} images can be read either",
            f"set {setting('data.root')} to the folder that their paths start from",
        )
    if not skip:
        raise FgdgError(
            problems[first],
            *([f"{len(others)} more cannot be read: {listing(others, 3)}"] if others else []),
            f"replace or remove such files, or leave them out with {setting('data.unreadable', 'skip')}; "
            "`fgdg check` lists them all",
        )
    training = rows["split"].isin(["", "train"])
    if lost := set(rows["label"][training]) - set(rows["label"][training & ~broken]):
        raise FgdgError(
            f"no training image of {listing(sorted(lost))} can be read", "replace the files, or remove the class"
        )
    return broken


def check_splits(rows: pd.DataFrame, selection: str, targets: list[str]) -> None:
    """Refuse splits that leave nothing to choose the checkpoint on."""
    if selection == "source_val" and not (rows["split"] == "val").any():
        more = "groups" if (rows["burst"] != "").any() else "images"
        raise FgdgError(
            "no source image can be spared for validation", f"add {more}, or use {setting('data.selection', 'last')}"
        )
    if selection == "oracle" and not rows["domain"].isin(targets).any():
        raise FgdgError(
            f"{setting('data.selection', 'oracle')} needs a target with labels", f"set {setting('data.targets')}"
        )


def check_subgroups(rows: pd.DataFrame) -> None:
    """Refuse validation rows that have no worst group, since they are all of one."""
    groups = set(rows["subgroup"].unique()) - {""} or set(rows["domain"].unique())
    if len(groups) == 1:
        raise FgdgError(
            f"{setting('data.selection_metric', 'worst_group')} compares groups, and all validation images are of one",
            "add a source, or the column subgroup, or choose another metric",
        )


def likely_mistakes(table: pd.DataFrame, published: Mapping[str, int]) -> list[str]:
    """What may be a mistake in an index's rows, though it does not stand in the way of training."""
    found = [
        f"{domain} has {count:,} images, and the published benchmark {published[domain]:,}; scores are not comparable"
        for domain, count in table["domain"].value_counts(sort=False).to_dict().items()
        if domain in published and count != published[domain]
    ]
    kinds = {"domain": "domains", "label": "classes", "coarse": "coarse groups", "group": "groups"}
    for column, kind in kinds.items():
        if alike := _alike(table[column].unique()):
            found.append(f"these {kind} differ only in case or spacing, and are kept apart: {listing(alike)}")
    return found


def _alike(names: Iterable[str]) -> list[str]:
    spellings = defaultdict(list)
    for name in sorted(names):
        spellings["".join(name.casefold().replace("_", " ").replace("-", " ").split())].append(repr(name))
    return [" and ".join(group) for group in spellings.values() if len(group) > 1]
