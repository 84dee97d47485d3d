"""How well statuses, audits and `adapt` do with the quick recipe: `python -m benchmarks.new_site MANIFEST...`.

A model is fitted on one domain and taken to another, as in `benchmarks.suite`. The target's labels only score the
results, and stand in for the person who gives labels. Every figure goes by bursts, and is in per cent.
"""

import argparse
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from benchmarks.measure import hardware
from benchmarks.suite import Direction, directions, markdown, solved
from fgdg.evaluation.adaptation import AdaptedHead, adapt_head
from fgdg.evaluation.answers import Answerer, is_unknown
from fgdg.evaluation.audit import RIGHT_PRIOR, UNKNOWN, UNLABELLED, Labels
from fgdg.evaluation.counts import counts
from fgdg.evaluation.estimates import estimated_accuracy, signals, trust
from fgdg.evaluation.likeness import like_sources
from fgdg.evaluation.outputs import Head, Outputs
from fgdg.evaluation.probe import fit_probe
from fgdg.evaluation.rounds import to_teach
from fgdg.evaluation.sequential import Tally, bounds
from fgdg.formats.reference import Reference
from fgdg.images.finding import find_images
from fgdg.images.observations import observe
from fgdg.images.task import Task

MAX_ERROR = 0.05
_LOOKS = (50, 100, 150, 200)
"""The sizes at which an audit's counts and statuses are looked at. Its accuracy is looked at after every label."""
_ROUND = 12
_TAUGHT = 60
_RAREST = 1 / 20
"""In a long-tailed pile, the share that is kept of the last class. The first is kept whole."""


@dataclass(frozen=True)
class Move:
    """A fitted model, and a site's `features` (B, D) and true classes `fine` (B). `strays` (S, D) show no class."""

    task: Task
    head: Head
    reference: Reference
    temperature: float
    features: Tensor
    fine: np.ndarray
    strays: Tensor

    @classmethod
    def fit(cls, direction: Direction, strays: Sequence[str] = ()) -> Self:
        """Through the product's own fit, cache and bursts."""
        model = solved(direction)
        site = direction.rows[direction.rows["domain"] == direction.target]
        pile = model.pile(observe(site["path"].tolist()))
        fine = pd.Index(model.task.classes).get_indexer(site["label"].iloc[pile.rows[pile.shown]])
        features = pile.outputs.features[pile.shown]
        others = model.embed(strays).features if strays else features[:0]
        fine = np.where(fine < 0, UNKNOWN, fine)
        return cls(model.task, model.linear_head, model.reference, model.temperature, features, fine, others)

    @property
    def classes(self) -> int:
        """How many the model has."""
        return len(self.task.classes)

    def part(self, rows: np.ndarray) -> Self:
        """With some of the site's bursts."""
        return replace(self, features=self.features[rows], fine=self.fine[rows])

    def outputs(self, head: Head | None = None) -> Outputs:
        """The site's, under the model's head or another."""
        return Outputs(pd.DataFrame(index=range(len(self.fine))), self.features, head or self.head)

    def right(self, head: Head | None = None) -> np.ndarray:
        """(B)"""
        return self.outputs(head).predicted.numpy() == self.fine

    def answerer(self) -> Answerer:
        """The model's."""
        return Answerer(self.task, self.reference, self.temperature, MAX_ERROR)

    def adapted(self, taught: Any = (), added: int = 0) -> AdaptedHead:
        """With the labels of the rows `taught`, which may name classes that are `added`."""
        fine = np.full(len(self.fine), UNLABELLED)
        fine[list(taught)] = self.fine[list(taught)]
        arguments = self.features, torch.from_numpy(fine), self.classes + added, self.temperature
        return adapt_head(self.head, self.reference, *arguments)

    def gain(self) -> float:
        """What adapting without labels adds to the accuracy."""
        return self.right(self.adapted().head).mean() - self.right().mean()


def without_labels(move: Move) -> dict[str, Any]:
    """What `assess` says, beside the truth."""
    answerer = move.answerer()
    evidence = answerer.evidence(move.outputs())
    alike = like_sources(answerer, move.features, evidence)
    status = answerer.answers(evidence, answerer.earned(evidence, alike))["status"].to_numpy()
    estimates = signals(answerer, move.outputs(), evidence)
    accuracy = estimated_accuracy(estimates, (status == "unknown").mean(), len(status))
    found = {
        "Accuracy": move.right().mean(),
        "Estimate": accuracy.estimate,
        "Its range": f"{100 * accuracy.low:.0f}-{100 * accuracy.high:.0f}",
        "Trust": trust(accuracy, alike),
    }
    for name in ("sure", "likely"):
        found[f"`{name}`"] = (status == name).mean()
        found[f"Wrong of `{name}`"] = pd.Series(~move.right()[status == name]).mean()
    return found


