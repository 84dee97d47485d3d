"""Nearest neighbours by cosine, and the images that best stand for a collection."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgdg.evaluation.outputs import row_blocks

_SAME = 3e-3
"""Features that differ by less than this share of their length are one image's.

They are stored in half precision, and a pass in int16 moves DINOv2's by up to half of this.
"""
_GLANCE = 32


def nearest(queries: Tensor, bank: Tensor, count: int, groups: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """(N, count): the rows of `bank` (M, D) that are nearest to each of `queries` (N, D), the nearest first.

    `groups` gives a number for each query and for each row of the bank. Those of one number are no neighbours.
    """
    bank, found = normalize(bank), torch.empty(len(queries), count, dtype=torch.long)
    for rows in row_blocks(len(queries), len(bank)):
        similarity = queries[rows] @ bank.T
        if groups is not None:
            similarity.masked_fill_(groups[0][rows, None] == groups[1], -torch.inf)
        found[rows] = similarity.topk(count).indices
    return found


def nearest_others(features: Tensor, count: int, groups: Tensor | None = None) -> Tensor:
    """`nearest` among the rows themselves, seen from their mean."""
    centred, groups = features - features.mean(0), torch.arange(len(features)) if groups is None else groups
    return nearest(centred, centred, count, (groups, groups))


def same_rows(queries: Tensor, bank: Tensor) -> Tensor:
    """(N): for each of `queries` (N, D) the row of `bank` (M, D) that is the same image, or −1."""
    found = torch.full((len(queries),), -1)
    if not len(bank):
        return found
    tolerance = _SAME * queries.norm(dim=1)
    for block in row_blocks(len(queries), max(bank.shape)):
        # Nearly every query is too far from all of the bank in its first few columns already.
        least = torch.cdist(queries[block, :_GLANCE].double(), bank[:, :_GLANCE].double()).amin(1)
        rows = block.start + (least <= tolerance[block]).nonzero()[:, 0]
        closest = torch.cdist(queries[rows], bank).argmin(1)
        gaps = (queries[rows] - bank[closest]).norm(dim=1)
        found[rows] = closest.where(gaps <= tolerance[rows], -1)
    return found


def typical_rows(features: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    """The row nearest to the centre of each of `count` k-means clusters, the largest cluster first.

    On a small budget, such images teach more than doubtful ones (Hacohen et al., ICML 2022).
    """
    from sklearn.cluster import KMeans

    if count == 0 or count >= len(features):
        return torch.arange(min(count, len(features)))
    points = normalize(features - features.mean(0))
    count = min(count, len(points.unique(dim=0)))  # Copies of one file are one point.
    clusters = KMeans(count, n_init=1, max_iter=30, random_state=0).fit(points.numpy(), sample_weight=weights)
    closeness = points @ torch.from_numpy(clusters.cluster_centers_).T
    own = torch.from_numpy(clusters.labels_)[:, None] == torch.arange(count)
    sizes = own.sum(0).numpy()
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return closeness.masked_fill(~own, -torch.inf).argmax(0)[order]
