import sys

import pytest
import torch

import fgdg
from fgdg.errors import FgdgError
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import ERM, FACTDML, FSDG, HSSH, LinearProbe
from fgdg.methods.base.loading import start_from
from tests.methods.support import SaveEpochs, batch_of, batches_for, build, fit


def trained_names(model):
    return [name for name, weight in model.backbone.named_parameters() if weight.requires_grad]


@pytest.mark.slow
@pytest.mark.parametrize("method", [HSSH, FACTDML, FSDG])
def test_lora_trains_adapters_alone_resumes_exactly_and_predicts_as_it_was_trained(method, tmp_path):
    def run(seed, *callbacks, **options):
        model = build(method, seed, backbone="test_vit", tune="lora", lora_rank=2, lr=1e-3)
        first = {name: weight.clone() for name, weight in model.backbone.named_parameters()}
        fit(model, batches_for(model, 1, ranks=2), *callbacks, max_epochs=2, **options)
        return model, [name for name, weight in model.backbone.named_parameters() if not weight.equal(first[name])]

    model, moved = run(0, SaveEpochs(tmp_path))
    assert moved == trained_names(model)
    assert len(moved) == 2 * 4 * len(model.backbone.transformer_blocks()) and all(".lora_" in name for name in moved)
    resumed, _ = run(1, ckpt_path=tmp_path / "0.ckpt")
    torch.testing.assert_close(resumed.state_dict(), model.state_dict(), rtol=0, atol=0)

    images = batch_of().images
    expected = model.probabilities(images)
    torch.testing.assert_close(fgdg.load_model(tmp_path / "1.ckpt").probabilities(images), expected, atol=1e-5, rtol=0)
    for tune in ("all", "lora"):
        later = build(method, 2, backbone="test_vit", tune=tune)
        start_from(later, Checkpoint.read(tmp_path / "1.ckpt"))
        torch.testing.assert_close(later.probabilities(images), expected, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_a_lora_run_is_adapted_and_scored_and_opens_without_peft(fgdg_run, moths, quick, tmp_path, monkeypatch):
    flags = *quick, "--model.backbone", "test_vit", "--model.tune", "lora", "--data.targets", "[woodcut]"
    run = fgdg_run("fit", moths, *flags)
    assert run.results["method"] == "HSSH"
    adapted = fgdg.adapt(run.best, moths / "woodcut", output=tmp_path / "site.ckpt").file
    assert Checkpoint.read(adapted).weights.keys() == Checkpoint.read(run.best).weights.keys()
    assert fgdg_run("test", "--ckpt_path", adapted).results["protocol"] == "adapted"
    monkeypatch.setitem(sys.modules, "peft", None)
    assert type(fgdg.load_model(adapted)).__name__ == "Model"


@pytest.mark.parametrize(
    ("backbone", "count", "parts"),
    [
        ("test_vit", 2, ("model.blocks.4.", "model.blocks.5.", "model.norm.")),
        ("test_resnet", 1, ("model.layer4.",)),
        ("vmamba_mini", 1, ("net.layers.3.blocks.", "net.classifier.norm.")),
    ],
)
def test_the_last_blocks_and_what_follows_them_learn(backbone, count, parts):
    model = build(ERM, backbone=backbone, tune=count)
    assert trained_names(model) == [name for name, _ in model.backbone.named_parameters() if name.startswith(parts)]
    assert all(any(name.startswith(part) for name in trained_names(model)) for part in parts)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        (ERM, {"tune": 0}, "a number of last blocks from 1"),
        (ERM, {"tune": 7, "backbone": "test_vit"}, "backbone's 6 blocks"),
        (ERM, {"tune": 1}, "not one row of blocks"),
        (ERM, {"tune": "lora"}, "has none"),
        (ERM, {"tune": "lora", "freeze_backbone": True}, "freeze_backbone"),
        (LinearProbe, {"tune": 2}, "never changes its backbone"),
    ],
)
def test_what_cannot_be_tuned_is_refused(method, arguments, message):
    with pytest.raises(FgdgError, match=message):
        build(method, **arguments)


@pytest.mark.slow
def test_every_adapter_of_a_vmamba_learns_in_a_batch_that_takes_the_fast_product():
    model = build(ERM, backbone="vmamba_mini", tune="lora").train()
    model(torch.rand(32, 3, 64, 64)).sum().backward()
    assert [name for name, weight in model.named_parameters() if weight.requires_grad and weight.grad is None] == []
