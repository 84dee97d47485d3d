"""FSDG's terms on the common, specific and confounding segments of each level's channels."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import cosine_similarity, normalize

from fgdg.ops.ranks import gather


def structure_terms(maps: Sequence[Tensor], labels: Sequence[Tensor]) -> dict[str, Tensor]:
    """L_dec, S_cs, S_cd and S_p over the global batch, unweighted.

    Args:
        maps: (B, positions, D) for each of two or more levels, finest first.
        labels: (B) for each level.
    """
    with torch.autocast(maps[0].device.type, enabled=False):
        segments = [level.float().split(segment_widths(level.shape[2]), 2) for level in maps]
        labels = [gather(level) for level in labels]
        sums = [gather(torch.stack([part.sum(2) for part in level], 1)) for level in segments]
        alike = [cosine_similarity(child[0], parent[0], dim=2) for child, parent in pairwise(segments)]
        common, specific = ([gather(level[part].mean(1)) for level in segments] for part in (0, 1))
        # Masks over pairs of images stand in for lists of classes, whose lengths the host would have to wait for.
        same = [level[:, None] == level for level in labels]
        families = [_siblings(common[level], *pair) for level, pair in enumerate(pairwise(same))]
        own = [vector_norm(_prototype_overlap(*level)) for level in zip(specific, same, strict=True)]
        overlaps, sizes = (torch.stack(parts).sum() for parts in zip(*families, strict=True))
        return {
            "decorrelation": torch.stack([vector_norm(_overlap(level)) for level in sums]).mean() / len(labels[0]),
            "levels": vector_norm(torch.stack(alike), dim=2).mean(),
            "siblings": overlaps / sizes.clamp_min(1),
            "specific": torch.stack(own).sum() / torch.stack(list(map(_firsts, same))).sum(),
        }


def segment_widths(width: int) -> list[int]:
    """Half of the channels are common, three tenths specific, and the rest confounding."""
    common, specific = math.ceil(width / 2), math.ceil(3 * width / 10)
    return [common, specific, width - common - specific]


def _siblings(features: Tensor, same_child: Tensor, same_parent: Tensor) -> tuple[Tensor, Tensor]:
    """Σ ‖cosines − I‖ of the children's prototypes, and Σ k², over the parents with k ≥ 2 children in the batch."""
    same_child = same_child & same_parent
    children = (same_parent & _firsts(same_child)).sum(1)
    counted = _firsts(same_parent) & (children > 1)
    rows = vector_norm(_prototype_overlap(features, same_child) * same_parent, dim=1)
    return (vector_norm(rows * same_parent, dim=1) * counted).sum(), (children.square() * counted).sum()


def _prototype_overlap(features: Tensor, same: Tensor) -> Tensor:
    """cosines − I (B, B) between the classes' mean features, at each class's first image, and 0 elsewhere."""
    firsts = _firsts(same)
    return _overlap(same.float() @ features / same.sum(1, keepdim=True)) * (firsts[:, None] & firsts)


def _firsts(same: Tensor) -> Tensor:
    """Whether each image (B) is the first of its class, from which pairs (B, B) share one."""
    return ~same.tril(-1).any(1)


def _overlap(rows: Tensor) -> Tensor:
    """cosines − I (..., k, k) for rows (..., k, d)."""
    unit = normalize(rows, dim=-1)
    return unit @ unit.mT - torch.eye(rows.shape[-2], device=rows.device)
