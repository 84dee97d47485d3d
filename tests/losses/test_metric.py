import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from fgdg.losses.metric import MetricLoss, MetricSettings
from fgdg.losses.pairs import lifted_structure, triplets

LITERAL = {"weight": 1, "head_weight": 0, "feature_length": None, "ramp": 0}
LABELS, IDS = (torch.arange(12) % 4).repeat(2), torch.arange(12).repeat(2)


def metric_with(**settings):
    return MetricLoss(MetricSettings(**settings), features=16, classes=4)


@pytest.mark.parametrize("loss", ["lifted", "triplet"])
@pytest.mark.parametrize("inputs", ["features", "logits", "isda"])
def test_terms_are_the_paper_s_equations(inputs, loss):
    metric, pooled = metric_with(inputs=inputs, loss=loss, head_weight=0.7, ramp=0.8), 5 * torch.randn(24, 16)
    terms, figures = metric(pooled, LABELS, IDS, progress=0.4)

    features, weight = 8 * normalize(pooled), normalize(metric.head.weight)
    logits = features @ weight.T
    sigma = torch.stack([features[label == LABELS].T.cov(correction=0) for label in LABELS])
    v = weight - weight[LABELS, None]
    augmented = logits + 0.5 * 0.4 / 2 * torch.einsum("ncd,nde,nce->nc", v, sigma, v)
    points = {"features": features, "logits": logits, "isda": augmented}[inputs]
    expected = {"lifted": lifted_structure, "triplet": triplets}[loss](points, LABELS)
    torch.testing.assert_close(terms, {"dml_head": 0.7 * cross_entropy(augmented, LABELS), "dml": 0.05 * expected})
    torch.testing.assert_close(figures["dml/loss"], expected)
    assert figures["dml/positive_pairs"] == 4 * 3 * 4  # Classes x pairs of images x pairs of their views.


@pytest.mark.parametrize(
    "settings", [{}, LITERAL, {"weight": 0}, {"inputs": "features", "head_weight": 0}, {"inputs": "features"}]
)
def test_every_parameter_has_a_gradient_even_with_no_positive_pair(settings):
    metric, pooled = metric_with(**settings), torch.randn(4, 16, requires_grad=True)
    terms, _ = metric(pooled, torch.arange(4), torch.arange(4), progress=0)
    gradients = torch.autograd.grad(sum(terms.values()), [pooled, *metric.parameters()])
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_autocast_changes_nothing_and_evaluation_keeps_the_statistics():
    metric, pooled = metric_with(), torch.randn(24, 16).bfloat16()
    with torch.autocast("cpu"):
        terms, _ = metric(pooled, LABELS, IDS, 0.5)
    torch.testing.assert_close(terms, metric.eval()(pooled.float(), LABELS, IDS, 0.5)[0], rtol=0, atol=0)
    assert metric.statistics.count.sum() == 24


def train_head(metric, features):
    optimizer = torch.optim.Adam(metric.parameters(), 0.1)
    for _ in range(80):
        terms, figures = metric(features(), LABELS, IDS, 1.0)
        optimizer.zero_grad()
        sum(terms.values()).backward()
        optimizer.step()
    return figures["dml/loss"], figures["dml/loss_shuffled"]


@pytest.mark.slow
def test_the_literal_head_solves_pure_noise_and_the_default_one_cannot():
    def noise():
        return 3 * torch.randn(24, 16)

    loss, shuffled = train_head(metric_with(**LITERAL), noise)
    assert loss < 0.1
    assert shuffled < loss + 1
    assert train_head(metric_with(), noise)[0] > 5


def test_the_default_loss_rises_when_informative_features_are_shuffled():
    loss, shuffled = train_head(metric_with(), lambda: torch.eye(16)[LABELS] + torch.randn(24, 16) / 10)
    assert shuffled > max(2 * loss, loss + 1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("noise", [0, 0.01, 1])
def test_theorem_1_bounds_the_squared_distance(seed, noise):
    torch.manual_seed(seed)
    basis = torch.linalg.qr(torch.randn(16, 4)).Q
    metric = metric_with(inputs="logits")
    metric.head.weight.data = basis.T + noise * torch.randn(4, 16)
    features, weight = metric.embed(torch.randn(30, 4) @ basis.T).double(), metric.proxies().double()
    u = torch.linalg.svd(features.T).U[:, :4]
    slack = 4 * 8**2 * torch.linalg.matrix_norm(u @ u.T - weight.T @ weight, 2)
    gap = (torch.pdist(features).square() - torch.pdist(features @ weight.T).square()).abs().max()
    assert slack / 10 < gap + 1e-3
    assert gap <= slack + 1e-3
    assert noise or gap < 1e-3
