"""How well `assess`, `predict` and `adapt` do with the quick recipe: `python -m benchmarks.new_site MANIFEST...`.

Each manifest has the columns path, label and domain. A model is fitted on each domain and taken to each other one,
whose labels only score the results and stand in for the person who fills in the tables.
"""

import argparse
import logging
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import fgdg
from benchmarks.measure import hardware
from fgdg.evaluation.adaptation import UNLABELLED, adapt_head
from fgdg.evaluation.estimates import audited_accuracy
from fgdg.methods import Method

_AUDITS, _AUDITED = 1000, 100
_RAREST = 1 / 20
"""In a long-tailed pile, the share that is kept of the last class. The first is kept whole."""


@dataclass
class Move:
    """A model of the `source` rows, the `site` rows that it is taken to, and a folder to write into."""

    name: str
    source: pd.DataFrame
    site: pd.DataFrame
    scratch: Path

    def __post_init__(self) -> None:
        self.model = _fitted(self.source, self.scratch)
        self.answers = _answers(self.model, self.site)
        self.features = self.model.run(self.site["path"].tolist())[0].features

    def gain(self, labelled: Iterable[str] = ()) -> float:
        """The points that `adapt` gains on the images whose labels it is not given."""
        given = self.site["path"].isin(labelled)
        labels, rest = self.site[given] if given.any() else None, self.site[~given]
        done = fgdg.adapt(self.model, self.site["path"].tolist(), labels=labels, output=self.scratch / "adapted.ckpt")
        after = _answers(fgdg.load_model(done.file), rest)
        return 100 * (after["right"].mean() - self.answers["right"][rest.index].mean())

    def gain_on(self, pile: pd.DataFrame) -> float:
        """That without labels on some of the images. The head is fitted as in `adapt`, but is not saved."""
        model, features = self.model, self.features[self.site.index.get_indexer(pile.index)]
        fine, classes = torch.full((len(pile),), UNLABELLED), np.array(model.task.classes)
        head = adapt_head(model.linear_head, model.reference, features, fine, len(classes), model.temperature)[0]
        right = classes[head(features).argmax(1)] == pile["label"]
        return 100 * (right.mean() - self.answers["right"][pile.index].mean())


def _fitted(rows: pd.DataFrame, scratch: Path) -> Method:
    run = fgdg.fit(rows, output=scratch / "runs", figures=False, seed=0, data={"verify": False})
    return run.model


def _answers(model: Method, rows: pd.DataFrame) -> pd.DataFrame:
    table = model.predict(rows["path"].tolist()).set_axis(rows.index)
    return table.assign(right=table["label"] == rows["label"])


def _assessing(move: Move, assessment: Any) -> dict[str, Any]:
    right, found, draws = move.answers["right"].to_numpy(), assessment["accuracy"], np.random.default_rng(0)
    truth, samples = right.mean(), (draws.permutation(right)[:_AUDITED] for _ in range(_AUDITS))
    intervals = [audited_accuracy(sample, len(right)) for sample in samples]
    return {
        "true accuracy": 100 * truth,
        "source validation": 100 * assessment["source_val"],
        "its error": 100 * abs(assessment["source_val"] - truth),
        "estimate": 100 * found["estimate"],
        "the estimate's error": 100 * abs(found["estimate"] - truth),
        "range": f"{100 * found['low']:.0f} to {100 * found['high']:.0f}",
        "holds the truth": "yes" if found["low"] <= truth <= found["high"] else "no",
        "trust": assessment["trust"],
        "audits that cover it": 100 * np.mean([each.low <= truth <= each.high for each in intervals]),
    }


