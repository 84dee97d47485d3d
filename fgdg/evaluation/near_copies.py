"""Near-copies: one picture that was resized, cropped, mirrored, turned or saved again, or taken again a moment later.

Each thumbnail is compared with only the few that are nearest to it in layout or in colours, so the time is linear.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor
from torch.nn.functional import avg_pool2d

from fgdg.evaluation.alignment import centred, channels, overlay, unchanged

LONGEST = 30
"""The frames that a burst may always have. A longer one needs a large pile around it."""
_NEIGHBOURS = LONGEST + 2
_CANDIDATE = 0.7
"""The share of the distance to the last of the neighbours within which one is worth a look."""
_MISSES = 2
"""The neighbours of a picture that may turn out to be other pictures before the rest are given up."""
_WOBBLE = 0.035
"""The share of the side by which a fixed camera's view may shift."""
_SAME_DETAIL = 0.88
"""The least correlation of detail between copies."""
_SAME_PIXELS, _SAME_CONTENT = 0.18, 0.7
"""The worst difference between copies within that wobble, and beyond it."""
_TYPICAL = 0.09
"""The most that they differ by typically."""
_RELIT = 0.99
"""The correlation of detail that vouches for a copy which is so much brighter that its highlights are lost."""
_CROWD, _APART, _UNCHANGED = 6, 0.3, 0.35
"""Frames in which something has moved are a burst if they are within that share of the distance to the sixth
neighbour, and that share of their pixels is unchanged."""
_PLAIN = 0.3
"""The least `_structure`, in grey levels, by which a picture can be known again."""
_LEAF, _TREES = 1024, 4


