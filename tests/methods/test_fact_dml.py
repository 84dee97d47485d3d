import math
from dataclasses import asdict

import pytest
import torch
from lightning.pytorch import Callback
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from fgdg.cli.training import read
from fgdg.data import Batch, Task
from fgdg.losses.metric import MetricSettings
from fgdg.methods import ERM, FACT, FACTDML, EISNet
from tests.methods import support
from tests.ops.fourier_oracle import numpy_mix

TASK = Task(["a", "b", "c"], sources=["x", "y"], image_size=16)


def batch_of(count):
    rows = torch.arange(count)
    return Batch(torch.rand(count, 3, 16, 16), rows % 3, torch.empty(count, 0), rows % 2, rows)


def flat(*modules):
    return parameters_to_vector([p.contiguous() for module in modules for p in module.parameters()]).detach()


@pytest.mark.parametrize("progress", [0, 0.04, 0.5])
def test_terms_are_those_of_fact_s_code(monkeypatch, progress):
    model, batch = FACT(task=TASK, backbone="convnet", amplitude_mix=0.6, teacher_temperature=2), batch_of(4)
    model.teacher.layers[1].reset_parameters()
    monkeypatch.setattr(FACT, "progress", progress)
    model.generator.manual_seed(3)
    step = model.step(batch)

    shares = 0.6 * torch.rand(4, generator=torch.Generator().manual_seed(3))
    pairs = [numpy_mix(*batch.images[row : row + 2].numpy(), shares[row].item()) for row in (0, 2)]
    views = batch.images, torch.stack([torch.from_numpy(image) for pair in pairs for image in pair]).float()
    s, t = ([(network(view) / 2).softmax(1) for view in views] for network in (model, model.teacher))
    beta = 2 * math.exp(-5 * (1 - min(progress / 0.1, 1)) ** 2)
    expected = {
        "cls": cross_entropy(model(views[0]), batch.fine) / 2,
        "cls_mixed": cross_entropy(model(views[1]), batch.fine) / 2,
        "teacher": beta * (t[1] * (t[1] / s[0]).log()).sum(1).mean(),
        "teacher_mixed": beta * (t[0] * (t[0] / s[1]).log()).sum(1).mean(),
    }
    torch.testing.assert_close(step.terms, expected, rtol=1e-3, atol=1e-6)
    assert step.ids.tolist() == [0, 1, 2, 3] * 2


@pytest.mark.parametrize("count", [1, 3])
def test_an_odd_batch_trains(count):
    terms = FACTDML(task=TASK, backbone="convnet").whole_step(batch_of(count)).terms
    assert torch.stack(list(terms.values())).isfinite().all()


class Trace(Callback):
    """The student at the start and after each optimiser step."""

    def __init__(self, *student):
        self.student, self.weights = student, {}

    def on_train_batch_start(self, trainer, *_):
        self.weights[trainer.global_step] = flat(*self.student)

    on_train_end = on_train_batch_start


@pytest.mark.parametrize(
    ("method", "settings", "momenta"),
    [(FACT, {"teacher_momentum": 0.7}, [1 / 2, 2 / 3, 0.7, 0.7]), (EISNet, {"key_momentum": 0.6}, [0.6] * 4)],
)
def test_the_teacher_follows_its_recurrence_once_an_optimiser_step(method, settings, momenta):
    model = method(task=support.TASK, backbone="test_resnet", pretrained=False, lr=0.01, **settings)
    trace = Trace(model.backbone, model.head if method is FACT else model.projection)
    with torch.no_grad():  # As --init_from does, after the teacher was built.
        next(model.backbone.parameters()).mul_(2)
    support.fit(model, support.batches_for(model, 7, ranks=3), trace, accumulate_grad_batches=2)
    expected, *later = trace.weights.values()
    for momentum, student in zip(momenta, later, strict=True):
        expected = momentum * expected + (1 - momentum) * student
    torch.testing.assert_close(flat(model.teacher), expected)
    assert not any(value.any() for name, value in model.teacher.named_buffers() if "running_mean" in name)


