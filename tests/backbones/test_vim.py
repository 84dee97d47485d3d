import argparse
import math
from contextlib import nullcontext

import pytest
import torch
from torch.nn.functional import silu, softplus

import fgdg
from fgdg.backbones import create_backbone
from fgdg.backbones.vim import loading
from fgdg.backbones.vim.layers import Layer
from fgdg.backbones.vim.loading import VIM_VARIANTS
from fgdg.backbones.vim.model import Vim, resampled
from fgdg.cli import main
from fgdg.data import Task
from fgdg.errors import FgdgError
from fgdg.methods import HSSH
from fgdg.ops.scan import use_backend


def official_shapes(width, positions=197, depth=24):
    inner, rank = 2 * width, math.ceil(width / 16)
    shapes = {
        "cls_token": (1, 1, width),
        "pos_embed": (1, positions, width),
        "patch_embed.proj.weight": (width, 3, 16, 16),
        "patch_embed.proj.bias": (width,),
        "norm_f.weight": (width,),
        "head.weight": (1000, width),
        "head.bias": (1000,),
    }
    layer = {"norm.weight": (width,), "mixer.in_proj.weight": (2 * inner, width)}
    layer["mixer.out_proj.weight"] = (width, inner)
    for b in ("", "_b"):
        layer |= {
            f"mixer.conv1d{b}.weight": (inner, 1, 4),
            f"mixer.conv1d{b}.bias": (inner,),
            f"mixer.x_proj{b}.weight": (rank + 32, inner),
            f"mixer.dt_proj{b}.weight": (inner, rank),
            f"mixer.dt_proj{b}.bias": (inner,),
            f"mixer.A{b}_log": (inner, 16),
            f"mixer.D{b}": (inner,),
        }
    return shapes | {f"layers.{index}.{key}": shape for index in range(depth) for key, shape in layer.items()}


def slow_vim(w, images, stride, depth):
    """The class token and the patch mean, a token at a time."""

    def norm(x, scale):
        return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * scale

    def branch(tokens, mixer, b):
        taps, h, ys = w[f"{mixer}conv1d{b}.weight"][:, 0], 0, []
        for s in range(len(tokens)):
            seen = sum(taps[:, 3 - lag] * tokens[s - lag] for lag in range(4) if lag <= s)
            u = silu(seen + w[f"{mixer}conv1d{b}.bias"])
            q = u @ w[f"{mixer}x_proj{b}.weight"].T
            delta = softplus(q[:, :-32] @ w[f"{mixer}dt_proj{b}.weight"].T + w[f"{mixer}dt_proj{b}.bias"])
            decay = torch.exp(-delta[..., None] * w[f"{mixer}A{b}_log"].exp())
            h = decay * h + (delta * u)[..., None] * q[:, None, -32:-16]
            ys.append((h * q[:, None, -16:]).sum(-1) + w[f"{mixer}D{b}"] * u)
        return ys

    rows, columns = (range(0, side - 15, stride) for side in images.shape[2:])
    patches = [images[..., r : r + 16, c : c + 16].flatten(1) for r in rows for c in columns]
    tokens = [patch @ w["patch_embed.proj.weight"].flatten(1).T + w["patch_embed.proj.bias"] for patch in patches]
    middle = len(tokens) // 2
    tokens.insert(middle, w["cls_token"][0].expand(len(images), -1))
    x = torch.stack(tokens) + w["pos_embed"][0, :, None]
    for index in range(depth):
        mixer = f"layers.{index}.mixer."
        t, z = (norm(x, w[f"layers.{index}.norm.weight"]) @ w[f"{mixer}in_proj.weight"].T).chunk(2, -1)
        both = torch.stack(branch(list(t), mixer, "")) + torch.stack(branch(list(t)[::-1], mixer, "_b")[::-1])
        x = x + (both * silu(z) / 2) @ w[f"{mixer}out_proj.weight"].T
    x = norm(x, w["norm_f.weight"])
    return torch.cat([x[middle], (x.sum(0) - x[middle]) / len(patches)], 1)


@pytest.fixture(scope="module")
def tiny():
    """Random weights in the shapes of the official vim_tiny file."""
    generator = torch.Generator().manual_seed(0)
    return {key: torch.randn(shape, generator=generator) * 0.02 for key, shape in official_shapes(192).items()}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "millions"), [("vim_tiny", 7.15), ("vim_small", 25.80)])
def test_published_parameter_counts_and_official_keys(name, millions):
    width = VIM_VARIANTS[name].width
    for variant, positions in ((f"{name}_stride8", 730), (name, 197)):
        with torch.device("meta"):
            shapes = {key: value.shape for key, value in create_backbone(variant).named_parameters()}
        shapes |= {"head.weight": (1000, width), "head.bias": (1000,)}
        assert shapes == official_shapes(width, positions)
    assert round(sum(map(math.prod, shapes.values())) / 1e6, 2) == millions


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize(("size", "stride"), [(32, 16), (35, 8)])
def test_matches_a_slow_version(backend, size, stride):
    model, images = Vim(20, stride, image_size=size, depth=4), torch.rand(2, 3, size, size)
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 0.2
    weights = {key: value.detach().double().requires_grad_() for key, value in model.named_parameters()}
    expected = slow_vim(weights, ((images - model.mean) / model.std).double(), stride, depth=4)
    with use_backend(backend):
        found = model(images)
    torch.testing.assert_close(found.double(), expected, atol=1e-4, rtol=1e-4)
    for pooled in (found, expected):
        pooled.sin().sum().backward()
    for key, parameter in model.named_parameters():
        assert (parameter.grad - weights[key].grad).abs().max() < 1e-3 * weights[key].grad.abs().max(), key


