import copy

import pytest
import torch
from torch.nn.functional import cross_entropy

from fgdg.methods import Fish
from tests.methods.support import batches_for, build, fit


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.3, 1])
def test_fish_moves_towards_a_copy_that_took_a_step_on_each_domain(rate):
    model = build(Fish, backbone="test_resnet", fish_rate=rate, optimizer="sgd", lr=1e-3)
    inner, outer, batches = copy.deepcopy(model), copy.deepcopy(model.state_dict()), batches_for(model, 2)
    optimiser = torch.optim.SGD(inner.parameters(), 1e-3, momentum=0.9, nesterov=True)
    for batch in batches:
        inner.load_state_dict(outer)
        for index in range(3):
            optimiser.zero_grad()
            cross_entropy(inner(batch.images[batch.domain == index]), batch.fine[batch.domain == index]).backward()
            optimiser.step()
        for key, value in inner.state_dict().items():
            outer[key] = outer[key] + rate * (value - outer[key]) if value.is_floating_point() else value.clone()
    fit(model, batches)
    torch.testing.assert_close(model.state_dict(), outer, rtol=1e-4, atol=1e-5)
