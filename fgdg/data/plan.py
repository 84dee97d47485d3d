"""Which rows train, validate and test, and the classes: functions of an index, settings and a seed, with no state."""

import json
import logging
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import pandas as pd
import torch
from torch import Tensor

from fgdg.data import screening
from fgdg.data.bursts import APART, joined, learnt_rows, with_bursts, with_copies
from fgdg.data.index import Index
from fgdg.data.names import as_known
from fgdg.data.relocation import relocated
from fgdg.data.splits import on_both_sides, split_apart, split_record
from fgdg.errors import FgdgError, listing, setting
from fgdg.evaluation.bursts import Bursts
from fgdg.formats.split import Split
from fgdg.images.rendering import Rendering
from fgdg.images.task import Task

log = logging.getLogger(__name__)

Roles = tuple[list[str], list[str]]
"""The sources and the targets."""
Selection = Literal["source_val", "last", "oracle"]
Skipped = dict[str, dict[str, int]]

IDENTITY = ["domain", "path", "box", "label"]
"""The columns by which a resumed run knows its rows again."""


@dataclass(frozen=True)
class PlanSettings:
    """What decides a plan, beside the index and the task. See `DomainData` for the fields."""

    seed: int = 0
    selection: Selection = "source_val"
    val_fraction: float = 0.1
    holdout: float | None = None
    unseen_classes: Literal["error", "skip"] = "error"
    unreadable: Literal["error", "skip"] = "error"
    verify: bool = True
    validation_domains: Sequence[str] = ()
    published_counts: Mapping[str, int] = field(default_factory=dict)
    problems: Mapping[str, str] | None = None
    rendering: Rendering = field(default_factory=Rendering)
    """The loaders' own, which remembers the images that it has warned of."""
    bursts: Bursts | None = None
    """None keeps a published protocol."""
    learnt: frozenset[str] = frozenset()
    """The digests of the files that the first weights were trained on."""

    @property
    def finds_bursts(self) -> bool:
        """Whether bursts are looked for, and an image whose burst is trained on is left unscored."""
        return self.bursts not in (None, "off")


@dataclass(frozen=True)
class Plan:
    """The images that a run uses, checked.

    Args:
        roles: The sources and the targets.
        task: What the model is built for.
        rows: The index's columns for each labelled image in use, numbered from 0. `split` is train, val or test, or
            holdout for the part of a target that DomainBed's protocol keeps out of its score, or apart if it is not
            scored because its burst is trained on. `burst` names what must stay together, and is empty for an image
            on its own. `digest` stands for the file's content.
        skipped: For each reason, how many images of each domain are left out.
        unlabelled: The `path` and `box` of the target images that the protocol `adaptation` trains on.
        settings: What it was made with.
    """

    roles: Roles
    task: Task
    rows: pd.DataFrame
    skipped: Skipped
    unlabelled: pd.DataFrame
    settings: PlanSettings

    @property
    def domain_names(self) -> list[str]:
        """The names that `Batch.domain` numbers: the sources, the targets, and any domains that only validate."""
        return [*self.roles[0], *self.roles[1], *self.settings.validation_domains]

    @property
    def source_rows(self) -> pd.DataFrame:
        """The rows that are not a target's."""
        return self.rows[~self.rows["domain"].isin(self.roles[1])]

    @cached_property
    def split(self) -> Split:
        """The content of `split.json`."""
        return split_record(self.source_rows, self.settings.seed)

    @cached_property
    def packed_rows(self) -> Tensor:
        """The source rows, compressed, as bytes (N) that a checkpoint can hold."""
        text = json.dumps(self.source_rows[[*IDENTITY, "split"]].to_dict("list"))
        return torch.frombuffer(bytearray(zlib.compress(text.encode(), 3)), dtype=torch.uint8)

    @property
    def val_rows(self) -> pd.DataFrame:
        """The images that choose the checkpoint."""
        if self.settings.selection != "oracle":
            return self.rows[self.rows["split"] == "val"]
        chosen_on = "holdout" if self.settings.holdout else "test"
        return self.rows[self.rows["domain"].isin(self.roles[1]) & (self.rows["split"] == chosen_on)]

    @property
    def test_rows(self) -> pd.DataFrame:
        """Every target image, and the sources' own test splits."""
        return self.rows[self.rows["split"] == "test"]


