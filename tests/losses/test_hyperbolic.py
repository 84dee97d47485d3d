import itertools

import geoopt
import pytest
import torch

from fgdg.losses.hyperbolic import HyperbolicConsistency


def slow_consistency(clean, restyled, groups, scaled):
    ball, total = geoopt.PoincareBall(0.1), 0
    for stage in zip(clean, restyled, strict=True):
        x, y = (ball.expmap0(maps.mean((2, 3)) / (maps.shape[1] ** 0.5 if scaled else 1)) for maps in stage)
        total += sum(ball.dist(a, b) for a, b in zip(x, y, strict=True)) / len(x)
        pairs = [(i, j) for i, j in itertools.permutations(range(len(x)), 2) if groups[i] == groups[j]]
        total += sum(ball.dist(x[i], x[j]) / len(pairs) for i, j in pairs)
    return total / len(clean)


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("groups", [[0, 1, 0, 2, 0, 1], [0, 1, 2, 3, 4, 5], [3]])
def test_agrees_with_loops_over_geoopt(groups, literal):
    clean, restyled = ([torch.randn(len(groups), c, 3, 2, requires_grad=True) for c in (4, 9)] for _ in range(2))
    ours = HyperbolicConsistency(0.1, literal)(clean, restyled, torch.tensor(groups))
    slow = slow_consistency(clean, restyled, groups, scaled=not literal)
    torch.testing.assert_close(ours, slow)
    torch.testing.assert_close(torch.autograd.grad(ours, clean + restyled), torch.autograd.grad(slow, clean + restyled))
