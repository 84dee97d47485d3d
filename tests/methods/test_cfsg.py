import torch

from fgdg.methods import CFSG, FSDG
from tests.methods.support import batch_of, batches_for, build, fit


def test_cfsg_trains_as_fsdg_does_and_predicts_by_weighted_segments_without_a_bias():
    model, batch = build(CFSG), batch_of()
    plain = build(FSDG, fsdg_decorrelation=0.1, fsdg_levels=0, fsdg_siblings=0.5)
    torch.testing.assert_close(model.step(batch).terms, plain.step(batch).terms)

    features = plain.eval().head_input(batch.images)
    width = features.shape[1]
    ends = [width // 2, width // 2 + -(-3 * width // 10)]
    segments = zip(features.tensor_split(ends, 1), plain.head.weight.tensor_split(ends, 1), strict=True)
    common, specific, confounding = (part @ rows.T for part, rows in segments)
    torch.testing.assert_close(model.eval()(batch.images), 0.75 * common + 0.2 * specific + 0.05 * confounding)


def test_the_bias_of_a_head_that_it_starts_from_serves_in_training_alone():
    model = build(CFSG)
    model.head.bias.fill_(3)
    fit(model, batches_for(model, 1, ranks=2))
    assert not model.head.bias.any() and model.training_head["bias"].gt(2.9).all()
