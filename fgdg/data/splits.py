"""Which source images are trained on, and which choose the checkpoint."""

import copy
import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from fgdg.data.index import Index
from fgdg.errors import FgdgError, listing
from fgdg.formats.split import Split
from fgdg.seeds import derive

DIGESTED = ("domain", "path", "label", "split")


def split_apart(rows: pd.DataFrame, fraction: float, seed: int) -> pd.Series:
    """`assign_splits`, with each burst in the column `found` on one side, as far as every domain can still validate."""
    splits = assign_splits(rows, fraction, seed)
    if not on_both_sides(rows["found"], splits).any():
        return splits
    with suppress(FgdgError):
        apart = assign_splits(rows.assign(group=joined_groups(rows["group"], rows["found"])), fraction, seed)
        if set(rows["domain"][splits == "val"]) <= set(rows["domain"][apart == "val"]):
            return apart
    return splits


def on_both_sides(bursts: pd.Series, splits: pd.Series) -> pd.Series:
    """A mask of the rows whose burst both trains and validates."""
    return bursts.isin((set(bursts[splits == "train"]) & set(bursts[splits == "val"])) - {""})


def joined_groups(groups: pd.Series, bursts: pd.Series) -> pd.Series:
    """Groups in which each burst lies whole. Groups that share a burst become one."""
    merged: dict[str, str] = {}

    def final(name: str) -> str:
        while name in merged:
            name = merged[name]
        return name

    names = ("group " + groups).where(groups != "", bursts)
    for name, burst in set(zip(names[bursts != ""], bursts[bursts != ""], strict=True)):
        first, second = sorted((final(name), final(burst)))
        if first != second:
            merged[second] = first
    return names.map({name: final(name) for name in names.unique()})


def assign_splits(rows: pd.DataFrame, fraction: float, seed: int) -> pd.Series:
    """The split (train, val or test) of each source row.

    A split that the data gives is kept. A domain with no validation rows gives up `fraction` of its training rows. The
    rows of a group stay on one side, even across domains.
    """
    splits = rows["split"].mask(rows["split"] == "", "train")
    grouped = (rows["group"] != "") & (splits != "test")
    validating = grouped & rows["group"].isin(rows["group"][grouped & (splits == "val")].unique())
    if (torn := validating & (rows["split"] == "train")).any():
        raise FgdgError(
            f"the group {listing(rows['group'][torn].unique())} has images in both train and val",
            "give each group one split, or leave out the column split or the column group",
        )
    pool = ~rows["domain"].isin(rows["domain"][splits == "val"].unique()) & (splits != "test") & ~validating
    splits[validating] = "val"
    for domain, labels in rows["label"][pool & ~grouped].groupby(rows["domain"], observed=True):
        generator = np.random.default_rng(derive(seed, "split", str(domain)))
        splits.loc[labels.index[_held_out(labels, fraction, generator)]] = "val"
    free = pool & grouped & ~rows["group"].isin(rows["group"][grouped & ~pool].unique())
    if free.any():
        training, generator = splits == "train", np.random.default_rng(derive(seed, "groups"))
        groups = _held_out_groups(rows[training], free[training].to_numpy(), fraction, generator)
        splits[free & rows["group"].isin(groups)] = "val"
    return splits


def _held_out_groups(
    rows: pd.DataFrame, free: np.ndarray, fraction: float, generator: np.random.Generator
) -> list[str]:
    """Whole groups that make up about `fraction` of each domain's free rows, and leave every class and domain a row."""
    label, domain = pd.factorize(rows["label"])[0], pd.factorize(rows["domain"], sort=True)[0]
    labels_left, domains_left = np.bincount(label), np.bincount(domain)
    label, domain = label[free], domain[free]
    group, names = pd.factorize(rows["group"][free], sort=True)
    sizes, by_group = np.bincount(group), np.argsort(group)
    ends = np.cumsum(sizes)
    wanted = fraction * np.bincount(domain, minlength=len(domains_left))
    held = np.zeros_like(domains_left)
    taken = np.zeros(len(names), bool)

    def offer(number: int, to_fill_empty: bool) -> None:
        members = by_group[ends[number] - sizes[number] : ends[number]]
        counts = np.bincount(domain[members], minlength=len(held))
        closer = np.abs(wanted - held - counts).sum() < np.abs(wanted - held).sum()
        if counts[held == 0].any() if to_fill_empty else closer:
            labels, label_counts = np.unique(label[members], return_counts=True)
            if (label_counts < labels_left[labels]).all() and (held + counts < domains_left).all():
                labels_left[labels] -= label_counts
                held[:] += counts
                taken[number] = True

    order = generator.permutation(len(names))
    for number in order:
        if (held + 0.5 >= wanted).all():
            break
        offer(number, to_fill_empty=False)
    # A domain whose groups are all far larger than its share gives the smallest that it can spare.
    for number in order[np.argsort(sizes[order], kind="stable")]:
        if held[wanted > 0].all():
            break
        if not taken[number]:
            offer(number, to_fill_empty=True)
    return names[taken].tolist()


def _held_out(labels: pd.Series, fraction: float, generator: np.random.Generator) -> np.ndarray:
    """A mask of about `fraction` of each class, which leaves every class a training image."""
    codes, names = pd.factorize(labels, sort=True)
    counts = np.bincount(codes, minlength=len(names))
    # Rounding the running total, not each class, lets classes of two or three images take turns to give one.
    turns = generator.permutation(np.flatnonzero(counts > 1))
    quota = np.zeros_like(counts)
    quota[turns] = np.diff(np.ceil(np.cumsum(counts[turns]) * fraction - 1e-9), prepend=0)
    order = np.lexsort((generator.random(len(codes)), codes))
    place = np.empty_like(order)
    place[order] = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes[order]]
    return place < np.minimum(quota, counts - 1)[codes]


def split_record(rows: pd.DataFrame, seed: int) -> Split:
    """The validation paths, and a digest of the sources' paths, labels and splits."""
    digest = hashlib.sha256()
    for column in DIGESTED:
        digest.update(json.dumps(rows[column].tolist()).encode())
    val = rows.loc[rows["split"] == "val", "path"].tolist()
    return Split(seed, digest.hexdigest()[:16], int((rows["split"] == "train").sum()), val)


def with_holdout(index: Index, fraction: float, seed: int, domains: Sequence[str]) -> Index:
    """The index under DomainBed's split: `fraction` of each domain is `val`, whatever splits the data has.

    The shuffle is DomainBed's too, so that on its copy of a data set `seed` holds out the same files as its trial seed.
    """
    table, numbers = index.table.assign(split="train"), {name: number for number, name in enumerate(sorted(domains))}
    for domain, paths in table["path"][table["label"] != ""].groupby(table["domain"]):
        # ImageFolder sorts by class folder and then by file name, which a separator below every character imitates.
        order = paths.str.replace("/", "\x01").sort_values(kind="stable").index.to_numpy().copy()
        key = hashlib.md5(str((seed, numbers[str(domain)])).encode(), usedforsecurity=False).hexdigest()
        np.random.RandomState(int(key, 16) % 2**31).shuffle(order)
        table.loc[order[: int(len(order) * fraction)], "split"] = "val"
    held = copy.copy(index)
    held.table = table
    return held
