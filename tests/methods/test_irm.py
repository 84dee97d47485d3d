import pytest
import torch
from torch.nn.functional import cross_entropy

from fgdg.methods import IRM
from tests.methods.support import batch_of, build, gradients


@pytest.mark.parametrize(("progress", "weight"), [(0.09, 1), (0.1, 100)])
@pytest.mark.parametrize("domain", [(0, 1, 0, 2, 1, 0, 2, 1, 0), (2, 2, 2, 2)])
def test_irm_multiplies_the_gradients_of_a_scale_on_two_halves(monkeypatch, progress, weight, domain):
    monkeypatch.setattr(IRM, "progress", progress)
    model, batch, scale, losses = build(IRM, irm_start=0.1), batch_of(domain), torch.ones((), requires_grad=True), []
    for index in set(domain):
        logits, labels = model(batch.images[batch.domain == index]), batch.fine[batch.domain == index]
        halves = (cross_entropy(logits[first::2] * scale, labels[first::2]) for first in (0, 1))
        even, odd = (torch.autograd.grad(half, scale, create_graph=True)[0] for half in halves)
        losses.append(cross_entropy(logits, labels) + weight * even * odd)
    found, expected = sum(model.step(batch).terms.values()), sum(losses) / len(losses)
    torch.testing.assert_close(
        [found, *gradients(found, model)], [expected, *gradients(expected, model)], rtol=1e-3, atol=1e-3
    )
