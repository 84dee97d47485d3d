"""Which source images are trained on, and which choose the checkpoint."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd

from fgdg.seeds import derive
from fgdg.storage import FORMATS


def assign_splits(rows: pd.DataFrame, fraction: float, seed: int) -> pd.Series:
    """The split (train, val or test) of each source row.

    A split that the data gives is kept. A domain with no validation rows gives up `fraction` of its training rows.
    """
    splits = rows["split"].mask(rows["split"] == "", "train")
    for domain, part in rows.groupby("domain", observed=True):
        if not (part["split"] == "val").any():
            pool = part[part["split"] != "test"]
            generator = np.random.default_rng(derive(seed, "split", str(domain)))
            splits.loc[pool.index[_held_out(pool["label"], fraction, generator)]] = "val"
    return splits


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


def split_record(rows: pd.DataFrame, seed: int) -> dict[str, Any]:
    """The content of `split.json`: the validation paths, and a digest of the sources' paths, labels and splits."""
    digest = hashlib.sha256()
    for column in ("domain", "path", "label", "split"):
        digest.update(json.dumps(rows[column].tolist()).encode())
    return {
        "format": FORMATS["split"],
        "seed": seed,
        "digest": digest.hexdigest()[:16],
        "train_images": int((rows["split"] == "train").sum()),
        "val": rows.loc[rows["split"] == "val", "path"].tolist(),
    }