def _answering(move: Move, unrelated: list[str], seeds: int) -> dict[str, Any]:
    def shares(table: pd.DataFrame) -> tuple[float, float]:
        sure = table["status"] == "sure"
        return 100 * sure.mean(), 100 * (1 - table["right"][sure].mean())

    found = dict(zip(("sure", "wrong among them"), shares(move.answers), strict=True))
    audit = move.site.sample(min(_AUDITED, len(move.site) // 2), random_state=0)
    rest = move.site.drop(audit.index)
    table = fgdg.predict(move.model, rest["path"].tolist(), labels=audit).set_axis(rest.index)
    audited = shares(table.assign(right=table["label"] == rest["label"]))
    found |= dict(zip(("sure after an audit", "wrong among those"), audited, strict=True))
    classes, areas = np.unique(move.source["label"]), []
    for seed in range(seeds):
        unseen = np.random.default_rng(seed).permutation(classes)[: round(len(classes) / 4)]
        model = _fitted(move.source[~move.source["label"].isin(unseen)], move.scratch)
        areas.append(roc_auc_score(move.site["label"].isin(unseen), _answers(model, move.site)["novelty"]))
    found["AUROC of unseen classes"] = f"{np.mean(areas):.3f} (least {min(areas):.3f})"
    if unrelated:
        found["unrelated, not sure"] = 100 * (move.model.predict(unrelated)["status"] != "sure").mean()
    return found


def _adapting(move: Move, assessment: Any, seeds: int) -> dict[str, Any]:
    found: dict[str, Any] = {
        "no labels": move.gain(),
        "30 labels": move.gain(assessment["to_label"]),
    }
    gains = [[move.gain_on(pile) for pile in _skewed(move.site, seed)] for seed in range(seeds)]
    for name, own in zip(("long-tailed", "a quarter of the classes"), np.transpose(gains), strict=True):
        found |= {f"{name}, mean": own.mean(), f"{name}, worst": own.min()}
    return found


def _skewed(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A long-tailed pile, and one of a quarter of the classes."""
    classes, rows = (
        np.random.default_rng(seed).permutation(np.unique(rows["label"])),
        rows.sample(frac=1, random_state=seed),
    )
    kept, by_class = pd.Series(np.geomspace(1, _RAREST, len(classes)), classes), rows.groupby("label")["label"]
    long_tailed = rows[by_class.cumcount() < rows["label"].map(kept) * by_class.transform("size")]
    return long_tailed, rows[rows["label"].isin(classes[: round(len(classes) / 4)])]


def _read(manifest: Path) -> pd.DataFrame:
    rows = pd.read_csv(manifest, dtype=str).filter(["path", "label", "coarse", "domain"])
    return rows.assign(path=[str(manifest.absolute().parent / path) for path in rows["path"]])


def _moves(rows: pd.DataFrame, scratch: Path) -> Iterator[Move]:
    for (source, own), (site, other) in permutations(rows.groupby("domain"), 2):
        yield Move(f"{source} → {site}", own, other, scratch)


def _markdown(title: str, rows: dict[str, dict[str, Any]]) -> str:
    table = pd.DataFrame.from_dict(rows, orient="index")
    table.loc["mean"] = table.mean(numeric_only=True)
    cells = table.map(lambda cell: "" if pd.isna(cell) else cell if isinstance(cell, str) else f"{cell:.1f}")
    lines = [[title, *cells.columns], ["---"] * (1 + cells.shape[1]), *cells.itertuples()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    """Print a table for each command, in percent."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "manifests", type=Path, nargs="+", help="the images of the others are each one's unrelated ones"
    )
    parser.add_argument("--unseen", type=int, default=3, help="draws of the classes that are left out of training")
    parser.add_argument("--piles", type=int, default=10, help="draws of each kind of skewed pile")
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    sets, tables = [_read(manifest) for manifest in args.manifests], {"assess": {}, "predict": {}, "adapt": {}}
    for rows in sets:
        unrelated = [path for other in sets if other is not rows for path in other["path"]]
        with tempfile.TemporaryDirectory() as scratch:
            for move in _moves(rows, Path(scratch)):
                assessment = fgdg.assess(move.model, move.site["path"].tolist())
                tables["assess"][move.name] = _assessing(move, assessment)
                tables["predict"][move.name] = _answering(move, unrelated, args.unseen)
                tables["adapt"][move.name] = _adapting(move, assessment, args.piles)
    print(hardware(), *(_markdown(f"`{name}`", rows) for name, rows in tables.items()), sep="\n\n")


if __name__ == "__main__":
    main()
