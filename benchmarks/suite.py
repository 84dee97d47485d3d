"""Accuracy at an unseen domain, for several recipes: `python -m benchmarks.suite MANIFEST... [--recipe FLAGS]...`.

A model is fitted on one domain and taken to another, for each pair of a manifest's domains. Each recipe is compared
with the first on the same images. Features go through the feature cache, so a stopped run goes on where it was, and a
second head embeds nothing. A recipe that names a `--model` fine-tunes the default's model. `--cost` times the recipes.
"""

import argparse
import logging
import os
import shlex
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise, permutations
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from lightning.pytorch import seed_everything
from scipy.stats import norm

from benchmarks.measure import hardware
from fgdg.cli.training import read
from fgdg.data import DomainData
from fgdg.formats.predictions import FILE, RunPredictions
from fgdg.methods import LinearProbe
from fgdg.model.model import Model
from fgdg.training import fitting, solving
from fgdg.training.job import build_data, build_model

SINGLE_VIEW = "--model.look 1"
DEFAULT = ""


class Direction(NamedTuple):
    """A source and a target of one set, and the rows of both, with whole paths."""

    set: str
    source: str
    target: str
    rows: pd.DataFrame


class Cost(NamedTuple):
    """What one image takes, with an empty cache."""

    seconds: float
    passes: float


def directions(manifests: Sequence[Path], pairs: Sequence[str] = (), per_class: int | None = None) -> list[Direction]:
    """Every pair of each manifest's domains, or those of `pairs`, written `source:target`, if it has any of them."""
    found = []
    for manifest in manifests:
        rows = pd.read_csv(manifest, dtype=str, keep_default_na=False)
        rows["path"] = [str(manifest.absolute().parent / path) for path in rows["path"]]
        rows = rows.filter(["path", "label", "coarse", "domain", "group"])
        if per_class:
            rows = rows.sample(frac=1, random_state=0).groupby(["domain", "label"]).head(per_class).sort_index()
        every = list(permutations(sorted(set(rows["domain"])), 2))
        for source, target in [pair for pair in every if ":".join(pair) in pairs] or every:
            own = rows[rows["domain"].isin([source, target])]
            found.append(Direction(manifest.absolute().parent.name, source, target, own))
    unknown = set(pairs) - {f"{each.source}:{each.target}" for each in found}
    if unknown:
        raise SystemExit(f"no manifest has the domains {', '.join(sorted(unknown))}")
    return found


def answers(direction: Direction, recipe: str) -> pd.DataFrame:
    """For each target image that `fit` scores, by path: whether the model is `right`, its `group`, and the `look`."""
    with _command(direction) as words:
        model, guesses = _fine_tuned(words, recipe) if _fine_tunes(recipe) else _solved(words, recipe)
    rows = direction.rows.set_index("path").loc[guesses.index]
    groups = rows.get("group", pd.Series("", rows.index))
    right = guesses == rows["label"]
    return pd.DataFrame({"right": right, "group": groups.mask(groups == "", rows.index), "look": model.look})


def solved(direction: Direction) -> Model:
    """The default recipe's model of the source."""
    with _command(direction) as words:
        return _solved(words, DEFAULT)[0]


def gain(found: Sequence[pd.DataFrame], baseline: Sequence[pd.DataFrame]) -> tuple[float, float]:
    """The mean gain over the directions in points, and half the width of its paired 95% interval.

    The interval is over the draw of the targets' groups. The sources, and the sets, are taken as given.
    """
    means, variances = [], []
    for new, old in zip(found, baseline, strict=True):
        changes = 100 * (new["right"].astype(float) - old["right"])
        residuals = (changes - changes.mean()).groupby(new["group"]).sum() / len(changes)
        means.append(changes.mean())
        variances.append((residuals**2).sum() * len(residuals) / max(1, len(residuals) - 1))
    return float(np.mean(means)), float(norm.ppf(0.975) * np.sqrt(np.sum(variances)) / len(means))


def top1(found: Sequence[pd.DataFrame]) -> float:
    """The mean over the directions, in per cent."""
    return 100 * float(np.mean([each["right"].mean() for each in found]))


