import pytest
import torch
from torch.nn.functional import cross_entropy

from fgdg.methods import VREx
from tests.methods.support import batch_of, build


@pytest.mark.parametrize(("progress", "weight"), [(0.09, 1), (0.1, 10)])
@pytest.mark.parametrize("domain", [(0, 1, 0, 2, 1, 0, 2, 1, 0), (2, 0, 2)])
def test_vrex_adds_the_variance_of_the_risks(monkeypatch, progress, weight, domain):
    monkeypatch.setattr(VREx, "progress", progress)
    model, batch = build(VREx, vrex_start=0.1), batch_of(domain)
    rows = [batch.domain == index for index in set(domain)]
    risks = torch.stack([cross_entropy(model(batch.images[own]), batch.fine[own]) for own in rows])
    expected = {"cls": risks.mean(), "vrex": weight * risks.var(correction=0)}
    torch.testing.assert_close(model.step(batch).terms, expected, rtol=1e-4, atol=1e-5)
