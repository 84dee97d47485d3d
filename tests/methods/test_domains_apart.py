import copy

import pytest
import torch

from fgdg.methods import CORAL, EQRM, MMD, GroupDRO, Mixup
from tests.methods.support import batch_of, build


def passes(model, batch):
    """The images of each call of the backbone in a step, and the step's features."""
    seen = []
    with model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        return seen, model.step(batch).pooled


@pytest.mark.parametrize("method", [CORAL, EQRM, GroupDRO, Mixup, MMD])
def test_live_batch_norm_sees_each_domain_alone(method):
    model, batch = build(method, backbone="test_resnet"), batch_of()
    twin = copy.deepcopy(model.backbone)
    seen, pooled = passes(model, batch)
    assert len(seen) == 3
    for domain, images in enumerate(seen):
        assert method is Mixup or torch.equal(images, batch.images[batch.domain == domain])
        torch.testing.assert_close(pooled[batch.domain == domain], twin(images))
    torch.testing.assert_close(model.backbone.state_dict(), twin.state_dict())


@pytest.mark.parametrize(
    ("arguments", "domains"),
    [
        ({"backbone": "convnet"}, (0, 0, 1, 1, 2, 2)),
        ({"freeze_batch_norm": True}, (0, 0, 1, 1, 2, 2)),
        ({"domains_apart": False}, (0, 0, 1, 1, 2, 2)),
        ({}, (0, 0, 1, 1, 1, 2)),
    ],
)
def test_one_pass_serves_where_several_would_change_nothing_or_a_domain_is_too_small(arguments, domains):
    model = build(CORAL, **{"backbone": "test_resnet"} | arguments).train()
    assert len(passes(model, batch_of(domains))[0]) == 1
