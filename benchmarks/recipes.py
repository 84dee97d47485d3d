"""The table of docs/recipes.md: `python -m benchmarks.recipes MANIFEST... --per_class 20 --into docs/recipes.md`.

The default and the single view are scored on all the images. The dearer recipes are scored on `--per_class` images of
each class, beside the default on the same ones. `benchmarks.suite` has each direction, and the intervals.
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks import suite
from benchmarks.measure import hardware

DEARER = ("--config strong.yaml", "--model HSSH", "--model FACTDML")
_TABLE = re.compile(r"(?<=<!-- benchmarks.recipes -->\n).*?(?=<!-- end -->)", re.DOTALL)


def _scores(sets: Sequence[str], chosen: Sequence[suite.Direction], recipe: str) -> list[str]:
    """A cell for each set, and one for the mean of all directions if no set is left out."""
    found = {name: [suite.answers(each, recipe) for each in chosen if each.set == name] for name in sets}
    every = [each for part in found.values() for each in part] if all(found.values()) else []
    return [f"{suite.top1(part):.1f}" if part else "" for part in (*found.values(), every)]


def main() -> None:
    """Print the table."""
    parser = suite.suite_parser(__doc__)
    parser.add_argument("--dear_sets", nargs="+", metavar="FOLDER", help="give the dearer recipes only these sets")
    parser.add_argument("--cost", type=int, default=32, metavar="IMAGES", help="how many of the last set are timed")
    parser.add_argument("--into", type=Path, help="a page whose table is replaced")
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    everything = suite.directions(args.manifests, args.pairs)
    sets = list(dict.fromkeys(each.set for each in everything))
    sample = suite.directions(args.manifests, args.pairs, args.per_class)
    sample = [each for each in sample if each.set in (args.dear_sets or sets)]
    dearer = args.recipe or DEARER
    cheap = suite.SINGLE_VIEW, suite.DEFAULT
    seconds = {recipe: suite.costs(everything[-1], recipe, args.cost)[0].seconds for recipe in (*cheap, *dearer)}
    plan = [(recipe, "all", everything) for recipe in cheap]
    plan += [(recipe, str(args.per_class or "all"), sample) for recipe in (suite.DEFAULT, *dearer)]
    rows = []
    for recipe, count, chosen in plan:
        cost = f"{seconds[recipe] / seconds[suite.SINGLE_VIEW]:.1f}"
        rows.append([suite.name_of(recipe), count, cost, *_scores(sets, chosen, recipe)])
        print(*rows[-1], sep=" | ", flush=True)
    headings = ["`fgdg fit` with", "Images a class", "Cost", *(name.replace("_", " ") for name in sets), "Mean"]
    text = f"{suite.markdown(headings, rows)}\nMeasured on {hardware()}.\n"
    print(text)
    if args.into:
        args.into.write_text(_TABLE.sub(lambda _: text, args.into.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
