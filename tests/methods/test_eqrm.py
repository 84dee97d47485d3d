import numpy as np
import pytest
import torch
from scipy.optimize import approx_fprime, brentq
from scipy.stats import norm
from torch.nn.functional import cross_entropy

from fgdg.losses.risks import risk_quantile
from fgdg.methods import EQRM
from tests.methods.support import batch_of, batches_for, build, fit


def quantile(risks, share):
    width = 1.06 * np.std(risks, ddof=1) * len(risks) ** -0.2
    return brentq(lambda point: norm(risks, width).cdf(point).mean() - share, -100, 100, xtol=1e-14)


@pytest.mark.parametrize("share", [0.5, 0.75, 0.99])
def test_the_quantile_and_its_gradient_are_those_of_the_mixture(share):
    values = np.array([0.3, 2.0, 1.1, 0.9])
    risks = torch.tensor([*values, 0], dtype=torch.float32, requires_grad=True)
    found = risk_quantile(risks, risks > 0, share)
    assert found.item() == pytest.approx(quantile(values, share), rel=1e-5)
    expected = [*approx_fprime(values, quantile, 1e-6, share), 0]
    assert torch.autograd.grad(found, risks)[0].tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("present", [[True, True, True], [False, True, False]])
def test_equal_risks_or_a_lone_one_give_the_mean(present):
    risks, present = torch.full((3,), 2.0, requires_grad=True), torch.tensor(present)
    found = risk_quantile(risks, present, 0.75)
    torch.testing.assert_close([found, *torch.autograd.grad(found, risks)], [risks[0], present / present.sum()])


@pytest.mark.parametrize("progress", [0.49, 0.5])
def test_eqrm_minimises_the_mean_and_then_the_quantile(monkeypatch, progress):
    monkeypatch.setattr(EQRM, "progress", progress)
    model, batch = build(EQRM, eqrm_start=0.5), batch_of()
    rows = [batch.domain == index for index in range(3)]
    risks = [cross_entropy(model(batch.images[own]), batch.fine[own]).item() for own in rows]
    expected = np.mean(risks) if progress < 0.5 else quantile(risks, 0.75)
    assert sum(model.step(batch).terms.values()).item() == pytest.approx(expected, rel=1e-5)


def test_eqrm_goes_on_with_a_fresh_optimiser_at_its_own_rate():
    model = build(EQRM, eqrm_lr=2e-6, eqrm_steps=2)
    trainer = fit(model, batches_for(model, 4, ranks=2))
    assert trainer.callback_metrics["lr"].item() == pytest.approx(2e-6)
    assert trainer.optimizers[0].state[model.head.bias]["step"] == 2