def training_plan(index: Index, roles: Roles, task: Task, settings: PlanSettings) -> Plan:
    """The plan of a run that trains."""
    rows, selection = _rows_in_use(index, roles, settings), settings.selection
    screen = _Screen(index, task, settings, may_empty=())
    unlabelled = _unlabelled(index, screen.readable(rows[rows["domain"].isin(task.adapted_to)], count=False))
    rows = screen.usable(rows)
    own = ~rows["domain"].isin(roles[1])
    kept = ["test", "val"] if keeps_validation(settings) else ["test"]
    rows = _with_bursts(index, rows, settings)
    is_drawn = selection == "source_val" and not (settings.validation_domains or settings.holdout)
    if not is_drawn:
        rows.loc[own & ~rows["split"].isin([*kept, APART]), "split"] = "train"
    learnt = learnt_rows(joined(rows), settings.learnt) if settings.learnt else own & False
    leaks = learnt & (rows["split"] == "val")
    if settings.finds_bursts:
        leaks |= learnt & (rows["split"] == "test")
        leaks |= on_both_sides(rows["found"], rows["split"]) & (rows["split"] == "val")
    rows.loc[leaks, "split"] = APART
    if is_drawn:
        own &= rows["split"] != APART
        rows.loc[own, "split"] = _drawn_split(rows[own], learnt[own], settings)
    is_blocked = learnt.any() or (settings.finds_bursts and (rows["found"][own] != "").any())
    rows = joined(rows)
    if selection == "source_val" and is_blocked and not (rows["split"] == "val").any():
        cause = "the first weights were trained on these images" if learnt.any() else "the images are of too few bursts"
        log.warning("%s, so none can validate; `fgdg calibrate` calibrates the model on other images", cause)
    else:
        screening.check_splits(rows, selection, roles[1])
    _warn_of_leaks(rows)
    if not task.adapted_to and (unscored := [name for name in roles[1] if not (rows["domain"] == name).any()]):
        log.warning("%s has no labelled image, so it gets no score", listing(unscored))
    return Plan(roles, task, rows.reset_index(drop=True), screen.skipped, unlabelled, settings)


def scoring_plan(index: Index, roles: Roles, task: Task, settings: PlanSettings, val_paths: list[str] | None) -> Plan:
    """The plan that scores a trained model: on these validation images, or else on the targets."""
    rows = _rows_in_use(index, roles, settings)
    rows["label"] = as_known(rows["label"], task.classes)
    own = ~rows["domain"].isin(roles[1])
    rows.loc[own & (rows["split"] != "test"), "split"] = "train"
    screen = _Screen(index, task, settings, may_empty=roles[0])  # Of a source, only a split is being scored.
    trained = rows[:0]
    if val_paths and settings.selection != "oracle":
        paths = rows["path"][own].tolist()
        wanted = set(relocated(val_paths, paths))
        rows.loc[own & rows["path"].isin(wanted), "split"] = "val"
        rows = rows[rows["split"] == "val"]
        if gone := sorted(wanted.difference(paths)):
            if settings.unreadable != "skip" or rows.empty:
                raise FgdgError(
                    f"{len(gone)} of the run's validation images are not in this data: {listing(gone, 3)}",
                    f"give the run's data, or score the rest with {setting('data.unreadable', 'skip')}",
                )
            log.warning("skipping %d validation images that are gone: %s", len(gone), listing(gone, 3))
    else:
        if settings.finds_bursts:
            trained = rows[(rows["split"] == "train") & (rows["label"] != "")]
        rows = rows[rows["split"].isin(["test", "holdout"])]
    rows = screen.usable(rows)
    rows = joined(_with_bursts(index, pd.concat([rows, trained]).sort_index(), settings)).drop(trained.index)
    if settings.learnt:
        rows.loc[learnt_rows(rows, settings.learnt), "split"] = APART
    _warn_of_leaks(rows)
    rows = rows.reset_index(drop=True)
    return Plan(roles, task, rows, screen.skipped, _unlabelled(index, rows[:0]), settings)


def keeps_validation(settings: PlanSettings) -> bool:
    """Whether the images that the index calls `val` stay out of training."""
    return settings.selection == "source_val" or bool(settings.holdout and settings.selection == "oracle")


def _with_bursts(index: Index, rows: pd.DataFrame, settings: PlanSettings) -> pd.DataFrame:
    if settings.bursts is not None and len(rows):
        return with_bursts(index, rows, settings.bursts)
    is_split_here = not (settings.validation_domains or settings.holdout)
    return with_copies(index, rows, (rows["split"] != "test") & is_split_here, digests=bool(settings.learnt))