def costs(direction: Direction, recipe: str, images: int) -> tuple[Cost, Cost]:
    """The cost of fitting on about that many source images, and of predicting a quarter as many.

    Loading the weights does not count, except in fine-tuning, where the whole runs are timed and no passes are counted.
    """
    rows = direction.rows.sample(frac=1, random_state=0)
    source = rows[rows["domain"] == direction.source]
    source = source.groupby("label").head(-(-images // source["label"].nunique()))
    target = rows[rows["domain"] == direction.target].head(max(1, images // 4))
    with _command(direction._replace(rows=pd.concat([source, target]))) as words:
        if _fine_tunes(recipe):
            with _measured(len(source)) as fit:
                model, _ = _fine_tuned(words, recipe)
        else:
            model, data = _built(words, recipe)
            with _measured(len(source), model) as fit:
                solving.solve(model, data)
        with _measured(len(target), model) as predict:
            model.predict(target["path"].tolist())
    return fit[0], predict[0]


def markdown(headings: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A table whose first `left` columns are text."""
    rule = ["---"] * left + ["--:"] * (len(headings) - left)
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, rule, *rows))


def name_of(recipe: str) -> str:
    """A recipe as a table names it."""
    return f"`{recipe}`" if recipe else "no flags"


def accuracy_table(chosen: Sequence[Direction], recipes: Sequence[str]) -> str:
    """A row for each direction, and their mean. Each recipe after the first has its gain, and the look that it read."""
    baseline, *others = ([answers(direction, recipe) for direction in chosen] for recipe in recipes)

    def cells(part: slice) -> list[str]:
        found = [f"{top1(baseline[part]):.1f}"]
        for other in others:
            looks = sorted({look for each in other[part] for look in each["look"]})
            change, margin = gain(other[part], baseline[part])
            look = f"{looks[0]:g}" if len(looks) == 1 else ""
            found += [f"{top1(other[part]):.1f}", f"{change:+.1f} ± {margin:.1f}", look]
        return found

    rows = [
        [each.set, f"{each.source} → {each.target}", *cells(slice(place, place + 1))]
        for place, each in enumerate(chosen)
    ]
    headings = [heading for recipe in recipes[1:] for heading in (name_of(recipe), "Gain", "Look")]
    return markdown(["Set", "Direction", name_of(recipes[0]), *headings], [*rows, ["mean", "", *cells(slice(None))]], 2)


def cost_table(chosen: Sequence[Direction], recipes: Sequence[str], images: int) -> str:
    """For one direction of each set: the backbone's passes for an image, and the time over the first recipe's."""
    rows, values = [], {recipe: [] for recipe in recipes[1:]}
    for direction in {each.set: each for each in chosen}.values():
        first, *others = (costs(direction, recipe, images) for recipe in recipes)
        for recipe, found in zip(recipes[1:], others, strict=True):
            pairs = [(own.passes, own.seconds / base.seconds) for own, base in zip(found, first, strict=True)]
            values[recipe].append(np.ravel(pairs))
            rows.append([direction.set, name_of(recipe), *(f"{value:.2f}" for value in values[recipe][-1])])
    for recipe, found in values.items():
        rows.append(["mean", name_of(recipe), *(f"{value:.2f}" for value in np.mean(found, 0))])
    return markdown(["Set", "Recipe", "Passes to fit", "Time to fit", "Passes to predict", "Time to predict"], rows, 2)


def suite_parser(description: str) -> argparse.ArgumentParser:
    """The arguments that name the images and the recipes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("manifests", nargs="+", type=Path, help="each with the columns path, label and domain")
    parser.add_argument(
        "--pairs", nargs="+", default=(), metavar="SOURCE:TARGET", help="in place of all of their sets'"
    )
    parser.add_argument("--per_class", type=int, help="use that many random images of each class in each domain")
    parser.add_argument("--recipe", action="append", help="flags of fgdg fit, as in --recipe='--config strong.yaml'")
    return parser


@contextmanager
def _command(direction: Direction) -> Iterator[list[str]]:
    """The words after `fgdg fit`, for a manifest and an output folder that last as long as the block."""
    with tempfile.TemporaryDirectory() as scratch:
        manifest = Path(scratch, "manifest.csv")
        direction.rows.to_csv(manifest, index=False)
        flags = {"data.targets": f"[{direction.target}]", "data.verify": "false", "figures.enabled": "false"}
        flags |= {"trainer.default_root_dir": scratch, "trainer.enable_progress_bar": "false"}
        yield [str(manifest), *(f"--{name}={value}" for name, value in flags.items())]


def _fine_tunes(recipe: str) -> bool:
    return "--model" in shlex.split(recipe)


def _built(words: list[str], recipe: str) -> tuple[LinearProbe, DomainData]:
    settings = read("fit", [*words, *shlex.split(recipe)])
    seed_everything(settings.seed, verbose=False)
    data = build_data(settings).for_cross_validation()
    return build_model(settings, data).eval(), data


def _solved(words: list[str], recipe: str) -> tuple[Model, pd.Series]:
    """What `fgdg fit` does, without writing a run."""
    model, data = _built(words, recipe)
    outputs = solving.with_test(solving.solve(model, data), model, data, model.looks).test_outputs
    assert outputs is not None
    return model, pd.Series(np.array(model.task.classes)[outputs.predicted.numpy()], outputs.rows["path"])


def _fine_tuned(words: list[str], recipe: str) -> tuple[Model, pd.Series]:
    start = fitting.fit(read("fit", [*words, *_backbone_of(recipe)]))
    run = fitting.fit(read("fit", [*words, "--init_from", str(start.checkpoint), *shlex.split(recipe)]))
    found = RunPredictions.read(run.folder / FILE)
    return run.model, pd.Series(found.predicted, pd.Index(found.path, name="path"))


def _backbone_of(recipe: str) -> list[str]:
    """The recipe's flags that the first model must share."""
    shared = ("--model.backbone", "--model.pretrained", "--data.image_size")
    return [word for pair in pairwise(shlex.split(recipe)) if pair[0] in shared for word in pair]


@contextmanager
def _measured(images: int, model: Model | None = None) -> Iterator[list[Cost]]:
    """Once the block has run with an empty cache, the list holds its cost for each image."""
    found: list[Cost] = []
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, XDG_CACHE_HOME=cache), ExitStack() as patches:
        if model is not None:
            backbone = getattr(model.backbone, "parts", [model.backbone])[0]
            encode = patches.enter_context(patch.object(backbone, "encode", wraps=backbone.encode))
        start = time.process_time()
        yield found
        seconds = time.process_time() - start
    passes = np.nan if model is None else sum(len(call.args[0]) for call in encode.call_args_list)
    found.append(Cost(seconds / images, passes / images))


def main() -> None:
    """Print the table."""
    parser = suite_parser(__doc__)
    parser.add_argument("--cost", type=int, nargs="?", const=32, metavar="IMAGES", help="time them on a few images")
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    chosen = directions(args.manifests, args.pairs, args.per_class)
    recipes = args.recipe or [SINGLE_VIEW, DEFAULT]
    print(cost_table(chosen, recipes, args.cost) if args.cost else accuracy_table(chosen, recipes))
    print(hardware())


if __name__ == "__main__":
    main()
