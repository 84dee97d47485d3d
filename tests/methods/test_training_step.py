"""What the base class does around any method's step."""

import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader, TensorDataset

import fgdg
from fgdg.data import Task
from fgdg.errors import FgdgError
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import CORAL, ERM, FSDG, HSSH, MIRO, Phase
from fgdg.methods.base.ranges import require_within
from tests.methods.support import TASK, SaveEpochs, States, batch_of, batches_for, build, fit, trainer_with
from tests.outside.adversary import Adversary


def loader(*columns):
    return DataLoader(TensorDataset(*columns), batch_size=5)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "columns"), [(ERM, 2), (HSSH, 2), (ERM, 3), (CORAL, 3), (Adversary, 3)])
def test_a_plain_trainer_fits_a_user_s_loader(method, columns, tmp_path):
    batch = batch_of()
    own = loader(*(batch.images, batch.fine, batch.domain)[:columns])
    task = Task(TASK.classes, sources=[] if method in (ERM, HSSH) else TASK.sources, image_size=32)
    model = method(task=task, backbone="convnet")
    trainer = Trainer(
        accelerator="cpu", max_epochs=1, default_root_dir=tmp_path, logger=False, enable_progress_bar=False
    )
    trainer.fit(model, own, own)
    loaded = fgdg.load_model(trainer.checkpoint_callback.best_model_path)
    logits = torch.cat(trainer.predict(model, own))
    torch.testing.assert_close(loaded(batch.images), logits)
    val = Checkpoint.read(loaded.checkpoint_file).val
    assert val["n"] == 9
    assert val["top1"] == pytest.approx((logits.argmax(1) == batch.fine).float().mean().item())


def test_a_plain_trainer_stops_early_on_a_score_and_then_tests(tmp_path):
    batch = batch_of()
    own = loader(batch.images, batch.fine)
    model = build(ERM, average_from="swad")
    stop = EarlyStopping("val/top1", mode="max", min_delta=1, patience=1)
    keep = ModelCheckpoint(tmp_path, monitor="loss/total_epoch")
    trainer = trainer_with(stop, keep, max_epochs=9, num_sanity_val_steps=1, accumulate_grad_batches=2)
    trainer.fit(model, own, own)
    assert trainer.global_step == 2
    (tested,) = trainer.test(model, own, ckpt_path="best", verbose=False)
    best = Checkpoint.read(keep.best_model_path)
    assert tested["test/top1"] == pytest.approx(best.val["top1"])
    assert model.temperature == best.val["temperature"]


def test_a_user_s_bytes_and_names_train_as_a_batch_does():
    batch = batch_of()
    pixels = (batch.images * 255).byte()
    names = [TASK.classes[fine] for fine in batch.fine], [TASK.sources[domain] for domain in batch.domain]
    given, plain = build(CORAL), build(CORAL)
    trainer_with().fit(given, DataLoader(list(zip(pixels, *names, strict=True)), batch_size=9))
    fit(plain, [batch._replace(images=pixels / 255)])
    torch.testing.assert_close(given.state_dict(), plain.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, d: (x, y + 1, d), "the label 5, and the task's classes are numbered 0 to 4"),
        (lambda x, y, d: (x, y, d + 1), "the domain 3"),
        (lambda x, y, d: (x, y), "CORAL compares domains"),
        (lambda x, y, d: (x.permute(0, 2, 3, 1), y, d), "must be a tensor"),
        (lambda x, y, d: (x, torch.eye(5)[y], d), "one whole number or a name"),
        (lambda x, y, d: (x,), "another form"),
    ],
)
def test_a_loader_that_does_not_fit_is_refused(change, message):
    batch = batch_of()
    with pytest.raises(FgdgError, match=message):
        trainer_with().fit(build(CORAL), loader(*change(batch.images, batch.fine, batch.domain)))


