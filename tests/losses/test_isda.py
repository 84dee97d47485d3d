import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fgdg.losses.isda import ClassStatistics

both_forms = pytest.mark.parametrize("form", ["full", "diagonal"])


def filled(form, classes=4, width=6, count=200):
    statistics, labels = ClassStatistics(classes, width, form), torch.arange(count) % classes
    statistics.update(torch.randn(count, width) @ torch.randn(width, width) / 2 + labels[:, None], labels)
    return statistics


def matrices(statistics):
    return statistics.covariance if statistics.full else statistics.covariance.diag_embed()


@both_forms
@pytest.mark.parametrize("seed", range(3))
def test_running_statistics_are_those_of_all_that_was_seen(form, seed):
    torch.manual_seed(seed)
    labels = torch.cat([torch.randint(3, (150,)), torch.tensor([3])])  # Class 3 has one image, and class 4 none.
    features = torch.randn(151, 6) @ torch.randn(6, 6) + torch.linspace(50, 60, 151)[:, None]
    statistics = ClassStatistics(5, 6, form)
    for rows in torch.arange(151).tensor_split(torch.randint(151, (20,)).sort().values):
        with torch.autocast("cpu"):
            statistics.update(features[rows], labels[rows])
    assert statistics.count.tolist() == labels.bincount(minlength=5).tolist()
    for label in range(4):
        seen = features[labels == label].double().numpy()
        expected = np.cov(seen.T, bias=True) if form == "full" else seen.var(0)
        np.testing.assert_allclose(statistics.mean[label], seen.mean(0), rtol=1e-5)
        np.testing.assert_allclose(statistics.covariance[label], expected, atol=1e-3)
    assert not statistics.covariance[4].any()


@both_forms
def test_rows_that_are_not_finite_are_never_stored(form):
    features, labels = torch.randn(6, 3), torch.tensor([0, 0, 1, 1, 0, 1])
    clean, dirty = ClassStatistics(2, 3, form), ClassStatistics(2, 3, form)
    clean.update(features[:4], labels[:4])
    features[4, 0], features[5, 2] = torch.nan, torch.inf
    dirty.update(features, labels)
    dirty.update(features[4:], labels[4:])
    torch.testing.assert_close(dirty.state_dict(), clean.state_dict())


@both_forms
def test_offsets_and_their_gradient_equal_the_quadratic_form(form):
    statistics, weight, labels = filled(form), torch.randn(4, 6, requires_grad=True), torch.tensor([2, 0, 2, 3])
    sigma = matrices(statistics)
    expected = torch.stack([torch.stack([v @ sigma[y] @ v / 2 for v in weight - weight[y]]) for y in labels])
    with torch.autocast("cpu"):
        offsets = statistics.offsets(weight, labels)
    torch.testing.assert_close(offsets, expected, atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(values.square().sum(), weight) for values in (offsets, expected)]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-4)


@both_forms
@pytest.mark.parametrize("strength", [0.05, 0.5, 2.0])
def test_eq_15_bounds_a_sampled_eq_5_from_above(form, strength):
    statistics, weight = filled(form), torch.randn(4, 6) / 2
    features, labels, draws = torch.randn(8, 6), torch.arange(8) % 4, 4000
    normal = torch.distributions.MultivariateNormal(features, strength * matrices(statistics)[labels])
    sampled = cross_entropy(normal.sample((draws,)).flatten(0, 1) @ weight.T, labels.repeat(draws))
    plain = cross_entropy(features @ weight.T, labels)
    bound = cross_entropy(features @ weight.T + strength * statistics.offsets(weight, labels), labels)
    assert plain < sampled < bound


@both_forms
def test_samples_have_their_class_s_covariance(form):
    statistics, labels = filled(form, count=12), torch.arange(40_000) % 2  # Three images a class: singular.
    draws = statistics.sample(labels, torch.Generator().manual_seed(1))
    assert torch.equal(draws, statistics.sample(labels, torch.Generator().manual_seed(1)))
    for label in range(2):
        expected = matrices(statistics)[label]
        torch.testing.assert_close(draws[labels == label].T.cov(), expected, rtol=0, atol=0.05 * expected.max())


@pytest.mark.parametrize(("classes", "width", "shape"), [(65, 512, (65, 512, 512)), (200, 2048, (200, 2048))])
def test_the_form_is_chosen_by_size(classes, width, shape):
    with torch.device("meta"):
        assert ClassStatistics(classes, width).covariance.shape == shape
