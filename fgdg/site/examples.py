"""Images that show a person what each class looks like."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fgdg.formats.checkpoint import Checkpoint
from fgdg.images.inputs import Region, parse_box
from fgdg.site.site import Site

EXAMPLES = 4
"""Of each class."""


def source_examples(file: Path | None) -> dict[str, list[Any]]:
    """Some of a checkpoint's training images of each class, as far as they still lie where they did."""
    if file is None:
        return {}
    checkpoint = Checkpoint.read(file)
    if checkpoint.data is None:
        return {}
    arguments = checkpoint.data["arguments"]
    root = Path(arguments.get("root") or Path(arguments.get("manifest") or "").parent)
    rows = pd.DataFrame(checkpoint.source_rows, columns=["path", "box", "label"]).sample(frac=1, random_state=0)
    found = defaultdict(list)
    for path, box, label in rows.groupby("label").head(EXAMPLES).itertuples(index=False):
        if (root / path).is_file():
            found[label].append(Region(root / path, parse_box(box, path)) if box else root / path)
    return dict(found)


def site_examples(site: Site, besides: Sequence[int] = ()) -> dict[str, list[int]]:
    """Some labelled observations of each class, from different bursts, and from none of those of the rows `besides`."""
    burst = site.observations["burst"]
    labels = site.labels().join(burst).dropna(subset="burst")
    labels = labels[~labels["burst"].isin(burst.iloc[np.asarray(besides, int)])].drop_duplicates(["label", "burst"])
    first = labels.groupby("label").head(EXAMPLES)
    return {name: rows.tolist() for name, rows in first.groupby("label").groups.items()}
