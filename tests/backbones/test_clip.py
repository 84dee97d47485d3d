"""open_clip's models and `hf-hub:` names, against open_clip and timm themselves."""

import json
from unittest.mock import Mock

import open_clip
import pandas as pd
import pytest
import timm
import torch
from huggingface_hub.errors import GatedRepoError
from safetensors.torch import save_file
from torch.nn.functional import normalize

from fgdg import FgdgError, load_model
from fgdg.backbones import create_backbone
from fgdg.cli import main

TINY = {
    "embed_dim": 12,
    "vision_cfg": {"image_size": 32, "layers": 5, "width": 16, "head_width": 8, "patch_size": 8},
    "text_cfg": {"context_length": 16, "vocab_size": 49408, "width": 8, "heads": 2, "layers": 1},
}


@pytest.fixture
def theirs(tmp_path, monkeypatch):
    """`Tiny.openai`: as with OpenAI's weights, only the tag says that they were trained with QuickGELU."""
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", TINY)
    model = open_clip.create_model("Tiny", force_quick_gelu=True).eval()
    save_file(model.state_dict(), tmp_path / "clip.safetensors")
    tag = {"file": str(tmp_path / "clip.safetensors"), "quick_gelu": True, "mean": (0.1, 0.2, 0.3), "std": (1, 2, 3)}
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", {"openai": tag})
    return model


def hub_with(monkeypatch, folder, files):
    def fetch(repository, file, **_):
        (folder / file).write_text(json.dumps(files[file]))
        return folder / file

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Tiny.openai", "Tiny", "open_clip:Tiny/openai"])
def test_features_and_zero_shot_logits_are_open_clips(theirs, name):
    ours, images = create_backbone(name, True, 32).eval(), torch.rand(3, 3, 32, 32)
    assert (ours.offers.text, ours.offers.tokens, ours.widths) == (True, True, (16,) * 4)
    normalised = (images - torch.tensor([0.1, 0.2, 0.3])[:, None, None]) / torch.tensor([1, 2, 3])[:, None, None]
    names, templates = ["wren", "{odd} owl"], ["a {}.", "a photo of a {}."]
    with torch.no_grad():
        torch.testing.assert_close(ours(images), theirs.encode_image(normalised), atol=1e-6, rtol=0)
        columns = open_clip.build_zero_shot_classifier(theirs, open_clip.get_tokenizer("Tiny"), names, templates)
        expected = theirs.logit_scale.exp() * theirs.encode_image(normalised, normalize=True) @ columns
        torch.testing.assert_close(normalize(ours(images)) @ ours.class_vectors(names, templates).T, expected)
    assert not any("token_embedding" in key for key in ours.state_dict())


def test_a_tower_on_a_timm_model_gives_open_clips_features_and_has_a_centre(tmp_path, monkeypatch):
    vision = {"image_size": 64, "timm_model_name": "test_vit", "timm_pool": "map", "timm_proj": "none"}
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Timm", TINY | {"embed_dim": 64, "vision_cfg": vision})
    theirs = open_clip.create_model("Timm").eval()
    save_file(theirs.state_dict(), tmp_path / "clip.safetensors")
    ours, images = create_backbone("Timm", str(tmp_path / "clip.safetensors"), 64).eval(), torch.rand(3, 3, 64, 64)
    whole, centre = ours.at_looks(images, (1, 0.5)).unbind(1)
    torch.testing.assert_close(whole, theirs.encode_image((images - ours.mean) / ours.std))
    assert not torch.allclose(centre, whole)


@pytest.mark.slow
def test_class_names_alone_give_a_checkpoint_that_predicts_as_clip_does(theirs, moths, tmp_path):
    ckpt, table, names = str(tmp_path / "names.ckpt"), str(tmp_path / "labels.csv"), ["wren", "blue tit"]
    main(["zero_shot", *names, "--backbone", "Tiny.openai", "--image_size", "32", "--output", ckpt])
    main(["predict", ckpt, str(moths / "photo"), "--output", table])
    clip, images = create_backbone("Tiny.openai", True, 32).eval(), torch.rand(3, 3, 32, 32)
    expected = normalize(clip(images)) @ clip.class_vectors(names).T
    torch.testing.assert_close(load_model(ckpt)(images), expected, atol=1e-4, rtol=0)
    assert pd.read_csv(table)["label"].isin(names).sum() == 24


def test_a_tokenizer_that_cannot_be_fetched_is_one_error(theirs, monkeypatch, tmp_path):
    monkeypatch.setattr(open_clip, "get_tokenizer", lambda _: (tmp_path / "absent").read_text())
    with pytest.raises(FgdgError, match=r"(?s)tokenizer of Tiny.*class_names"):
        create_backbone("Tiny", True, 32).class_vectors(["wren"])


def test_a_checkpoint_gets_the_same_tower_without_the_weights_at_any_size(theirs):
    trained, images = create_backbone("Tiny", True, 48).eval(), torch.rand(2, 3, 48, 48)
    again = create_backbone("Tiny", False, 48).eval()
    again.load_state_dict(trained.state_dict())
    assert torch.equal(again(images), trained(images))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "own", "tagged", "quick"),
    [("Tiny", False, True, False), ("Tiny.openai", False, True, True), ("Tiny.openai", True, False, True)],
)
def test_a_file_gets_the_activation_that_open_clip_gives_it(theirs, tmp_path, monkeypatch, name, own, tagged, quick):
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", TINY | {"quick_gelu": own})
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", {"openai": {"quick_gelu": tagged}})
    expected = open_clip.create_model("Tiny", force_quick_gelu=quick).eval()
    expected.load_state_dict(theirs.state_dict())
    ours = create_backbone(name, str(tmp_path / "clip.safetensors"), 32).eval()
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(ours(images), expected.encode_image((images - ours.mean) / ours.std), atol=1e-6, rtol=0)
    text = expected.encode_text(open_clip.get_tokenizer("Tiny")(["wren"]), normalize=True)
    torch.testing.assert_close(normalize(ours.class_vectors(["wren"], ["{}"])), text, atol=1e-6, rtol=0)


