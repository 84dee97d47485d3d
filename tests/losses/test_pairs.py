from itertools import combinations, permutations

import pytest
import torch
from pytorch_metric_learning import distances, losses, reducers
from torch.nn.functional import normalize

from fgdg.losses.pairs import lifted_structure, semi_hard_triplets, triplets

seeds = pytest.mark.parametrize("seed", range(3))


def batch(seed, count=14):
    torch.manual_seed(seed)
    labels = torch.cat([torch.randint(3, (count - 1,)), torch.tensor([7])])  # The last is a class of one.
    return (torch.randn(count, 5, dtype=torch.double) + labels[:, None]).requires_grad_(), labels


def assert_same_loss(ours, theirs, points):
    assert theirs > 0
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, points), torch.autograd.grad(theirs, points))


@seeds
@pytest.mark.parametrize("logarithms", [1, 2])
def test_lifted_structure_equals_a_double_loop(seed, logarithms):
    points, labels = batch(seed)
    terms = []
    for i, j in combinations(range(len(points)), 2):
        if labels[i] == labels[j]:
            a, b = ((1.5 - (points[n] - points[labels != labels[n]]).norm(dim=1)).exp().sum() for n in (i, j))
            terms.append((points[i] - points[j]).norm() + (a.log() + b.log() if logarithms == 2 else (a + b).log()))
    expected = torch.stack(terms).relu().square().sum() / (2 * len(terms))
    assert_same_loss(lifted_structure(points, labels, 1.5, logarithms), expected, points)


@seeds
def test_one_logarithm_equals_pytorch_metric_learning(seed):
    points, labels = batch(seed, 40)
    theirs = losses.LiftedStructureLoss(neg_margin=1, distance=distances.LpDistance(normalize_embeddings=False))
    assert_same_loss(lifted_structure(points, labels, 1, logarithms=1), theirs(points, labels), points)


@seeds
def test_triplets_equal_pytorch_metric_learning(seed):
    points, labels = batch(seed, 40)
    squared = distances.LpDistance(normalize_embeddings=False, power=2)
    theirs = losses.TripletMarginLoss(margin=2, distance=squared, reducer=reducers.MeanReducer())
    assert_same_loss(triplets(points, labels, 2), theirs(points, labels), points)


@seeds
def test_semi_hard_triplets_equal_a_triple_loop(seed):
    points, labels = batch(seed, 10)
    queries, keys, queue = (normalize(rows) for rows in (points, *torch.randn(2, 10, 5, dtype=torch.double)))
    queue_labels = torch.tensor([-1, -1, 0, 0, 1, 1, 2, 2, 7, 9])
    hinges = [
        (queries[i] - keys[j]).square().sum() - (queries[i] - negative).square().sum() + 0.8
        for i, j in permutations(range(10), 2)
        for negative, label in zip(queue, queue_labels, strict=True)
        if labels[i] == labels[j] and label not in (-1, labels[i])
    ]
    expected = torch.stack([hinge for hinge in hinges if 0 < hinge < 0.8]).mean()
    assert_same_loss(semi_hard_triplets(queries, keys, labels, queue, queue_labels, 0.8), expected, queries)


def against_own_keys(points, labels):
    return semi_hard_triplets(points, points.detach(), labels, points.detach(), labels, 2)


every_loss = pytest.mark.parametrize(
    "loss", [lifted_structure, lambda *batch: lifted_structure(*batch, logarithms=1), triplets, against_own_keys]
)


@every_loss
@pytest.mark.parametrize("labels", [[0, 1, 2], [1, 1, 1], [0]])
def test_nothing_to_compare_gives_zero_with_a_gradient(loss, labels):
    points = torch.randn(len(labels), 4, requires_grad=True)
    value = loss(points, torch.tensor(labels))
    assert value == 0
    assert not torch.autograd.grad(value, points)[0].any()


@every_loss
@pytest.mark.parametrize("scale", [0, 1, 1e4])
def test_equal_and_distant_points_stay_finite(loss, scale):
    points = (scale * torch.randn(20, 4)).repeat(2, 1).requires_grad_()
    value = loss(points, torch.arange(40) % 4)
    assert value.isfinite()
    assert torch.autograd.grad(value, points)[0].isfinite().all()
