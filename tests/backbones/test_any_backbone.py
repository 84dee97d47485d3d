"""Backbones that are reached through hooks: timm's other families, and a user's own module."""

import copy
import logging

import pytest
import timm
import torch
from torch import nn

from fgdg import FgdgError, extensions
from fgdg.analysis import grad_cam
from fgdg.backbones import Offers, create_backbone
from fgdg.backbones.create import is_class_path
from fgdg.data import Batch, Task
from fgdg.methods import ERM, FACTDML, FSDG, HSSH, MIRO, MixStyle

TASK = Task(["a", "b"], {"family": ["x", "y"]}, "family", image_size=32)
HOOKED = {
    "channels first": lambda: timm.create_model("test_efficientnet"),
    "channels last": lambda: timm.create_model("test_mambaout"),
    "class token": lambda: timm.create_model(
        "beit_base_patch16_224", img_size=32, patch_size=8, embed_dim=24, depth=5, num_heads=2, global_pool="token"
    ),
    "own": lambda: Net(),
}


class Net(nn.Module):
    def __init__(self, activation=nn.ReLU):
        super().__init__()
        self.parts = nn.Sequential(
            *(
                nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), activation(inplace=True))
                for inputs, outputs in [(3, 5), (5, 6), (6, 7)]
            )
        )

    def forward(self, x):
        return self.parts(x)


class NeedsWidth(nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)


def flat():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 9))


def batch():
    rows = torch.arange(4)
    return Batch(torch.rand(4, 3, 32, 32) * torch.rand(4, 3, 1, 1), rows % 2, rows[:, None] % 2, rows * 0, rows)


@pytest.mark.parametrize("kind", HOOKED)
def test_every_stage_is_read_once_and_reaches_the_pooled_feature(kind):
    backbone, images, seen = create_backbone(HOOKED[kind](), image_size=32).eval(), batch().images, []
    with torch.no_grad():
        plain = backbone(images)
        same = backbone(images, lambda index, maps: seen.append((index, maps.shape[1])) or maps)
        torch.testing.assert_close(same, plain)
        assert seen == list(enumerate(backbone.widths))
        assert len(seen) == (3 if kind == "own" else 4)
        for stage in range(len(seen)):
            spoilt = backbone(images, lambda index, maps, stage=stage: maps * torch.nan if index == stage else maps)
            assert spoilt.isnan().any()
        assert torch.equal(backbone(images), plain)


@pytest.mark.parametrize("name", ["test_efficientnet", "test_mambaout", "hiera_tiny_224"])
def test_maps_and_features_are_timms_own(name, tmp_path):
    if "hiera" in name:
        theirs = timm.create_model(name, img_size=64, embed_dim=8, stages=(1, 1, 1, 1), num_classes=0).eval()
        ours = create_backbone(theirs, image_size=64).eval()
    else:
        theirs = timm.create_model(name).eval()
        torch.save(theirs.state_dict(), tmp_path / "weights.pth")
        ours = create_backbone(name, str(tmp_path / "weights.pth"), 64).eval()
    images = torch.rand(1, 3, 64, 64)
    normalised = (images - ours.mean) / ours.std
    with torch.no_grad():
        expected = theirs.forward_intermediates(normalised, indices=4, intermediates_only=True)
        torch.testing.assert_close([stage.map for stage in ours.trace(images)[:-1]], expected)
        torch.testing.assert_close(ours(images), theirs.forward_head(theirs.forward_features(normalised), True))


@pytest.mark.slow
@pytest.mark.parametrize("kind", HOOKED)
@pytest.mark.parametrize("method", [HSSH, MixStyle, MIRO, FSDG])
def test_methods_that_read_maps_train_every_weight(kind, method):
    model, given = method(task=TASK, backbone=create_backbone(HOOKED[kind](), image_size=32)), batch()
    sum(model.whole_step(given).terms.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in model.backbone.parameters())
    assert grad_cam(model, given.images, stage=2).shape == (4, 32, 32)


@pytest.mark.slow
@pytest.mark.parametrize("kind", HOOKED)
def test_checkpointing_an_edited_pass_changes_neither_gradients_nor_statistics(kind):
    plain, images = create_backbone(HOOKED[kind](), image_size=32).double(), batch().images.double()
    saving = copy.deepcopy(plain)
    saving.recompute = True
    for backbone in (plain, saving):
        _, clean, edited = backbone.fork(images, lambda index, maps: maps.tanh() + index, first=1)
        (clean * edited).sum().backward()
    torch.testing.assert_close([p.grad for p in saving.parameters()], [p.grad for p in plain.parameters()])
    torch.testing.assert_close(
        *({key: value for key, value in b.named_buffers() if value.is_floating_point()} for b in (plain, saving))
    )


