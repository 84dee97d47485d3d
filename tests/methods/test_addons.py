import copy

import pytest
import torch
from lightning.pytorch import Callback
from torch.utils.data import DataLoader

from fgdg.data import Task
from fgdg.errors import FgdgError
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import ERM, FACT, MIRO
from fgdg.methods.base.averaging import running_mean
from tests.methods import support


class Record(Callback):
    """The state before the run and after each optimiser step."""

    def __init__(self):
        self.states, self.rates, self.validations = {}, {}, {}

    def on_train_start(self, trainer, pl_module):
        self.on_train_batch_end(trainer, pl_module)

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        for group in optimizer.param_groups:
            self.rates.setdefault(group["name"], []).append(group["lr"])

    def on_train_batch_end(self, trainer, pl_module, *_):
        self.states.setdefault(trainer.global_step, copy.deepcopy(pl_module.state_dict()))

    def on_validation_end(self, trainer, pl_module):
        self.validations[trainer.global_step] = copy.deepcopy(pl_module.state_dict())


@pytest.fixture
def fit(tmp_path):
    """Three epochs of two steps on a small ResNet."""

    def run(method=ERM, ckpt_path=None, epochs=3, **arguments):
        model, record = support.build(method, backbone="test_resnet", lr=1e-2, **arguments), Record()
        batches, options = support.batches_for(model, 4, ranks=3), {"max_epochs": epochs, "accumulate_grad_batches": 2}
        trainer = support.trainer_with(record, support.SaveEpochs(tmp_path), **options)
        trainer.fit(model, *(DataLoader(own, batch_size=None) for own in (batches, batches[:1])), ckpt_path=ckpt_path)
        return model, record

    return run


def moved(before, after, part):
    return any(not torch.equal(before[key], after[key]) for key in before if part in key)


@pytest.mark.slow
def test_the_average_is_scored_and_saved_and_never_trained_on(fit, tmp_path):
    _, plain = fit(FACT)
    model, record = fit(FACT, average_from=0.4)
    torch.testing.assert_close(record.states, plain.states, rtol=0, atol=0)
    expected = dict(plain.states[6])
    for key, value in expected.items():
        if value.is_floating_point() and not key.startswith("teacher."):
            expected[key] = torch.stack([plain.states[step][key] for step in (3, 4, 5, 6)]).mean(0)
    for state in (model.state_dict(), record.validations[6], Checkpoint.read(tmp_path / "2.ckpt").weights):
        torch.testing.assert_close(state, expected)
    resumed, _ = fit(FACT, tmp_path / "1.ckpt", average_from=0.4)
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_a_mean_from_a_checkpoint_follows_the_weights_to_their_device():
    (mean,) = running_mean([torch.ones(2)], [torch.ones(2, device="meta")], 2)
    assert mean.is_meta


@pytest.mark.slow
def test_a_run_that_is_made_longer_drops_the_old_average(fit, tmp_path):
    fit(epochs=1, average_from=0.5)
    resumed, record = fit(ckpt_path=tmp_path / "0.ckpt", epochs=4, average_from=0.5)
    torch.testing.assert_close(record.validations[4], record.states[4], rtol=0, atol=0)
    torch.testing.assert_close(resumed.state_dict(), fit(epochs=4, average_from=0.5)[0].state_dict(), rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head_first", "backbone", "head"),
    [(0, [0, 0.5, 1, 1, 1, 1], [0, 0.5, 1, 1, 1, 1]), (0.5, [0, 0, 0, 0, 0.5, 1], [1, 1, 1, 1, 1, 1])],
)
def test_the_warm_up_begins_when_the_backbone_starts_to_learn(fit, head_first, backbone, head):
    rates = fit(head_first=head_first, warmup=1 / 3, head_lr_scale=10)[1].rates
    assert rates["backbone"] == pytest.approx([0.01 * factor for factor in backbone])
    assert rates["head"] == pytest.approx([0.1 * factor for factor in head])


@pytest.mark.parametrize("arguments", [{"head_first": 0.5}, {"freeze_backbone": True}])
def test_freezing_random_weights_is_warned_of(monkeypatch, arguments):
    warnings = []
    monkeypatch.setattr("fgdg.methods.base.method.log.warning", warnings.append)
    ERM(task=support.TASK, backbone="convnet", **arguments).on_fit_start()
    assert warnings == ["the frozen backbone has random weights"]


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_head_learns_first(fit, optimizer):
    states = fit(head_first=0.5, optimizer=optimizer)[1].states
    assert moved(states[0], states[3], "head.") and not moved(states[0], states[3], "backbone.")
    assert moved(states[3], states[4], "conv1.0.weight") and moved(states[3], states[4], "running_mean")


@pytest.mark.slow
def test_miro_s_variances_wait_for_the_backbone(fit):
    states = fit(MIRO, head_first=0.5)[1].states
    assert not moved(states[0], states[3], "variances.") and moved(states[3], states[4], "variances.")


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "order"), [("norm", 2), ("value", torch.inf)])
def test_gradients_are_clipped_under_mixed_precision(algorithm, order):
    model = support.build(ERM, optimizer="sgd")
    options = {"precision": "bf16-mixed", "gradient_clip_algorithm": algorithm, "gradient_clip_val": 0.01}
    optimizer = support.fit(model, support.batches_for(model, 1), **options).optimizers[0].state_dict()
    gradient = torch.cat([state["momentum_buffer"].flatten() for state in optimizer["state"].values()])
    assert gradient.norm(order).item() == pytest.approx(0.01, rel=1e-2)


def test_a_frozen_backbone_keeps_its_weights_and_statistics(fit):
    states = fit(freeze_backbone=True)[1].states
    assert moved(states[0], states[6], "head.") and not moved(states[0], states[6], "backbone.")


@pytest.mark.slow
def test_frozen_batch_norm_keeps_its_statistics_while_the_weights_learn(fit):
    states = fit(freeze_batch_norm=True)[1].states
    assert moved(states[0], states[6], "conv1.weight") and not moved(states[0], states[6], "running_")


@pytest.mark.parametrize(
    ("method", "asked", "frozen"), [(ERM, True, True), (ERM, None, False), (MIRO, None, True), (MIRO, False, False)]
)
def test_frozen_batch_norm_survives_train(method, asked, frozen):
    model = method(task=Task(["a", "b"]), backbone="test_resnet", pretrained=False, freeze_batch_norm=asked)
    assert model.eval().train().backbone.model.bn1.training != frozen
    assert model.backbone.model.conv1.training


@pytest.mark.parametrize("flag", ["average_from", "head_first"])
def test_a_share_beyond_the_run_is_refused(flag):
    with pytest.raises(FgdgError, match=f"{flag}.* cannot be 1"):
        support.build(ERM, **{flag: 1})
