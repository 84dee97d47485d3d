import numpy as np
import pytest
import torch
from scipy.stats import norm
from torch import nn
from torch.nn.functional import cosine_similarity

from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import ERM, GMoE
from fgdg.methods.base.loading import start_from
from fgdg.methods.gmoe import Mixture, Routing, imbalance
from tests.methods.support import TASK, batch_of, build


@pytest.mark.parametrize("training", [False, True])
def test_a_mixture_against_a_loop_over_tokens(training):
    mixture, tokens = Mixture(nn.Linear(8, 8), 8, 3).train(training), torch.randn(2, 10, 8)
    for expert in mixture.experts:
        expert.reset_parameters()
    router, rows = mixture.router, tokens.flatten(0, 1)
    router.keys.data[0] = router.projection.bias.data = torch.ones(256)  # Nearly all want the first expert.
    scores = 2 * cosine_similarity(router.projection(rows)[:, None], router.keys, 2)
    torch.manual_seed(1)
    shares = (scores + training * torch.randn(20, 3) / 3).softmax(1)
    expected, room = torch.zeros(20, 8), [10 if training else 20] * 3
    for row in shares.amax(1).argsort(descending=True):
        best = int(shares[row].argmax())
        room[best] -= 1
        if room[best] >= 0:
            expected[row] = shares[row, best] * mixture.experts[best](rows[row])
    assert (min(room) < 0) == training
    torch.manual_seed(1)
    torch.testing.assert_close(mixture(tokens).flatten(0, 1), expected)


def test_the_imbalance_against_numpy():
    scores, noise = torch.randn(30, 4), torch.randn(30, 4) / 4
    shares = scores.softmax(1).numpy()
    load = norm.cdf(shares - (scores + noise).numpy().max(1, keepdims=True), scale=1 / 4)
    expected = np.mean([total.var(ddof=1) / total.mean() ** 2 for total in (shares.sum(0), load.sum(0))])
    assert imbalance(Routing(scores, scores + noise)).item() == pytest.approx(expected, rel=1e-4)
    assert imbalance(Routing(torch.eye(4), torch.eye(4))).item() == pytest.approx(0, abs=1e-10)


def test_gmoe_has_its_published_size():
    with torch.device("meta"):
        model = GMoE(task=TASK, backbone="deit_small_patch16_224", pretrained=False)
    blocks = model.backbone.transformer_blocks()
    assert [depth for depth, block in enumerate(blocks) if isinstance(block.mlp, Mixture)] == [8, 10]
    assert round(sum(weight.numel() for weight in model.parameters()) / 1e6) == 34


def test_gmoe_starts_from_a_plain_transformer_and_answers_each_image_alone():
    plain, model = build(ERM, seed=1, backbone="test_vit"), build(GMoE).eval()
    start_from(model, plain.put_into(Checkpoint.begin(plain.description(), 0)))
    for expert in model.backbone.transformer_blocks()[4].mlp.experts:
        torch.testing.assert_close(expert.state_dict(), plain.backbone.transformer_blocks()[4].mlp.state_dict())
    images = batch_of().images
    torch.testing.assert_close(model(images[:1]), model(images)[:1])
