import pytest
import torch
from torch.nn.functional import cross_entropy

from fgdg.methods import Fishr
from tests.methods.support import batch_of, build, gradients


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_fishr_matches_the_running_variances_of_each_image_s_gradient(monkeypatch, dropout):
    model, running = build(Fishr, fishr_start=0.3, dropout=dropout), [0, 0, 0]
    for progress, domain in [(0.29, (0, 0, 1, 1, 2, 2)), (0.3, (0, 1, 0, 1, 0)), (0.3, (0, 1, 2, 0, 1, 2, 2))]:
        monkeypatch.setattr(Fishr, "progress", progress)
        batch, weights = batch_of(domain), list(model.head.parameters())
        state = torch.get_rng_state()
        losses = cross_entropy(model(batch.images), batch.fine, reduction="none")
        each = [torch.autograd.grad(loss, weights, create_graph=True) for loss in losses]
        each = torch.stack([torch.cat([part.flatten() for part in parts]) for parts in each])
        now = {k: 0.95 * running[k] + 0.05 * each[batch.domain == k].var(0, correction=0) for k in set(domain)}
        running = [now[k].detach() if k in now else running[k] for k in range(3)]
        smoothed = torch.stack(list(now.values())) / 0.05
        expected = 1000 * (progress >= 0.3) * (smoothed - smoothed.mean(0)).square().mean()
        torch.set_rng_state(state)
        found = model.step(batch).terms["fishr"]
        assert (found > 0) == (progress >= 0.3)
        torch.testing.assert_close(
            [found, *gradients(found, model)], [expected, *gradients(expected, model)], rtol=1e-3, atol=1e-3
        )
