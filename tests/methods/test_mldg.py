import copy

import pytest
import torch
from torch.nn.functional import cross_entropy

from fgdg.methods import MLDG
from tests.methods.support import batch_of, build, gradients


@pytest.mark.parametrize(
    ("optimizer", "held_out", "domains", "pairs"),
    [("adam", 1, (0, 0, 1, 1, 2, 2), 2), ("sgd", 2, (0, 0, 1, 1, 2, 2), 1), ("adam", 2, (0, 0, 0, 0), 1)],
)
def test_mldg_s_gradient_is_that_of_a_copy_which_took_a_step(optimizer, held_out, domains, pairs):
    model = build(
        MLDG, optimizer=optimizer, lr=1e-2, mldg_weight=0.7, mldg_held_out=held_out, weight_decay=0.5
    ).double()
    batch = batch_of(domains, size=16)
    batch = batch._replace(images=batch.images.double())
    model.generator.manual_seed(0)
    train, test = model.episode(batch, held_out)
    assert len(train) == pairs
    expected, count = [torch.zeros_like(weight) for weight in model.parameters()], len(train) + len(test)
    for inner in train:
        fast = copy.deepcopy(model)
        cross_entropy(fast(inner.images), inner.fine).backward()
        {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[optimizer](fast.parameters(), 1e-2, weight_decay=0.5).step()
        outer = gradients(cross_entropy(fast(test[0].images), test[0].fine), fast)
        for total, weight, after in zip(expected, fast.parameters(), outer, strict=True):
            total += (weight.grad + 0.7 * after) / count
    model.generator.manual_seed(0)
    torch.testing.assert_close(gradients(sum(model.step(batch).terms.values()), model), expected)