@pytest.mark.parametrize("length", [{"max_epochs": 2}, {"max_epochs": -1, "max_steps": 3}])
def test_terms_are_logged_as_lightning_logs_a_value(tmp_path, length):
    class Beside(Callback):
        def on_train_batch_end(self, trainer, pl_module, outputs, batch, index):
            loss = outputs["loss"] * trainer.accumulate_grad_batches
            self.log("own", loss, on_step=True, on_epoch=True, batch_size=len(batch.ids))

        def on_train_epoch_end(self, trainer, pl_module):
            torch.testing.assert_close(*(trainer.callback_metrics[f"{name}_epoch"] for name in ("loss/total", "own")))

    model, logger = build(ERM), CSVLogger(tmp_path)
    batches = [batch_of((0,) * size) for size in (3, 1, 2)]
    found = fit(model, batches, Beside(), logger=logger, log_every_n_steps=2, accumulate_grad_batches=2, **length)
    ends = "", "_step", "_epoch"
    torch.testing.assert_close(
        *([found.callback_metrics[name + end] for end in ends] for name in ("loss/total", "own"))
    )
    written = pd.read_csv(f"{logger.log_dir}/metrics.csv", index_col=["epoch", "step"])
    for end in ends[1:]:
        ours, theirs = (written[name + end].dropna().to_dict() for name in ("loss/total", "own"))
        assert ours == pytest.approx(theirs) and ours


@pytest.mark.parametrize("method", [ERM, Adversary])
@pytest.mark.parametrize("saved_every", [0, 1])
def test_the_first_broken_term_is_named_and_never_saved(method, saved_every, tmp_path):
    model = build(method)
    batches = batches_for(model, 4)
    batches[1].images[0] = torch.nan
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=saved_every or None, save_top_k=-1)
    with pytest.raises(FgdgError, match=r"cls.* became NaN or infinite in epoch 1, step 2"):
        fit(model, batches, saver)
    assert [file.name for file in tmp_path.iterdir()] == ["step=1.ckpt"] * saved_every


class Optimiser(Callback):
    """The first rate, and the count of Adam's earlier steps, at each step of the head."""

    def __init__(self):
        self.rates, self.counts = [], []

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        if pl_module.head.bias.grad is not None:
            self.rates.append(optimizer.param_groups[0]["lr"])
            self.counts.append(int(optimizer.state.get(pl_module.head.bias, {}).get("step", 0)))


@pytest.mark.slow
@pytest.mark.parametrize("method", [ERM, Adversary])
def test_a_phase_starts_once_with_its_own_rate_and_a_fresh_optimiser(method, tmp_path):
    def run(**options):
        model, seen, started = build(method, lr=0.01), Optimiser(), []
        model.phases = lambda: {"early": Phase(0), "late": Phase(0.5, fresh_optimiser=True, lr_scale=0.1)}
        model.on_phase_start = lambda name: started.append((name, model.current_phase, model.global_step))
        fit(
            model, batches_for(model, 4), seen, SaveEpochs(tmp_path), max_epochs=2, accumulate_grad_batches=2, **options
        )
        return model.state_dict(), seen, started

    state, seen, started = run()
    assert started == [("early", "early", 0), ("late", "late", 2)]
    assert seen.counts == [0, 1, 0, 1] and seen.rates == pytest.approx([0.01, 0.01, 0.001, 0.001])
    resumed, _, started = run(ckpt_path=tmp_path / "0.ckpt")
    assert started == [("late", "late", 2)]
    torch.testing.assert_close(resumed, state, rtol=0, atol=0)


def test_a_fresh_optimiser_takes_up_the_schedule(tmp_path):
    model, whole, later = build(ERM, schedule="cosine"), Optimiser(), Optimiser()
    fit(model, batches_for(model, 2), whole, SaveEpochs(tmp_path), max_epochs=2)
    torch.save(torch.load(tmp_path / "0.ckpt") | {"optimizer_states": []}, tmp_path / "weights.ckpt")
    fit(model, batches_for(model, 2), later, max_epochs=2, ckpt_path=tmp_path / "weights.ckpt")
    assert (later.rates, later.counts) == (whole.rates[2:], [0, 1])