def test_a_backbone_without_stages_trains_and_refuses_what_needs_them():
    backbone = create_backbone(flat(), image_size=32)
    assert (backbone.offers, backbone.num_features) == (Offers(stages=False, positions=False), 9)
    for method in (ERM, FACTDML):
        backbone.zero_grad()
        sum(method(task=TASK, backbone=backbone).whole_step(batch()).terms.values()).backward()
        assert backbone.model[1].weight.grad.abs().sum() > 0
    for method in (HSSH, MixStyle, FSDG):
        with pytest.raises(FgdgError, match=r"feature maps|each position"):
            method(task=TASK, backbone=backbone)


def test_a_module_may_name_its_stages_and_its_normalisation():
    net, images = Net().eval(), torch.rand(2, 3, 32, 32)
    net.stage_names, net.input_mean, net.input_std = ["parts.2", "parts.0"], (0, 0, 0), (1, 1, 1)
    backbone = create_backbone(net, image_size=32).eval()
    assert backbone.widths == (5, 7)
    torch.testing.assert_close(backbone(images), net(images).mean((2, 3)))
    net.stage_names = ["part.1"]
    with pytest.raises(FgdgError, match=r"stage_names has part\.1"):
        create_backbone(net)


def test_a_name_and_blueprint_build_the_module_again_or_say_why_not():
    for module in (Net(), timm.create_model("test_efficientnet")):
        first = create_backbone(module, image_size=32)
        create_backbone(first.name, False, 32, first.blueprint).load_state_dict(first.state_dict())
    for module, reason in [(Net(nn.SiLU), "other layers"), (flat(), "no network with weights")]:
        first = create_backbone(module, image_size=32)
        with pytest.raises(FgdgError, match=reason):
            create_backbone(first.name, False, 32, first.blueprint)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{__name__}.NeedsWidth", "missing a required argument: 'width'"),
        (f"{__name__}.flat", "not a subclass of nn.Module"),
        ("never_imported.Net", "not among the classes that have been imported"),
        (nn.Linear(5, 5), "cannot take RGB images of 224 pixels"),
    ],
)
def test_what_cannot_be_a_backbone_is_refused(name, message, tmp_path, monkeypatch):
    (tmp_path / "never_imported.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(FgdgError, match=message):
        create_backbone(name)


def test_an_entry_point_is_a_name_and_cannot_replace_one(monkeypatch):
    monkeypatch.setattr(extensions, "installed", lambda group: {"mine": Net, "test_resnet": Net})
    assert create_backbone("mine").widths == (5, 6, 7)
    assert len(create_backbone("test_resnet").widths) == 4
    assert [is_class_path(name) for name in ("a.b.Net", "resnet18.a1_in1k", "RN50.openai", "Net")] == [1, 0, 0, 0]


@pytest.mark.parametrize("make", [lambda: "test_vit", HOOKED["class token"]])
def test_the_last_block_of_a_transformer_pools_to_its_feature(make):
    backbone, outputs = create_backbone(make(), image_size=32).eval(), []
    assert backbone.offers.tokens
    backbone.transformer_blocks()[-1].register_forward_hook(lambda block, inputs, output: outputs.append(output))
    pooled = backbone(batch().images)
    torch.testing.assert_close(backbone.pool_tokens(outputs[0]), pooled)


def test_a_pooling_head_is_kept_unless_the_saved_weights_have_none():
    backbone, images = create_backbone("test_vit3", image_size=32).eval(), batch().images
    normalised = (images - backbone.mean) / backbone.std
    torch.testing.assert_close(backbone(images), backbone.model(normalised))
    backbone.load_state_dict({key: value for key, value in backbone.state_dict().items() if "attn_pool" not in key})
    patches = backbone.model.forward_features(normalised)[:, backbone.model.num_prefix_tokens :]
    torch.testing.assert_close(backbone(images), backbone.model.fc_norm(patches.mean(1)))


def test_weights_that_a_model_caches_in_evaluation_follow_training():
    levit = timm.create_model("levit_128s", img_size=64, embed_dim=(16, 32, 48), num_heads=(1, 1, 1), depth=(1, 1, 1))
    backbone, images = create_backbone(levit, image_size=64).eval(), torch.rand(2, 3, 64, 64)
    with torch.no_grad():
        backbone(images)
        for weight in backbone.parameters():
            weight.add_(torch.randn_like(weight) / 5)
        found = backbone.eval()(images)
        torch.testing.assert_close(found, backbone.train().eval()(images))


def test_openais_weights_under_the_gelu_name_get_a_warning(caplog, tmp_path, monkeypatch):
    monkeypatch.setattr("fgdg.backbones.timm_models._released", lambda name, options: timm.create_model("test_vit"))
    with caplog.at_level(logging.WARNING):
        create_backbone("vit_base_patch16_clip_224.laion2b", True)
        assert not caplog.text
        create_backbone("vit_base_patch16_clip_224.openai", True)
    assert "use vit_base_patch16_clip_quickgelu_224.openai" in caplog.text
