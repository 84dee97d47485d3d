"""Methods with several parts, against the training loop that one would write by hand."""

import copy

import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.nn.functional import cross_entropy

from fgdg.errors import FgdgError
from fgdg.methods import Part, Update
from fgdg.methods.base.batches import concatenate
from tests.methods.support import SaveEpochs, States, batches_for, build, fit
from tests.outside.adversary import Adversary

SGD = {"optimizer": "sgd", "lr": 0.01, "head_lr_scale": 3}


def by_hand(model, batches, clip):
    groups = [{"params": model.backbone.parameters(), "lr": 0.01}, {"params": model.head.parameters(), "lr": 0.03}]
    main, side = (
        torch.optim.SGD(own, lr=0.01, momentum=0.9, nesterov=True) for own in (groups, model.critic.parameters())
    )
    schedules = [torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches)) for optimiser in (main, side)]

    def descend(optimiser, loss):
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_([weight for group in optimiser.param_groups for weight in group["params"]], clip)
        optimiser.step()

    for batch in batches:
        descend(side, cross_entropy(model.critic(model.backbone(batch.images)), batch.domain))
        pooled = model.backbone(batch.images)
        descend(main, cross_entropy(model.head(pooled), batch.fine) - model.critic(pooled).log_softmax(1).mean())
        for schedule in schedules:
            schedule.step()


@pytest.mark.slow
@pytest.mark.parametrize(("accumulated", "clip"), [(1, None), (2, None), (2, 0.5)])
def test_ordered_updates_with_rates_schedules_clipping_and_accumulation(accumulated, clip):
    model = build(Adversary, confusion=1, schedule="cosine", **SGD)
    twin, batches = copy.deepcopy(model), batches_for(model, 8)
    trainer = fit(model, batches, max_steps=3, accumulate_grad_batches=accumulated, gradient_clip_val=clip)
    whole = [concatenate(batches[step * accumulated : (step + 1) * accumulated]) for step in range(3)]
    by_hand(twin, whole, clip or torch.inf)
    assert trainer.global_step == 3
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


def test_the_hooks_run_once_a_step():
    model, calls = build(Adversary), []
    model.before_step, model.after_step = lambda: calls.append(model.progress), calls.append
    fit(model, batches_for(model, 3), accumulate_grad_batches=2)
    assert calls == [0, 1, 0.5, 2]


def test_the_head_learns_first_and_only_the_classifier_is_averaged():
    model, seen = build(Adversary, head_first=0.5, average_from=0, **SGD), States()
    fit(model, batches_for(model, 4), seen)
    assert seen.moved(0, 2, "head.") and seen.moved(0, 2, "critic.") and not seen.moved(0, 2, "backbone.")
    assert seen.moved(2, 3, "backbone.")
    for key, value in model.state_dict().items():
        steps = [4] if key.startswith("critic.") else [1, 2, 3, 4]
        torch.testing.assert_close(value, torch.stack([seen.states[step][key] for step in steps]).mean(0))


def test_a_part_s_own_limit_replaces_the_trainer_s():
    model, seen = build(Adversary, optimizer="sgd", lr=1, momentum=0), States()
    model.parts = lambda: {"classifier": Part(model.backbone, model.head), "critic": Part(model.critic, clip=0.02)}
    fit(model, batches_for(model, 1), seen, gradient_clip_val=0.01)
    moves = {key: value - seen.states[0][key] for key, value in seen.states[1].items()}
    for critic, limit in ((True, 0.02), (False, 0.01)):
        moved = nn.utils.get_total_norm([move for key, move in moves.items() if key.startswith("critic.") == critic])
        assert moved.item() == pytest.approx(limit, rel=1e-3)


def test_float16_gradients_are_unscaled_and_an_overflow_skips_the_update():
    def moves(scale):
        model, seen = build(Adversary, **SGD), States()
        scaler = scale and torch.amp.GradScaler("cpu", init_scale=scale)
        fit(
            model,
            batches_for(model, 1, ranks=2),
            seen,
            plugins=[MixedPrecision("16-mixed", "cpu", scaler)] * bool(scale),
        )
        return {key: value - seen.states[0][key] for key, value in seen.states[1].items()}, scaler

    torch.testing.assert_close(moves(256.0)[0], moves(0)[0], rtol=0.05, atol=1e-3)
    skipped, scaler = moves(2.0**40)
    assert not any(move.any() for move in skipped.values()) and scaler.get_scale() == 2.0**38


def test_a_checkpoint_without_optimisers_goes_on_at_the_schedule_s_rate(tmp_path):
    model = build(Adversary, schedule="step", lr_drops=[0.4], **SGD)
    fit(model, batches_for(model, 1), SaveEpochs(tmp_path), max_epochs=2)
    checkpoint = torch.load(tmp_path / "0.ckpt")
    del checkpoint["optimizer_states"], checkpoint["lr_schedulers"]
    torch.save(checkpoint, tmp_path / "weights.ckpt")
    trainer = fit(model, batches_for(model, 1), max_epochs=2, ckpt_path=tmp_path / "weights.ckpt")
    assert trainer.callback_metrics["lr"].item() == pytest.approx(0.001)
    assert [group["lr"] for group in trainer.optimizers[0].param_groups] == pytest.approx([0.001, 0.003, 0.001])


def test_layers_that_no_part_would_train_are_refused():
    model = build(Adversary)
    model.forgotten = nn.Linear(1, 1)
    with pytest.raises(FgdgError, match=r"none of its parts: forgotten\.weight"):
        model.check_needs()


@pytest.mark.parametrize("recompute", [False, True])
def test_a_graph_from_before_an_update_of_its_layers_is_refused(recompute):
    def stale(batch):
        first, second = (cross_entropy(model(batch.images), batch.fine) for _ in range(2))
        yield Update("backbone", {"first": first})
        yield Update("backbone", {"second": second})

    model = build(Adversary, activation_checkpointing=recompute)
    model.parts, model.updates = (
        lambda: {"backbone": Part(model.backbone), "rest": Part(model.head, model.critic)},
        stale,
    )
    with pytest.raises((RuntimeError, FgdgError), match=r"inplace operation|weights changed"):
        fit(model, batches_for(model, 1))