def near_copies(
    pixels: np.ndarray, seconds: np.ndarray | None = None, pause: float = 0, known: np.ndarray | None = None
) -> np.ndarray:
    """Pairs (P, 2) that tie together the thumbnails (N, S, S, 3) of each picture.

    Args:
        pixels: One as plain as a ramp or a single edge is never paired.
        seconds: (N), when each was taken, or NaN.
        pause: Two that were taken further apart than this are of two moments, however alike they look.
        known: (N) numbers. Those of one number are together already, which spares comparing them.
    """
    usable = np.flatnonzero(_described(pixels, _structure).numpy() > _PLAIN)
    seconds = np.full(len(pixels), np.nan) if seconds is None else seconds
    longest = int(np.clip(len(usable) // 20, LONGEST, 200))
    sets = DisjointSet(usable.tolist())
    found = []
    for describe in (_layout, _colours) if len(usable) > 1 else ():
        distances, places = nearest(_described(pixels, describe)[usable], _NEIGHBOURS)
        neighbours = usable[places]
        wanted = distances <= _CANDIDATE * distances[:, -1:] if len(usable) > _NEIGHBOURS else distances < np.inf
        wanted &= ~(np.abs(seconds[neighbours] - seconds[usable, None]) > pause)
        if known is not None:
            wanted &= known[neighbours] != known[usable, None]
        apart = np.zeros_like(wanted)
        if len(usable) > _CROWD:
            crowd = distances[:, _CROWD - 1]
            apart = distances < _APART * np.minimum(crowd[:, None], crowd[places])
        misses = np.zeros(len(usable), int)
        for rank in range(distances.shape[1]):
            rows = np.flatnonzero(wanted[:, rank] & (misses < _MISSES))
            rows = rows[np.argsort(distances[rows, rank], kind="stable")]
            pairs = np.stack([usable[rows], neighbours[rows, rank]], 1)
            is_open = np.array([_may_join(sets, pair, longest) for pair in pairs.tolist()], bool)
            rows, pairs = rows[is_open], pairs[is_open]
            same = _same_picture(pixels, pairs, neighbours[rows, -1])
            doubtful = ~same & apart[rows, rank]
            same[doubtful] = unchanged(pixels, pairs[doubtful]) > _UNCHANGED
            misses[rows[~same]] += 1
            found += [pair for pair in pairs[same].tolist() if _may_join(sets, pair, longest) and sets.merge(*pair)]
    return np.array(found, int).reshape(-1, 2)


def nearest(points: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances (N, count) and places of the nearest other points (N, D), or of all if there are fewer.

    Among many points it searches only the leaves of a few random trees, and so may miss a neighbour that is not close.
    """
    count = min(count, len(points) - 1)
    points = points - points.mean(0)
    distances = torch.full((len(points), count), torch.inf)
    places = torch.full((len(points), count), -1)
    generator = torch.Generator().manual_seed(0)
    rows = torch.arange(len(points))
    is_small = len(points) <= _LEAF * _TREES
    leaves = [rows] if is_small else [leaf for _ in range(_TREES) for leaf in _leaves(points, rows, generator)]
    for leaf in leaves:
        apart = torch.cdist(points[leaf], points[leaf]).fill_diagonal_(torch.inf)
        new, found = apart.topk(min(count, len(leaf)), largest=False)
        new[(leaf[found][:, :, None] == places[leaf][:, None]).any(2)] = torch.inf  # An earlier tree found those.
        distances[leaf], kept = torch.cat([distances[leaf], new], 1).topk(count, largest=False)
        places[leaf] = torch.cat([places[leaf], leaf[found]], 1).gather(1, kept)
    return distances.numpy(), places.numpy()


def _leaves(points: Tensor, rows: Tensor, generator: torch.Generator) -> list[Tensor]:
    """Halve the rows again and again, along the line through two of them. All leaves but one are full."""
    if len(rows) <= _LEAF:
        return [rows]
    first, second = points[rows[torch.randint(len(rows), (2,), generator=generator)]]
    rows = rows[(points[rows] @ (first - second)).argsort(stable=True)]
    half = max(1, round(len(rows) / _LEAF / 2)) * _LEAF
    return _leaves(points, rows[:half], generator) + _leaves(points, rows[half:], generator)


def _may_join(sets: DisjointSet, pair: list[int], longest: int) -> bool:
    return not sets.connected(*pair) and sum(map(sets.subset_size, pair)) <= longest


def _same_picture(pixels: np.ndarray, pairs: np.ndarray, strangers: np.ndarray) -> np.ndarray:
    """(P): whether each pair fits as copies do, and far better than its first fits a stranger (P).

    A fixed camera's frames share their detail without any aligning, so more is asked of such a pair. And any two
    cells or road signs of a kind can be aligned, which the stranger shows.
    """
    distinct, place = np.unique(np.sort(pairs, 1), axis=0, return_inverse=True)
    detail, worst, typical, moved = (values[place.ravel()] for values in overlay(pixels, distinct))
    limit = np.where((moved < _WOBBLE) & (detail < _RELIT), _SAME_PIXELS, _SAME_CONTENT)
    same = (detail > _SAME_DETAIL) & (worst < limit) & (typical < _TYPICAL)
    doubtful = same & ((worst > _SAME_PIXELS) | (len(pixels) > _NEIGHBOURS)) & (worst > _SAME_PIXELS / 10)
    usual = overlay(pixels, np.stack([pairs[doubtful, 0], strangers[doubtful]], 1))
    same[doubtful] = (1 - detail[doubtful] < (1 - usual.detail) / 4) | (strangers[doubtful] == pairs[doubtful, 1])
    return same


def _described(pixels: np.ndarray, describe: Callable[[Tensor], Tensor]) -> Tensor:
    return torch.cat([describe(channels(pixels[start : start + _LEAF])) for start in range(0, len(pixels), _LEAF)])


def _structure(maps: Tensor) -> Tensor:
    """(N): how much the brightness changes along both axes at once."""
    return avg_pool2d(maps[:, 0], 4).diff(dim=1).diff(dim=2).abs().mean((1, 2))


def _layout(maps: Tensor) -> Tensor:
    """(N, 56): a coarse map of the brightness, which mirroring and a change of contrast leave as it is."""
    coarse = centred(avg_pool2d(maps[:, 0, 2:-2, 2:-2], 4)).view(-1, 7, 7)
    return torch.cat([coarse + coarse.flip(2), (coarse - coarse.flip(2)).abs()], 1)[..., :4].flatten(1)


def _colours(maps: Tensor) -> Tensor:
    """(N, 48): quantiles of the brightness and the colours, which cropping and turning change little."""
    values = maps[..., 3:-3, 3:-3].flatten(2)
    values = values / (values[:, :1].mean(2, keepdim=True) + 1) * torch.tensor([1.0, 3, 3])[:, None]
    return torch.from_numpy(np.sort(values.numpy(), 2)[..., 20::42].copy()).flatten(1)