@pytest.mark.parametrize(("own", "trainer_s", "expected"), [(0.01, None, 0.01), (0.01, 0.02, 0.02), (None, None, None)])
def test_the_gradient_is_clipped_by_the_trainer_or_else_by_the_settings(own, trainer_s, expected):
    settings = MetricSettings(clip=own)
    model = ERM(task=support.TASK, backbone="convnet", optimizer="sgd", lr=1, momentum=0, plugin=settings)
    before = flat(model)
    support.fit(model, support.batches_for(model, 1), gradient_clip_val=trainer_s)
    moved = (flat(model) - before).norm().item()
    assert moved > 1 if expected is None else moved == pytest.approx(expected, rel=1e-3)
    assert model.hparams["plugin"] == asdict(settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overlay", "changed"),
    [
        ("features", {"inputs": "features", "head_weight": 0, "isda_strength": 0}),
        ("logits", {"inputs": "logits", "isda_strength": 0}),
        ("isda_only", {"weight": 0}),
        ("full", {}),
        ("literal", {"weight": 1, "head_weight": 0, "feature_length": None, "ramp": 0, "clip": None}),
    ],
)
def test_overlays_reach_the_loss(on_moths, overlay, changed):
    flags = ["--config", f"dml/{overlay}.yaml", "--model.dml.margin", "2", "--model.backbone", "convnet"]
    settings = read("fit", [*on_moths, *flags])
    model = settings.class_of("model")(**settings.arguments_of("model") | {"task": TASK})
    assert (type(model), model.hparams["lr"]) == (FACTDML, 7e-4)
    assert model.metric.settings == MetricSettings(margin=2, **changed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overlay", "method"),
    [
        ("dml/fact_only", "FACT"),
        ("methods/jigen", "JiGen"),
        ("methods/eisnet", "EISNet"),
        ("methods/dg_via_er", "DGviaER"),
    ],
)
def test_a_host_keeps_the_recipe_s_optimiser(moths, quick, overlay, method):
    data = ["--data", "Folder", "--data.root", str(moths), "--data.targets", "[woodcut]"]
    flags = ["--config", "pacs", "--config", "resnet50", *data, "--config", overlay, *quick]
    settings = read("fit", flags)
    arguments = settings.arguments_of("model")
    assert (settings.class_of("model").__name__, arguments["optimizer"], arguments["lr"]) == (method, "sgd", 1e-3)
    assert "dml" not in arguments


@pytest.mark.slow
def test_a_checkpoint_with_the_plug_in_is_scored_and_resumed(fgdg_run, on_moths, refused):
    flags = ["--model", "ERM", "--model.backbone", "convnet", "--model.plugin.loss", "triplet"]
    run = fgdg_run("fit", *on_moths, *flags)
    assert fgdg_run("test", "--ckpt_path", run.best).results["targets"] == run.results["targets"]
    message = refused("fit", "--ckpt_path", run.folder / "last.ckpt", "--model.plugin.weight", 1)
    assert "--model.plugin.weight is 1.0, and was 0.1" in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model.dml.weight", "-1"], "--model.dml.weight cannot be -1"),
        (["--model.dml.clip", "0"], "--model.dml.clip cannot be 0"),
        (["--model.dml.ramp", "5"], "a share of the run"),
        (["--model.dml.alpha", "1"], "unknown option --model.dml.alpha"),
        (["--model.teacher_ramp", "5"], "--model.teacher_ramp cannot be 5"),
        (["--model.plugin.weight", "1"], "give them under --model.dml"),
        (["--model", "ERM", "--model.plugin.margin", "-1"], "--model.plugin.margin cannot be -1"),
        (["--model", "DGviaER", "--data.sources", "[photo]"], "DGviaER compares source domains and needs 2"),
    ],
)
def test_bad_settings_are_refused_at_start_up(refused, on_moths, flags, message):
    assert message in refused("fit", *on_moths, "--model", "FACTDML", *flags)
