"""The table of docs/recipes.md: `python -m benchmarks.recipes MANIFEST... --per_class 20 --into docs/recipes.md`.

The default and the single view are scored on all the images. The dearer recipes are scored on `--per_class` images of
each class, beside the default on the same ones. `benchmarks.suite` has each direction, and the intervals.
"""

import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks import suite
from benchmarks.measure import hardware

_TUNED = ("--model HSSH", "--model FACTDML")
_TABLE = re.compile(r"(?<=<!-- benchmarks.recipes -->\n).*?(?=<!-- end -->)", re.DOTALL)


class Scores:
    """The accuracy of recipes on directions. Each is kept in a file, if one is given, so that a stopped run goes on."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.known = json.loads(file.read_text()) if file and file.exists() else {}

    def of(self, direction: suite.Direction, recipe: str) -> float:
        """In per cent."""
        key = f"{direction.set} {direction.source} {direction.target} {len(direction.rows)} {recipe}"
        if key not in self.known:
            self.known[key] = suite.top1([suite.answers(direction, recipe)])
            if self.file:
                self.file.write_text(json.dumps(self.known, indent=0))
        return self.known[key]

    def cells(self, sets: Sequence[str], chosen: Sequence[suite.Direction], recipe: str) -> list[str]:
        """A cell for each set, and one for the mean of all that were chosen."""
        parts = [[self.of(each, recipe) for each in chosen if each.set == name] for name in sets]
        every = [score for part in parts for score in part]
        return [f"{sum(part) / len(part):.1f}" if part else "" for part in (*parts, every)]


def main() -> None:
    """Print the table."""
    parser = suite.suite_parser(__doc__)
    parser.add_argument(
        "--tuned_sets", nargs="*", default=(), metavar="FOLDER", help="fine-tune on one direction of each"
    )
    parser.add_argument("--tuned_size", type=int, default=224, help="the side of the images for that")
    parser.add_argument("--tuned_flags", default="", help="further flags of fgdg fit for that")
    parser.add_argument("--cost", type=int, default=32, metavar="IMAGES", help="how many are timed; 0 times nothing")
    parser.add_argument("--scores", type=Path, help="a JSON file that keeps the accuracies; delete it to measure again")
    parser.add_argument("--into", type=Path, help="a page whose table is replaced")
    args = parser.parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    everything = suite.directions(args.manifests, args.pairs)
    sets = list(dict.fromkeys(each.set for each in everything))
    sample = suite.directions(args.manifests, args.pairs, args.per_class)
    tuned = [next(each for each in sample if each.set == name) for name in args.tuned_sets]
    count, size = str(args.per_class or "all"), f"--data.image_size {args.tuned_size}"
    plan = [(recipe, recipe, "all", everything) for recipe in (suite.SINGLE_VIEW, suite.DEFAULT)]
    plan += [(recipe, recipe, count, sample) for recipe in (suite.DEFAULT, *(args.recipe or ["--config strong.yaml"]))]
    if tuned:
        plan.append((size, size, count, tuned))
        plan += [(f"--init_from … {one}", f"{one} {size} {args.tuned_flags}", count, tuned) for one in _TUNED]

    recipes = dict.fromkeys(recipe for _, recipe, _, _ in plan) if args.cost else ()
    seconds = {recipe: suite.costs(everything[-1], recipe, args.cost)[0].seconds for recipe in recipes}
    scores, rows = Scores(args.scores), []
    for name, recipe, images, chosen in plan:
        cost = f"{seconds[recipe] / seconds[suite.SINGLE_VIEW]:.1f}" if seconds else ""
        rows.append([suite.name_of(name), images, cost, *scores.cells(sets, chosen, recipe)])
        print(*rows[-1], sep=" | ", flush=True)
    headings = ["`fgdg fit` with", "Images a class", "Cost", *(name.replace("_", " ") for name in sets), "Mean"]
    text = f"{suite.markdown(headings, rows)}\nMeasured on {hardware()}.\n"
    print(text)
    if args.into:
        args.into.write_text(_TABLE.sub(lambda _: text, args.into.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
