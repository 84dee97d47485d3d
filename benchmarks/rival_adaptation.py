"""`adapt` without labels beside Tent and T3A: `python -m benchmarks.rival_adaptation MANIFEST... --per_class 20`.

The quick recipe is fitted on all of a source. Each method then adapts it to a sample of the target, and the checkpoint
that it writes labels the same images.
"""

import logging
import tempfile
from pathlib import Path

import pandas as pd

import fgdg
from benchmarks import suite
from benchmarks.measure import hardware

METHODS = {"`adapt`": "self_training", "Tent": "tent", "T3A": "t3a"}


def scores(direction: suite.Direction, site: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Before and after each method, as `suite.answers` gives them for the rows of `site`."""
    paths = site["path"].tolist()
    groups = site.get("group", site["path"]).replace("", None).fillna(site["path"])

    def answers(checkpoint: Path) -> pd.DataFrame:
        labels = fgdg.load_model(checkpoint).predict(paths).set_index("path")["label"]
        return pd.DataFrame({"right": site["label"] == site["path"].map(labels), "group": groups})

    with tempfile.TemporaryDirectory() as scratch:
        source = direction.rows[direction.rows["domain"] == direction.source]
        given = fgdg.fit(source, output=scratch, data={"verify": False}, figures=False).checkpoint
        found = {"Before": answers(given)}
        for name, method in METHODS.items():
            found[name] = answers(fgdg.adapt(given, paths, output=Path(scratch, f"{method}.ckpt"), method=method).file)
    return found


def main() -> None:
    """Print the table: the mean of each set's directions, and each method's gain with its paired interval."""
    args = suite.suite_parser(__doc__).parse_args()
    logging.getLogger("fgdg").setLevel(logging.ERROR)
    whole = suite.directions(args.manifests, args.pairs)
    by_set: dict[str, list[dict[str, pd.DataFrame]]] = {}
    for direction, sample in zip(whole, suite.directions(args.manifests, args.pairs, args.per_class), strict=True):
        found = scores(direction, sample.rows[sample.rows["domain"] == direction.target])
        by_set.setdefault(direction.set.replace("_", " "), []).append(found)
        print(direction.source, direction.target, *(f"{suite.top1([one]):.1f}" for one in found.values()), flush=True)
    by_set["mean"] = [found for part in by_set.values() for found in part]
    columns = {name: {key: [found[name] for found in part] for key, part in by_set.items()} for name in found}
    rows = [[key, *(f"{suite.top1(column[key]):.1f}" for column in columns.values())] for key in by_set]
    gains = [suite.gain(columns[name]["mean"], columns["Before"]["mean"]) for name in METHODS]
    rows.append(["gain", "", *(f"{gain:+.1f} ± {margin:.1f}" for gain, margin in gains)])
    print(suite.markdown(["Set", *columns], rows), hardware(), sep="\n")


if __name__ == "__main__":
    main()