@pytest.mark.parametrize(("nesterov", "factor"), [(True, 1.9), (False, 1)])
def test_sgd_s_first_step_with_and_without_nesterov_momentum(nesterov, factor):
    model, seen = build(ERM, optimizer="sgd", lr=0.1, nesterov=nesterov), States()
    (batch,) = batches_for(model, 1)
    (gradient,) = torch.autograd.grad(model.step(batch).terms["cls"], model.head.bias)
    fit(model, [batch], seen)
    torch.testing.assert_close(seen.states[0]["head.bias"] - model.head.bias, 0.1 * factor * gradient)


def test_dropout_acts_on_the_head_s_inputs_in_training_only():
    head, features = build(ERM, dropout=0.25).head, torch.ones(40, 256, requires_grad=True)
    for training, share in ((True, 0.25), (False, 0)):
        (gradient,) = torch.autograd.grad(head.train(training)(features).sum(), features)
        assert (gradient == 0).float().mean().item() == pytest.approx(share, abs=0.02)


def test_tf32_holds_in_both_passes_and_no_longer():
    model, seen = build(ERM, tf32=True, fused_optimizer=False), []
    model.head.register_forward_hook(lambda *_: seen.append(torch.get_float32_matmul_precision()))
    model.head.bias.register_hook(lambda _: seen.append(torch.get_float32_matmul_precision()))
    trainer = fit(model, batches_for(model, 1))
    assert [*seen, torch.get_float32_matmul_precision()] == ["high", "high", "highest"]
    assert not trainer.optimizers[0].param_groups[0]["fused"]


def test_compile_takes_the_backbone_s_stages_and_keeps_the_names(monkeypatch):
    model, compiled = build(ERM, compile=True), []
    monkeypatch.setattr(torch, "compile", lambda function, **_: compiled.append(function.__name__) or function)
    fit(model, batches_for(model, 1))
    assert "stage" in compiled and model.state_dict().keys() == build(ERM).state_dict().keys()


def test_weights_from_a_checkpoint_count_as_pretrained(tmp_path):
    model = MIRO.for_weights(task=TASK, backbone="convnet", pretrained="weights that are gone.pth")
    fit(model, batches_for(model, 1), SaveEpochs(tmp_path))
    assert model.description()["arguments"]["pretrained"] == "weights that are gone.pth"
    MIRO.load_from_checkpoint(tmp_path / "0.ckpt").check_needs()
    with pytest.raises(FgdgError, match="MIRO needs pretrained weights"):
        MIRO(task=TASK, backbone="convnet").check_needs()


def test_a_checkpoint_says_whether_backbone_and_head_are_enough():
    hooked, widened = build(ERM), build(ERM)
    hooked.backbone.register_forward_hook(lambda *_: None)
    widened.head = torch.nn.Linear(256, 5)
    models = build(Adversary), build(FSDG), hooked, widened
    assert [model.is_plain for model in models] == [True, False, False, False]


@pytest.mark.parametrize(
    ("interval", "inside", "outside", "allowed"),
    [
        ("[0, inf)", [0, 5], [-1, float("inf"), float("nan")], "at least 0"),
        ("(0, inf)", [1e-9, None], [0], "above 0"),
        ("[0, 1]", [0, 1], [1.1], "from 0 to 1"),
        ("[0, 1)", [[0, 0.5]], [1, [0, 1]], "from 0 to below 1"),
        ("(0, 1)", [0.5], [0, 1], "between 0 and 1"),
        ("(0, 1]", [1], [0], "above 0 and at most 1"),
    ],
)
def test_ranges(interval, inside, outside, allowed):
    for value in inside:
        require_within("model.x", value, interval)
    for value in outside:
        with pytest.raises(FgdgError, match=f"it must be {allowed}$"):
            require_within("model.x", value, interval)
