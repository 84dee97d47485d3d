import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as ReferenceRidge
from torch.nn.functional import one_hot

from fgdg.evaluation.folds import make_folds
from fgdg.evaluation.probe import DEFAULT_STRENGTH, fit_probe
from fgdg.evaluation.ridge import Ridge


def clusters(counts, width=12, noise=1.0):
    fine = torch.repeat_interleave(torch.tensor(counts))
    centres = torch.randn(len(counts), width)
    return 5 + centres[fine] + noise * torch.randn(len(fine), width), fine, centres


def accuracy(probe, fine):
    return (probe.logits.argmax(1) == fine[probe.held_out]).float().mean()


@pytest.mark.parametrize("width", [5, 80, 200])
@pytest.mark.parametrize("strength", [0.01, 3])
def test_ridge_is_scikit_learns(width, strength):
    features, fine, _ = clusters([20, 3, 9], width)
    views, weights = torch.stack([features, features + torch.randn_like(features)]), torch.rand(len(fine))
    weights[::5] = 0
    rows, shares = views.flatten(0, 1).double().numpy(), (weights.repeat(2) / (2 * weights.sum())).numpy()
    variance = np.cov(rows.T, aweights=shares, bias=True).diagonal().mean()
    expected = ReferenceRidge(strength * variance).fit(rows, one_hot(fine.repeat(2)), shares)
    added = (rows - shares @ rows) @ expected.coef_.T
    scale = (np.log(3) + 3) / (shares @ added[np.arange(len(rows)), fine.repeat(2)])
    head = Ridge(views, fine, weights, 3).classifier(strength)
    np.testing.assert_allclose(head.weight / scale, expected.coef_, atol=1e-4)
    np.testing.assert_allclose(head(features) / scale, expected.predict(features), atol=1e-3)


@pytest.mark.parametrize("width", [12, 40])
def test_a_prior_is_trusted_as_far_as_gradient_descent_finds(width):
    features, fine, centres = clusters([4, 4, 4], width)
    prior, centred = (centres - centres.mean(0)).double(), (features - features.mean(0)).double()
    weight, trust = torch.zeros_like(prior, requires_grad=True), torch.zeros((), dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, trust], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimizer.zero_grad()
        misfit = (centred @ weight.T + 1 / 3 - one_hot(fine)).square().sum(1).mean()
        total = misfit + 2 * centred.square().mean() * (weight - trust * prior).square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    solved, plain, misled = (
        Ridge(features[None], fine, torch.ones(12), 3, head).classifier(2).weight for head in (centres, None, -centres)
    )
    assert trust > 0
    scale = (np.log(3) + 3) / (centred @ weight.T)[range(12), fine].mean().item()
    torch.testing.assert_close(solved / scale, weight.detach().float(), atol=1e-4, rtol=0)
    torch.testing.assert_close(misled, plain)


def test_held_out_logits_come_from_heads_that_never_saw_the_row():
    features, fine, _ = clusters([30, 12, 6])
    probe = fit_probe(features, fine, 3, seed=4)
    assert probe.held_out.tolist() == list(range(48))
    for training, scored in make_folds(fine, seed=4):
        fold = fit_probe(features[training], fine[training], 3, strength=probe.strength)
        torch.testing.assert_close(
            probe.logits[scored], features[scored] @ fold.weight.T + fold.bias, atol=1e-3, rtol=0
        )


def test_a_bound_on_the_scored_rows_gives_a_sample_of_the_same_logits():
    features, fine, _ = clusters([30, 30, 30])
    whole, part = (fit_probe(features, fine, 3, strength=1, most_scored=most) for most in (None, 40))
    assert len(part.held_out) == 40 and set(fine[part.held_out].tolist()) == {0, 1, 2}
    torch.testing.assert_close(part.logits, whole.logits[part.held_out], atol=1e-4, rtol=0)
    torch.testing.assert_close(part.weight, whole.weight)


def test_bursts_flatter_the_score_unless_they_are_named():
    features = torch.randn(40, 64).repeat_interleave(5, 0) + 0.01 * torch.randn(200, 64)
    bursts = np.arange(200) // 5
    fine = torch.from_numpy(bursts % 2)
    assert accuracy(fit_probe(features, fine, 2), fine) > 0.95
    assert accuracy(fit_probe(features, fine, 2, groups=[f"burst {burst}" for burst in bursts]), fine) < 0.75


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_and_domains_whole(seed):
    generator = np.random.default_rng(seed)
    fine, domains = generator.integers(4, size=90), generator.integers(1 + seed % 7, size=90)
    groups = generator.integers(-40, 25, size=90)
    folds = make_folds(fine, groups, domains, seed)
    assert folds.by == ("domain" if seed % 7 else "group")
    assert sum(scored.sum() for _, scored in folds) == len(folds.scored) > 80
    for training, scored in folds:
        assert all(group < 0 for group in set(groups[training]) & set(groups[scored]))
        assert folds.by == "group" or not set(domains[training]) & set(domains[scored])
        assert set(fine[scored]) <= set(fine[training])


def test_domains_that_share_no_class_are_not_held_out():
    fine = np.arange(40) // 10
    folds = make_folds(fine, ["", None] * 20, fine // 2)
    assert (folds.by, len(folds.scored)) == ("image", 40)


def test_one_image_a_class_gives_a_head_and_no_score():
    features, fine, _ = clusters([1] * 6)
    probe = fit_probe(features, fine, 7)
    assert (probe.strength, probe.temperature, probe.logits.shape) == (DEFAULT_STRENGTH, None, (0, 7))
    assert torch.equal((features @ probe.weight.T + probe.bias).argmax(1), fine)


def test_a_rare_class_is_not_given_up():
    features, fine, centres = clusters([400, 400, 4], noise=0.7)
    probe = fit_probe(features, fine, 3)
    new = 5 + centres[2] + 0.7 * torch.randn(200, 12)
    assert ((new @ probe.weight.T + probe.bias).argmax(1) == 2).float().mean() > 0.9


def test_the_temperature_calibrates_the_final_head():
    features, fine, _ = clusters([1000] * 4, noise=2.5)
    probe = fit_probe(features[::4], fine[::4], 4)
    sureness, guesses = ((features[1::4] @ probe.weight.T + probe.bias) / probe.temperature).softmax(1).max(1)
    assert abs(sureness.mean() - (guesses == fine[1::4]).float().mean()) < 0.05


def test_identical_features_give_finite_logits():
    probe = fit_probe(torch.ones(40, 8), torch.arange(40) % 2, 2)
    assert probe.logits.isfinite().all() and probe.weight.isfinite().all()


def test_a_given_validation_set_is_scored_and_not_trained_on():
    features, fine, _ = clusters([40] * 3)
    validation = np.arange(120) % 3 == 0
    probe = fit_probe(features, fine, 3, validation=validation)
    rest = fit_probe(features[~validation], fine[~validation], 3, strength=probe.strength)
    torch.testing.assert_close(probe.weight, rest.weight, atol=1e-4, rtol=0)
    torch.testing.assert_close(probe.logits, features[validation] @ probe.weight.T + probe.bias, atol=1e-3, rtol=0)
