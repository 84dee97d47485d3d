"""The table of docs/recipes.md: `python -m benchmarks.recipes MANIFEST[:N]... --into docs/recipes.md`.

Each manifest has two domains, and each domain is the source in turn. With `:N`, a fixed random N images of each class
in each domain are used. Features go through the feature cache, so a stopped run goes on where it was.
"""

import argparse
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.measure import hardware
from fgdg.backbones.precision import in_precision
from fgdg.cli.training import read
from fgdg.data import DomainData
from fgdg.methods import LinearProbe
from fgdg.model.passes import evaluating
from fgdg.training import solving
from fgdg.training.job import build_data

RECIPES = (
    "",
    "--model.views 1",
    "--model.backbone ViT-B-16.openai",
    "--model.backbone ViT-B-16-SigLIP2.webli --model.class_names ignore",
    "--model.backbone facebook/dinov2-base",
    "--config strong.yaml",
)
_TABLE = re.compile(r"(?<=<!-- benchmarks.recipes -->\n).*?(?=<!-- end -->)", re.DOTALL)


def _directions(everything: DomainData, per_class: int) -> Iterator[DomainData]:
    table = everything.index.table.sample(frac=1, random_state=0)
    index = replace(everything.index, table=table.groupby(["domain", "label"]).head(per_class or len(table)))
    for target in reversed(index.domains):
        data = everything.replaced(targets=[target], verify=False)
        data.index = index
        yield data.for_cross_validation()


def _scores(manifest: str, flags: str) -> tuple[LinearProbe, dict[str, float]]:
    """The model, and its top-1 under a heading for each direction."""
    path, per_class = re.fullmatch(r"(.*?)(?::(\d+))?", manifest).groups()
    settings = read("fit", [path, *flags.split()])
    everything, scores = build_data(settings), {}
    model = LinearProbe(**settings.arguments_of("model") | {"task": everything.task, "seed": settings.seed}).eval()
    for data in _directions(everything, int(per_class or 0)):
        scored = solving.with_test(solving.solve(model, data), model, data)
        ((target, found),) = scored.test["domains"].items()
        scores[f"{data.roles[0][0]} → {target} ({found['n']})"] = 100 * found["top1"]
    return model, scores


def _cost(model: LinearProbe) -> float:
    """The processor's seconds for a source image, with its augmented views."""
    images, seconds = torch.rand(4, 3, model.task.image_size, model.task.image_size), []
    with evaluating(model), in_precision(model.backbone, model.pass_precision):
        for _ in range(3):
            start = time.process_time()
            model.outputs_of(images)
            seconds.append(time.process_time() - start)
    return min(seconds) / len(images) * (1 + model.views)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+")
    parser.add_argument("--recipe", action="append", help="flags of fgdg fit, in place of the page's recipes")
    parser.add_argument("--into", type=Path, help="a page whose table is replaced")
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    rows, costs = [], []
    for flags in args.recipe or RECIPES:
        scores: dict[str, float] = {}
        for manifest in args.manifests:
            model, found = _scores(manifest, flags)
            scores |= found
        costs.append(_cost(model))
        cells = (f"{value:.1f}" for value in (costs[-1] / costs[0], *scores.values(), fmean(scores.values())))
        rows.append([f"`{flags}`" if flags else "none", *cells])
        print(*rows[-1], sep=" | ", flush=True)
    headings = ["Flags of `fgdg fit`", "Cost", *scores, "Mean"]
    lines = (f"| {' | '.join(row)} |\n" for row in (headings, ["---", *["--:"] * (len(headings) - 1)], *rows))
    text = f"{''.join(lines)}\nMeasured in {model.pass_precision} on {hardware()}.\n"
    print(text)
    if args.into:
        args.into.write_text(_TABLE.sub(lambda _: text, args.into.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
