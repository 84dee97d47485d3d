"""FSDG's terms on the common, specific and confounding segments of each level's channels."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import cosine_similarity, normalize, one_hot

from fgdg.ops.ranks import gather


def structure_terms(maps: Sequence[Tensor], labels: Sequence[Tensor]) -> dict[str, Tensor]:
    """L_dec, S_cs, S_cd and S_p over the global batch, unweighted.

    Args:
        maps: (B, positions, D) for each of two or more levels, finest first.
        labels: (B) for each level.
    """
    with torch.autocast(maps[0].device.type, enabled=False):
        segments, labels = [_segments(level.float()) for level in maps], [gather(level) for level in labels]
        sums = [gather(torch.stack([part.sum(2) for part in level], 1)) for level in segments]
        alike = [cosine_similarity(child[0], parent[0], dim=2) for child, parent in pairwise(segments)]
        common, specific = ([gather(level[part].mean(1)) for level in segments] for part in (0, 1))
        families = [
            _prototypes(common[level][parents == parent], children[parents == parent])
            for level, (children, parents) in enumerate(pairwise(labels))
            for parent in parents.unique()
        ]
        own = list(map(_prototypes, specific, labels))
        siblings = sum(len(family) ** 2 for family in families if len(family) > 1)
        return {
            "decorrelation": torch.stack(list(map(_overlap, sums))).mean() / len(labels[0]),
            "levels": vector_norm(torch.stack(alike), dim=2).mean(),
            # An only child adds 0 and keeps the graph, whose gathers every rank must pass going back.
            "siblings": torch.stack([_overlap(family) * (len(family) > 1) for family in families]).sum()
            / max(1, siblings),
            "specific": torch.stack(list(map(_overlap, own))).sum() / sum(map(len, own)),
        }


def _segments(maps: Tensor) -> tuple[Tensor, ...]:
    """Half of the channels are common, three tenths specific, and the rest confounding."""
    width = maps.shape[2]
    common, specific = math.ceil(width / 2), math.ceil(3 * width / 10)
    return maps.split([common, specific, width - common - specific], 2)


def _prototypes(features: Tensor, labels: Tensor) -> Tensor:
    """The mean (k, d) of the rows of each label that is present."""
    members = one_hot(labels.unique(return_inverse=True)[1]).T.float()
    return members @ features / members.sum(1, keepdim=True)


def _overlap(rows: Tensor) -> Tensor:
    """‖cosines − I‖ for rows (..., k, d), with one norm over all leading axes."""
    unit = normalize(rows, dim=-1)
    return vector_norm(unit @ unit.mT - torch.eye(rows.shape[-2], device=rows.device))