def audited(move: Move, audits: int) -> dict[str, Any]:
    """An audit counts as covering the truth only if it does so at every look, which no rule for stopping can beat."""
    bursts = len(move.fine)
    places = np.random.default_rng(0).permuted(np.tile(np.arange(bursts), (audits, 1)), axis=1)
    looks = [size for size in _LOOKS if size < bursts]
    return _accuracy(move, places, looks[-1]) | _statuses(move, places, looks) | _counts(move, places, looks)


def _accuracy(move: Move, places: np.ndarray, longest: int) -> dict[str, Any]:
    """`places` (audits, B) gives each burst's place in each audit's order."""
    right = move.right()
    drawn, found = np.tril_indices(longest + 1)
    tally = Tally(np.full_like(drawn, len(right)), drawn, 0 * drawn, found, found, len(right) - drawn + found)
    ends = np.zeros((2, longest + 1, longest + 1))
    ends[:, drawn, found] = bounds(Tally(*(values[:, None] for values in tally)), RIGHT_PRIOR)
    paths = right[places.argsort(1)[:, :longest]].cumsum(1)
    low, high = ends[:, np.arange(1, longest + 1), paths]
    covered = ((low <= right.sum()) & (right.sum() <= high)).all(1)
    return {"Accuracy covered": covered.mean(), "Its width at 100": (high - low)[:, 99].mean() / len(right)}


def _statuses(move: Move, places: np.ndarray, looks: Sequence[int]) -> dict[str, Any]:
    answerer = move.answerer()
    evidence = answerer.evidence(move.outputs())
    alike = like_sources(answerer, move.features, evidence)
    probability = evidence["probability"].to_numpy()
    wrong = ~move.right()
    shares = np.zeros((len(places), len(looks)))
    too_wrong = np.zeros(len(places), bool)
    for audit, look in np.ndindex(shares.shape):
        drawn = places[audit] < looks[look]
        thresholds = answerer.earned(evidence, alike, _audit(move.fine, drawn))
        sure = ~drawn & (probability >= thresholds.sure) & ~is_unknown(evidence, thresholds.novelty)
        shares[audit, look] = sure.sum() / (~drawn).sum()
        too_wrong[audit] |= (sure & wrong).sum() > MAX_ERROR * sure.sum()
    share = shares[:, looks.index(150)].mean() if 150 in looks else np.nan
    return {"`sure` at 150": share, "Ever over 5% wrong": too_wrong.mean()}


def _counts(move: Move, places: np.ndarray, looks: Sequence[int]) -> dict[str, Any]:
    """The site is repeated for each audit, and each copy is a subset."""
    audits, bursts = places.shape
    actual = np.bincount(move.fine[move.fine >= 0], minlength=move.classes)
    predicted = np.tile(move.outputs().predicted.numpy(), audits)
    copy = np.repeat(np.arange(audits), bursts)
    covered = np.ones((audits, move.classes), bool)
    widths = {}
    for size in looks:
        labels = _audit(np.tile(move.fine, audits), places.ravel() < size)
        table = counts(predicted, labels, move.classes, copy)
        low, high = (table[end].to_numpy().reshape(covered.shape) for end in ("low", "high"))
        covered &= (low <= actual) & (actual <= high)
        if size == 100:
            widths["Count's width at 100"] = (high - low).mean() / bursts
            widths["By the audit alone"] = _width_alone(labels, copy, move.classes) / bursts
    return {"Count covered, worst class": covered.mean(0).min()} | widths


def _width_alone(labels: Labels, copy: np.ndarray, classes: int) -> float:
    """That of the same kind of interval without the model, under a prior that expects even classes."""
    tallies = [labels.tally(labels.fine == each, copy, copy[-1] + 1) for each in range(classes)]
    low, high = bounds(Tally(*np.stack(tallies, 1)[..., None]), (1, classes - 1))
    return (high - low).mean()


def _audit(fine: np.ndarray, drawn: np.ndarray) -> Labels:
    return Labels(np.where(drawn, fine, UNLABELLED), drawn, np.zeros_like(drawn))


def adapting(move: Move, piles: int) -> dict[str, Any]:
    """With labels, the accuracy is that on the other bursts."""
    found = {"Before": move.right().mean(), "No labels": move.right(move.adapted().head).mean()}
    tailed = [move.part(long_tailed(move.fine, seed)).gain() for seed in range(piles)]
    found["Gain, long-tailed"] = np.mean(tailed)
    found[f"{_TAUGHT} at once"] = after_rounds(move, _TAUGHT)
    found[f"{_TAUGHT} in rounds"] = after_rounds(move, _ROUND)
    return found | new_class(move) | (_set_aside(move) if len(move.strays) else {})


def long_tailed(fine: np.ndarray, seed: int) -> np.ndarray:
    """The rows of a part of the site in which a few classes dominate."""
    draws = np.random.default_rng(seed)
    classes = draws.permutation(np.unique(fine))
    kept = []
    for each, share in zip(classes, np.geomspace(1, _RAREST, len(classes)), strict=True):
        rows = draws.permutation(np.flatnonzero(fine == each))
        kept.extend(rows[: int(np.ceil(share * len(rows)))])
    return np.array(kept)