def test_saved_weights_keep_their_activation(theirs, tmp_path, caplog):
    images = torch.rand(2, 3, 32, 32)
    plain = create_backbone("Tiny", str(tmp_path / "clip.safetensors"), 32).eval()
    assert "as in Tiny.openai" in caplog.text
    quick = create_backbone("Tiny", True, 32).eval()
    expected = plain(images), quick(images)
    assert not torch.allclose(*expected, atol=1e-5)

    # Release 0.2 saved no activation, and ran every file with that of the first tag.
    released = {key: value for key, value in quick.state_dict().items() if key != "quick_gelu"}
    quick.load_state_dict(plain.state_dict())
    plain.load_state_dict(released)
    assert torch.equal(quick(images), expected[0])
    assert torch.equal(plain(images), expected[1])


@pytest.mark.parametrize(
    ("names", "prompt", "message"),
    [
        (["fox", "hare"], "a grainy photograph at night, " * 3 + "of a {}.", "too long for the 16 tokens"),
        (["fox", "very " * 20 + "red fox"], "{}", "too long"),
        (["Fox", "hare", "fox"], "a {}.", "'Fox' and 'fox' are the same text"),
    ],
)
def test_names_that_the_text_tower_cannot_read_apart_are_refused(theirs, names, prompt, message):
    with pytest.raises(FgdgError, match=message):
        create_backbone("Tiny", True, 32).class_vectors(names, ["a {}", prompt])


@pytest.mark.parametrize(
    ("repository", "name"),
    [
        ("facebook/dinov3-vits16-pretrain-lvd1689m", "vit_small_patch16_dinov3.lvd1689m"),
        ("facebook/dinov3-vits16plus-pretrain-lvd1689m", "vit_small_plus_patch16_dinov3.lvd1689m"),
        ("facebook/dinov3-vitl16-pretrain-sat493m", "vit_large_patch16_dinov3.sat493m"),
        ("facebook/dinov3-convnext-tiny-pretrain-lvd1689m", "convnext_tiny.dinov3_lvd1689m"),
        ("facebook/dinov2-giant", "vit_giant_patch14_dinov2.lvd142m"),
        ("facebook/dinov2-with-registers-small", "vit_small_patch14_reg4_dinov2.lvd142m"),
    ],
)
def test_a_repository_for_transformers_gets_timms_name(repository, name, tmp_path, monkeypatch):
    hub_with(monkeypatch, tmp_path, {"config.json": {"model_type": "dinov2"}})
    for given in (repository, f"hf-hub:{repository}"):
        with pytest.raises(FgdgError, match=name) as caught:
            create_backbone(given)
        assert "hf-hub" not in str(caught.value).partition("\n")[2]


@pytest.mark.parametrize("name", ["hf-hub:someone/model", "facebook/dinov2-small", "Tiny.openai"])
def test_a_gated_repository_asks_for_a_login(name, monkeypatch):
    def refuse(*_, **__):
        raise GatedRepoError("401", response=Mock(headers={}))

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    monkeypatch.setattr(open_clip.pretrained, "hf_hub_download", refuse)
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", TINY)
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", {"openai": {"hf_hub": "someone/model/"}})
    with pytest.raises(FgdgError, match=r"accept the terms at https://huggingface\.co/.*hf auth login"):
        create_backbone(name, True, 28)


def test_mistakes_name_their_remedy(theirs):
    with pytest.raises(FgdgError, match="the tags of Tiny are openai"):
        create_backbone("Tiny.laion")
    with pytest.raises(FgdgError, match="random weights"):
        create_backbone("Tiny", False, 32).class_vectors(["wren"])
    with pytest.raises(FgdgError, match="convnet has no text tower"):
        create_backbone("convnet").class_vectors(["wren"])
    with pytest.raises(FgdgError, match=r"did you mean ViT-B-16\.openai"):
        create_backbone("ViT-B16.openai")


@pytest.mark.parametrize("library", ["open_clip", "timm"])
def test_a_hub_model_is_built_again_without_the_network(theirs, library, tmp_path, monkeypatch):
    files = {"config.json": {"architecture": "test_efficientnet", "pretrained_cfg": {"mean": [0] * 3, "std": [1] * 3}}}
    images = torch.rand(2, 3, 32, 32)
    if library == "open_clip":
        pixels = files["config.json"]["pretrained_cfg"]
        files["open_clip_config.json"] = {"model_cfg": TINY | {"quick_gelu": True}, "preprocess_cfg": pixels}
        expected = theirs.encode_image(images)
    else:
        theirs = timm.create_model("test_efficientnet", num_classes=0).eval()
        expected = theirs(images)
    save_file(theirs.state_dict(), tmp_path / "weights.safetensors")
    hub_with(monkeypatch, tmp_path, files)
    first = create_backbone("hf-hub:someone/model", str(tmp_path / "weights.safetensors"), 32)
    files.clear()
    again = create_backbone(first.name, False, 32, json.loads(json.dumps(first.blueprint)))
    again.load_state_dict(first.state_dict())
    torch.testing.assert_close(again.eval()(images), expected, atol=1e-6, rtol=0)
    with pytest.raises(FgdgError, match="its config cannot be fetched"):
        create_backbone(first.name)