def test_a_resampled_position_table_keeps_its_class_row_and_its_axes():
    rows = torch.arange(4.0).repeat_interleave(4)
    table = torch.cat([rows[:8], torch.tensor([99.0]), rows[8:]]).view(1, 17, 1)
    new = resampled(table, (4, 4), (4, 3)).flatten()
    assert new.tolist() == pytest.approx([0, 0, 0, 1, 1, 1, 99, 2, 2, 2, 3, 3, 3], abs=1e-5)


def test_any_image_shape_under_autocast_trains_every_parameter():
    model, images = Vim(8, image_size=32, depth=4), torch.rand(2, 3, 48, 20)
    with torch.autocast("cpu", torch.bfloat16):
        assert model.embed(images).map.shape == (2, 8, 3, 1)
        model(images).sin().sum().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


def test_drop_path_drops_whole_samples_and_rescales_the_rest():
    layer, x = Layer(8, depth=1, drop_path=0.25), torch.randn(1, 3, 8).expand(400, -1, -1)
    branch, found = layer.eval()(x) - x, layer.train()(x) - x
    kept = found.flatten(1).any(1)
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.07)
    torch.testing.assert_close(found[kept], branch[kept] / 0.75)


@pytest.mark.slow
def test_an_official_checkpoint_loads_its_trained_weights_at_any_size(tiny, tmp_path, monkeypatch):
    average = {key: torch.zeros(()).expand(value.shape) for key, value in tiny.items()}
    torch.save({"model": tiny, "model_ema": average, "args": argparse.Namespace(lr=0.1)}, tmp_path / "w.pth")
    files = {VIM_VARIANTS["vim_tiny"].url: tmp_path / "w.pth"}
    monkeypatch.setattr(loading, "downloaded", lambda url: nullcontext(files[url]))
    expected = {key: value for key, value in tiny.items() if not key.startswith("head.")}
    torch.testing.assert_close(dict(create_backbone("vim_tiny", True).named_parameters()), expected)
    smaller = create_backbone("vim_tiny", str(tmp_path / "w.pth"), 64)
    assert smaller.pos_embed.shape == (1, 17, 192)
    assert torch.equal(smaller.pos_embed[0, 8], tiny["pos_embed"][0, 98])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layers.3.mixer.D_b": None}, "missing: layers.3.mixer.D_b"),
        ({"rope.freqs": (2,)}, "unexpected: rope.freqs"),
        ({"pos_embed": (1, 196, 192)}, "wrong shape: pos_embed"),
        ({"pos_embed": (1, 730, 192)}, "set backbone='vim_tiny_stride8'"),
        ({"pos_embed": (1, 197, 384)}, "set backbone='vim_small',"),
        ({"pos_embed": (1, 197, 384), "norm_f.weight": None}, "does not fit the model"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, message, tmp_path):
    shapes = official_shapes(192) | change
    torch.save({key: torch.zeros(()).expand(shape) for key, shape in shapes.items() if shape}, tmp_path / "w.pth")
    with torch.device("meta"), pytest.raises(FgdgError, match=message):
        create_backbone("vim_tiny", str(tmp_path / "w.pth"))


def test_images_smaller_than_a_patch_are_refused():
    with pytest.raises(FgdgError, match=r"image_size.* cannot be 12"):
        create_backbone("vim_tiny", image_size=12)


@pytest.mark.slow
def test_restyling_any_one_stage_changes_the_logits():
    method = HSSH(task=Task(["a", "b"], image_size=32), backbone="vim_tiny", pretrained=False).eval()
    images = torch.rand(4, 3, 32, 32) * torch.rand(4, 3, 1, 1)
    with torch.no_grad():
        logits = method(images)
        for stage in (1, 2, 3, 4):
            method.stages = [stage]
            clean, restyled, _ = method.two_streams(images)
            torch.testing.assert_close(method.head(clean.pooled), logits)
            assert (method.head(restyled.pooled) - logits).abs().max() > 1e-4 * logits.abs().max(), stage


@pytest.mark.slow
def test_trains_under_hssh_and_exports(fgdg_run, on_moths, monkeypatch, tmp_path):
    # Two layers show all that 24 would, and export in a fraction of the time.
    monkeypatch.setattr(loading, "Vim", lambda *args: Vim(*args, depth=2))
    run = fgdg_run("fit", *on_moths, "--model", "HSSH", "--model.backbone", "vim_tiny")
    assert (run.results["backbone"], run.results["targets"]["woodcut"]["n"]) == ("vim_tiny", 24)
    moments = torch.load(run.folder / "last.ckpt", weights_only=True)["optimizer_states"][0]["state"].values()
    assert len(moments) == len(list(fgdg.load_model(run.best).parameters()))
    assert all(moment["exp_avg"].any() for moment in moments)
    # The command compares the file's logits with the model's before it keeps the file.
    main(["export", str(run.best), "--output", str(tmp_path / "vim.onnx")])
    assert (tmp_path / "vim.onnx").exists()