def after_rounds(move: Move, size: int) -> float:
    """The accuracy on the bursts that were not asked for."""
    labelled = np.zeros(len(move.fine), bool)
    head = move.head
    while labelled.sum() < _TAUGHT:
        labelled[to_teach(move.outputs(head), move.temperature, labelled, ~labelled, size)] = True
        head = move.adapted(np.flatnonzero(labelled)).head
    return move.right(head)[~labelled].mean()


def new_class(move: Move) -> dict[str, Any]:
    """The last class is kept from the fit, and then taught by up to 25 of the site's images, and no others.

    A refit has those images among its sources.
    """
    last = move.classes - 1
    reference = move.reference
    old = reference.fine != last
    features = reference.features[old]
    fine = reference.fine[old]
    groups = reference.groups[old].numpy()
    probe = fit_probe(features, fine, last, groups=groups)
    lesser = replace(
        move,
        task=Task(move.task.classes[:last]),
        head=Head(probe.weight, probe.bias),
        reference=Reference.sample(features, fine, probe.held_out, probe.logits, groups),
        temperature=probe.temperature,
    )
    rows = np.flatnonzero(move.fine == last)
    taught, others = np.split(rows, [min(25, 2 * len(rows) // 3)])
    adapted = move.right(lesser.part(taught).adapted(range(len(taught)), added=1).head)
    features = torch.cat([features, move.features[taught]])
    fine = np.concatenate([fine, move.fine[taught]])
    refit = move.right(Head(*fit_probe(features, fine, move.classes, strength=probe.strength)[:2]))
    return {
        "Old classes, less a refit": adapted[move.fine != last].mean() - refit[move.fine != last].mean(),
        "The new one, less a refit": adapted[others].mean() - refit[others].mean(),
    }


def _set_aside(move: Move) -> dict[str, Any]:
    """The strays join the site, and five of them are labelled unknown."""
    bursts = len(move.fine)
    fine = np.concatenate([move.fine, np.full(len(move.strays), UNKNOWN)])
    mixed = replace(move, features=torch.cat([move.features, move.strays]), fine=fine)
    taught = bursts + np.random.default_rng(0).permutation(len(move.strays))[:5]
    head, reference, _ = mixed.adapted(taught)
    answerer = replace(mixed, reference=reference).answerer()
    evidence = answerer.evidence(mixed.outputs(head)).drop(taught)
    return {
        "Other strays `unknown`": is_unknown(evidence, answerer.thresholds.novelty)[bursts:].mean(),
        "Others set aside": evidence["aside"][:bursts].mean(),
    }


def within_source(direction: Direction) -> Direction:
    """The direction to a random third of the source's own images, from the rest."""
    rows = direction.rows[direction.rows["domain"] == direction.source].copy()
    rows.loc[rows.groupby("label").sample(frac=1 / 3, random_state=0).index, "domain"] = "itself"
    return direction._replace(target="itself", rows=rows)


def table(moves: dict[str, Move], measure: Callable[[Move], dict[str, Any]]) -> str:
    """A row for each move, and their mean."""
    found = pd.DataFrame.from_dict({name: measure(move) for name, move in moves.items()}, orient="index")
    found.loc["mean"] = found.mean(numeric_only=True)
    cells = found.map(lambda cell: "" if pd.isna(cell) else cell if isinstance(cell, str) else f"{100 * cell:.1f}")
    return markdown(["Direction", *cells.columns], list(cells.itertuples()))


def fitted(chosen: Sequence[Direction], strays: Sequence[str] = ()) -> dict[str, Move]:
    """The moves, by their names."""
    return {f"{each.set}: {each.source} → {each.target}": Move.fit(each, strays) for each in chosen}


def main() -> None:
    """Print the tables: without labels, the same within the first set's sources, after audits, and after `adapt`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", type=Path, nargs="+", help="each with the columns path, label and domain")
    parser.add_argument("--pairs", nargs="+", default=(), metavar="SOURCE:TARGET", help="in place of all of a set's")
    parser.add_argument("--strays", type=Path, help="a folder of images that show no class, such as empty frames")
    parser.add_argument("--audits", type=int, default=1000, help="how many are simulated on each direction")
    parser.add_argument("--piles", type=int, default=10, help="how many long-tailed parts of each site are drawn")
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    chosen = directions(args.manifests, args.pairs)
    moves = fitted(chosen, find_images(args.strays) if args.strays else ())
    own = fitted([within_source(each) for each in chosen if each.set == chosen[0].set])
    print(table(moves, without_labels), table(own, without_labels), sep="\n", flush=True)
    print(table(moves, lambda move: audited(move, args.audits)), flush=True)
    print(table(moves, lambda move: adapting(move, args.piles)))
    print(hardware())


if __name__ == "__main__":
    main()