def _drawn_split(rows: pd.DataFrame, learnt: pd.Series, settings: PlanSettings) -> pd.Series:
    """The split of each source row. Validation images are drawn from those that the first weights have not seen."""
    splits = rows["split"].mask(rows["split"] == "", "train")
    if learnt.all():
        return splits
    fraction = min(1, settings.val_fraction / (~learnt).mean())
    splits[~learnt] = split_apart(rows[~learnt], fraction, settings.seed)
    torn = on_both_sides(rows["found"], splits)
    if settings.finds_bursts:
        return splits.mask(torn & (splits == "val"), "train").mask(torn & (rows["split"] == "val"), APART)
    if torn.any():
        log.warning(
            "%d images have copies in both training and validation, which flatters the validation score: %s",
            *(torn.sum(), listing(rows["path"][torn], 3)),
        )
    return splits


def _warn_of_leaks(rows: pd.DataFrame) -> None:
    paths = rows["path"][rows["split"] == APART]
    if len(paths):
        log.warning(
            "not scoring %d images whose burst is among the sources: %s", len(paths), listing(paths.unique(), 3)
        )


def _rows_in_use(index: Index, roles: Roles, settings: PlanSettings) -> pd.DataFrame:
    rows = index.table[index.table["domain"].isin([*roles[0], *roles[1], *settings.validation_domains])].copy()
    for warning in screening.likely_mistakes(rows, settings.published_counts):
        log.warning("%s", warning)
    target = rows["domain"].isin(roles[1])
    held_out = target & (rows["split"] == "val") & bool(settings.holdout)
    rows.loc[target, "split"] = "test"
    rows.loc[held_out, "split"] = "holdout"
    rows.loc[rows["domain"].isin(settings.validation_domains), "split"] = "val"
    return rows


def _unlabelled(index: Index, rows: pd.DataFrame) -> pd.DataFrame:
    """In the order of their content: that of their paths would follow the class folders, and so the labels."""
    table = rows[["path", "box"]].assign(content=index.fingerprints(rows["path"].tolist()))
    return table.sort_values(["content", "box"], kind="stable", ignore_index=True).drop(columns="content")


@dataclass
class _Screen:
    """Takes out the rows that cannot be used, and counts them."""

    index: Index
    task: Task
    settings: PlanSettings
    may_empty: Sequence[str]
    skipped: Skipped = field(default_factory=dict)
    _problems: dict[str, str] = field(default_factory=dict)
    _decoded: set[str] = field(default_factory=set)

    def usable(self, rows: pd.DataFrame) -> pd.DataFrame:
        if (unlabelled := rows["label"] == "").any():
            self._count(rows, unlabelled, "unlabelled")
            rows = rows[~unlabelled]
        trained = set(self.task.classes) - set(self.task.untrained)
        unseen = screening.of_unseen_classes(rows, trained, skip=self.settings.unseen_classes == "skip")
        return self.readable(self._without(rows, unseen, "unseen_class"))

    def readable(self, rows: pd.DataFrame, count: bool = True) -> pd.DataFrame:
        skip, problems = self.settings.unreadable == "skip", self.settings.problems
        if problems is None and (self.settings.verify or skip):
            paths = [path for path in rows["path"].unique().tolist() if path not in self._decoded]
            self._problems |= self.index.unreadable(paths, self.settings.rendering)
            self._decoded.update(paths)
        broken = screening.unreadable(rows, problems or self._problems, skip)
        return self._without(rows, broken, "unreadable") if count else rows[~broken]

    def _without(self, rows: pd.DataFrame, mask: pd.Series, reason: str) -> pd.DataFrame:
        if not mask.any():
            return rows
        emptied = set(rows["domain"].unique()) - set(rows["domain"][~mask].unique())
        if emptied := emptied if mask.all() else emptied.difference(self.may_empty):
            raise FgdgError(f"every image of {listing(sorted(emptied))} would be skipped", "check its labels and files")
        self._count(rows, mask, reason)
        return rows[~mask].copy()

    def _count(self, rows: pd.DataFrame, mask: pd.Series, reason: str) -> None:
        self.skipped[reason] = rows["domain"][mask].value_counts().to_dict()
        names = listing(rows["label" if reason == "unseen_class" else "path"][mask].unique(), 4)
        if reason != "unlabelled" or not rows["domain"][mask].isin(self.task.adapted_to).all():
            log.warning("skipping %d images (%s): %s", mask.sum(), reason.replace("_", " "), names)
