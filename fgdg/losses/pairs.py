"""Losses on the distances between a batch's embeddings. Each is 0, with a gradient, when it has nothing to compare."""

import torch
from torch import Tensor

_FAR = 1e30
"""Stands in for infinity, whose gradients would be NaN."""
_FEW_ROWS = 25
"""Above this many, `torch.cdist` is a matrix product. Up to it, it is a kernel with no gradient on Apple's GPUs."""


def distances_between(first: Tensor, second: Tensor) -> Tensor:
    """Euclidean distances (N, M) between the rows of (N, k) and (M, k), in float32 or better."""
    dtype = torch.promote_types(first.dtype, torch.float32)
    if max(len(first), len(second)) > _FEW_ROWS:
        return torch.cdist(first.to(dtype), second.to(dtype))
    return torch.linalg.vector_norm(first.to(dtype)[:, None] - second.to(dtype), dim=2)


def lifted_structure(embeddings: Tensor, labels: Tensor, margin: float = 1.0, logarithms: int = 2) -> Tensor:
    """FACT-DML's Eq. 18-19 for embeddings (N, k). With one logarithm it is the loss of Song et al., CVPR 2016."""
    distances, (positive, negative) = _distances(embeddings), _pairs(labels)
    crowding = (margin - distances).where(negative, -_FAR).logsumexp(1)
    both = crowding[:, None] + crowding if logarithms == 2 else torch.logaddexp(crowding[:, None], crowding)
    return ((distances + both).relu().square() * positive).sum() / (2 * positive.sum()).clamp_min(1)


def triplets(embeddings: Tensor, labels: Tensor, margin: float = 1.0) -> Tensor:
    """FACT-DML's Eq. 14 for embeddings (N, k), as a mean over every triplet."""
    squared, (positive, negative) = _distances(embeddings).square(), _pairs(labels)
    count, total = _nearer(squared, negative, squared + margin)
    hinges = count * (squared + margin) - total
    return (hinges * positive).sum() / (positive.sum(1) * negative.sum(1)).sum().clamp_min(1)


def semi_hard_triplets(
    queries: Tensor, keys: Tensor, labels: Tensor, queue: Tensor, queue_labels: Tensor, margin: float
) -> Tensor:
    """EISNet's loss: the mean of h = ‖q_i − k_j‖² − ‖q_i − n‖² + margin, over the triplets with 0 < h < margin.

    Args:
        queries: (N, k)
        keys: (N, k), of the same images. Another image of the query's class gives the positive.
        labels: (N)
        queue: (Q, k), the negatives.
        queue_labels: (Q), with -1 for a place that is still empty.
        margin: In squared distance.
    """
    positive, negative = _pairs(labels)[0], (labels[:, None] != queue_labels) & (queue_labels >= 0)
    near, far = distances_between(queries, keys).square(), distances_between(queries, queue).square()
    count, total = _nearer(far, negative, torch.cat([near + margin, near], 1))
    count, total = (torch.sub(*values.chunk(2, 1)) for values in (count, total))
    return ((count * (near + margin) - total) * positive).sum() / (count * positive).sum().clamp_min(1)


def nearest_semi_hard(embeddings: Tensor, labels: Tensor, margin: float) -> Tensor:
    """FaceNet's triplet loss on squared distances, for embeddings (N, k), as a mean over anchors and positives.

    Each pair takes the nearest negative that is farther than its positive, or with no such one the farthest.
    """
    squared, (positive, negative) = _distances(embeddings).square(), _pairs(labels)
    ordered, count = squared.where(negative, _FAR).sort(1).values, negative.sum(1, keepdim=True)
    place = torch.searchsorted(ordered.detach(), squared.detach(), right=True).minimum(count - 1).clamp_min(0)
    return ((squared - ordered.gather(1, place) + margin).relu() * positive).sum() / positive.sum().clamp_min(1)


def contrastive(embeddings: Tensor, labels: Tensor, chosen: Tensor, margin: float) -> Tensor:
    """Over the `chosen` pairs (N, N) at distances s, the mean of s² within a class, and else of max(0, margin − s)²."""
    distances = _distances(embeddings)
    gaps = distances.where(labels[:, None] == labels, (margin - distances).relu())
    return (gaps.square() * chosen).sum() / chosen.sum().clamp_min(1)


def _pairs(labels: Tensor) -> tuple[Tensor, Tensor]:
    same = labels[:, None] == labels
    return same.clone().fill_diagonal_(False), ~same


def _distances(embeddings: Tensor) -> Tensor:
    centred = embeddings - embeddings.detach().mean(0)  # cdist subtracts squared lengths, so keep them short.
    return distances_between(centred, centred)


def _nearer(distances: Tensor, negative: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
    """The count and the sum of each row's negative distances below each of its limits.

    Sorting gives the sum over all triplets in the memory of the pairs.
    """
    ordered = distances.where(negative, _FAR).sort(1).values
    count = torch.searchsorted(ordered.detach(), limits.detach())
    return count, torch.nn.functional.pad(ordered.cumsum(1), (1, 0)).gather(1, count)
