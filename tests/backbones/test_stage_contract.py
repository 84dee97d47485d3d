"""What HSSH, MixStyle and Grad-CAM rely on, for a small member of each backbone family."""

import copy

import pytest
import timm
import torch
from safetensors.torch import save_file

from fgdg import FgdgError
from fgdg.backbones import create_backbone
from fgdg.data import Task
from fgdg.methods import HSSH

FAMILIES = ["vmamba_mini", "test_resnet", "test_convnext", "swin_tiny_patch4_window7_224", "test_vit"]


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_restyling_any_one_stage_changes_the_logits(name):
    method = HSSH(task=Task(["a", "b"], image_size=64), backbone=name, pretrained=False).eval()
    images = torch.rand(4, 3, 64, 64) * torch.rand(4, 3, 1, 1)
    with torch.no_grad():
        logits = method(images)
        for stage in (1, 2, 3, 4):
            method.stages = [stage]
            clean, restyled, _ = method.two_streams(images)
            assert clean.maps[0].shape[:2] == (4, method.backbone.widths[stage - 1])
            torch.testing.assert_close(method.head(clean.pooled), logits)
            assert (method.head(restyled.pooled) - logits).abs().max() > 1e-4 * logits.abs().max(), stage


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES[1:])
def test_the_stages_compute_what_timm_does_from_the_same_file(name, tmp_path):
    sized = {"img_size": 64} if name.startswith(("swin", "test_vit")) else {}
    theirs = timm.create_model(name, **sized).eval()
    save_file(theirs.state_dict(), tmp_path / "weights.safetensors")
    ours = create_backbone(name, str(tmp_path / "weights.safetensors"), 64).eval()
    images = torch.rand(2, 3, 64, 64)
    mean, std = (torch.tensor(theirs.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        expected = theirs.forward_head(theirs.forward_features((images - mean) / std), pre_logits=True)
        pooled = ours(images)
    assert pooled.shape == (2, ours.num_features)
    torch.testing.assert_close(pooled[:, : expected.shape[1]], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_vit"])
@pytest.mark.parametrize("fault", ["missing", "extra", "shape"])
def test_a_timm_file_must_match_outside_the_head(name, fault, tmp_path):
    weights = timm.create_model(name, num_classes=7).state_dict()
    torch.save(weights, tmp_path / "weights.pth")
    create_backbone(name, str(tmp_path / "weights.pth"), 64)
    key = [key for key in weights if key.endswith("bias")][2]
    value = weights.pop(key)
    weights |= {"missing": {}, "extra": {key: value, "more.bias": value}, "shape": {key: value[1:]}}[fault]
    torch.save(weights, tmp_path / "weights.pth")
    with pytest.raises(FgdgError, match=f"does not hold weights for {name}"):
        create_backbone(name, str(tmp_path / "weights.pth"), 64)


def test_a_failed_timm_download_gives_the_address(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("timm.models._builder.load_pretrained", offline)
    with pytest.raises(FgdgError, match=r"get the file from https://huggingface.co/timm/resnet18.a1_in1k"):
        create_backbone("resnet18.a1_in1k", True)


@pytest.mark.parametrize("name", ["vmamba_mini", "test_resnet", "test_vit"])
def test_activation_checkpointing_changes_neither_gradients_nor_statistics(name):
    plain = create_backbone(name, False, 32)
    saving = copy.deepcopy(plain)
    saving.recompute = True
    images = torch.rand(4, 3, 32, 32)
    for backbone in (plain, saving):
        backbone(images).sin().sum().backward()
    torch.testing.assert_close([p.grad for p in saving.parameters()], [p.grad for p in plain.parameters()])
    floats = [{key: value for key, value in b.named_buffers() if value.is_floating_point()} for b in (plain, saving)]
    torch.testing.assert_close(*floats)
