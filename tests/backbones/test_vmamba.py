import json
import re

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import conv2d, layer_norm, silu

from fgdg.backbones import create_backbone, load_vmamba
from fgdg.backbones.vmamba.layers import Block, Mixer
from fgdg.backbones.vmamba.model import VMamba
from fgdg.backbones.vmamba.variants import VARIANTS, Architecture
from fgdg.errors import FgdgError
from fgdg.ops.scan import ScanInputs, use_backend
from tests.ops.scan_oracle import naive_scan

PUBLISHED = {
    "vanilla_tiny": 22_893_448,
    "vanilla_small": 44_417_416,
    "vanilla_base": 76_254_056,
    "tiny_0220": 32_484_904,
    "tiny_s2l5": 30_705_832,
    "tiny_s1l8": 30_249_064,
    "small_s2l15": 50_147_752,
    "small_s1l20": 49_012_840,
    "base_s2l15": 88_557_800,
    "base_s1l20": 86_614_504,
}
MINI = VARIANTS["vmamba_mini"].architecture


def relative_error(found, expected):
    """NaN counts as infinite, because `max` would pass over it."""
    return float(((found.detach().cpu() - expected).abs().max() / expected.abs().max()).nan_to_num(torch.inf))


def oracle_errors(oracle, mini, case, backend, device="cpu"):
    model = load_vmamba(oracle / f"{mini}.weights.safetensors").to(device)
    expected = load_file(oracle / f"{mini}.{case}.safetensors")
    images = expected.pop("input").to(device).requires_grad_()
    with use_backend(backend):
        found = {f"stage{index}": stage for index, stage in enumerate(model.stage_maps(images))}
        found["logits"] = model(images)
    (found["grad_input"],) = torch.autograd.grad(found["logits"].square().sum(), images)
    return {name: relative_error(found[name], value) for name, value in expected.items()}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize("case", ["io", "io_odd"])
@pytest.mark.parametrize("mini", ["mini_v2", "mini_vanilla"])
def test_matches_the_official_code(oracle, mini, case, backend):
    assert max(oracle_errors(oracle, mini, case, backend).values()) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), PUBLISHED.items())
def test_parameter_counts(name, count):
    with torch.device("meta"):
        model = VMamba(VARIANTS[f"vmamba_{name}"].architecture, classes=1000)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_file_with_the_official_keys_loads_as_its_variant(oracle, name, tmp_path):
    shapes = json.loads((oracle / "keys" / f"{name}.json").read_text())
    torch.save({"model": {key: torch.zeros(()).expand(shape) for key, shape in shapes.items()}}, tmp_path / "w.pth")
    with torch.device("meta"):
        model = load_vmamba(tmp_path / "w.pth")
    official = json.loads((oracle / "variants.json").read_text())[name]
    assert (model.architecture, official["drop_path"], official["url"]) == VARIANTS[f"vmamba_{name}"]
    assert sum(parameter.numel() for parameter in model.parameters()) == official["params"]


@pytest.mark.parametrize("gated", [False, True])
def test_the_mixer_follows_its_formulas(gated):
    height, width, inner, rank, states = 3, 4, 40, 2, 2
    mixer = Mixer(20, Architecture((1,), 20, ssm_ratio=2, states=states, gated=gated))
    w = {name: parameter.detach().normal_(std=0.3) for name, parameter in mixer.named_parameters()}
    x = torch.randn(2, height, width, 20)

    t = (x @ w["in_proj.weight"].T).permute(0, 3, 1, 2)
    u = silu(conv2d(t[:, :inner], w["conv2d.weight"], padding=1, groups=inner)).flatten(2).mT
    q = torch.einsum("ble,kqe->blkq", u, w["x_proj_weight"])
    dt, B, C = q[..., :rank], q[..., rank : rank + states], q[..., rank + states :]
    A, D = -w["A_logs"].exp().view(4, inner, states), w["Ds"].view(4, inner)
    rows = list(range(height * width))
    columns = [(s % height) * width + s // height for s in rows]
    orders = torch.tensor([rows, columns, rows[::-1], columns[::-1]])
    y = naive_scan(ScanInputs(u, dt, w["dt_projs_weight"], w["dt_projs_bias"], A, B, C, D), orders)
    y = layer_norm(y, [inner], w["out_norm.weight"], w["out_norm.bias"])
    if gated:
        y = y * silu(t[:, inner:].flatten(2).mT)

    assert relative_error(mixer(x).flatten(1, 2), y @ w["out_proj.weight"].T) < 1e-5


def test_initial_step_sizes_and_rates():
    mixer = Mixer(64, Architecture((1,), 64, ssm_ratio=2, states=4))
    exponents = torch.nn.functional.softplus(mixer.dt_projs_bias).log10()
    assert exponents.quantile(torch.tensor([0, 0.5, 1])).tolist() == pytest.approx([-3, -2, -1], abs=0.15)
    torch.testing.assert_close(mixer.A_logs.exp(), torch.arange(1.0, 5).expand(512, 4))


def test_drop_path_drops_whole_samples_and_rescales_the_rest():
    block = Block(8, Architecture((1,), 8, ssm_ratio=1, vanilla=True), drop_path=0.25)
    torch.nn.init.normal_(block.op.out_proj.weight)
    x = torch.randn(1, 2, 2, 8).expand(400, -1, -1, -1)
    branch, found = block.eval()(x) - x, block.train()(x) - x
    kept = found.flatten(1).any(1)
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.07)
    torch.testing.assert_close(found[kept], branch[kept] / 0.75)


def test_every_parameter_trains_under_autocast():
    backbone = create_backbone("vmamba_mini")
    with torch.autocast("cpu", torch.bfloat16):
        backbone(torch.rand(2, 3, 40, 36)).square().mean().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() and p.grad.any() for p in backbone.parameters())


@pytest.mark.parametrize(
    "architecture",
    [Architecture((1, 2), 8, 2, gated=True), Architecture((2, 1, 1), 8, 2, states=3, gated=True, vanilla=True), MINI],
)
def test_the_architecture_is_read_off_the_shapes(architecture, tmp_path):
    model, images = VMamba(architecture, classes=3).eval(), torch.randn(1, 3, 20, 28)
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    assert torch.equal(load_vmamba(tmp_path / "w.safetensors")(images), model(images))


def test_the_spelling_of_the_single_file_model_loads(tmp_path):
    model, state = VMamba(MINI, classes=3), {}
    for key, value in model.state_dict().items():
        if re.search("(x_proj|dt_projs)_weight", key):
            value = value.flatten(0, 1)[..., None]
        elif key.endswith("in_proj.weight"):
            value = value[..., None, None]
        elif key.endswith("dt_projs_bias"):
            value = value.flatten()
        state[re.sub("_(weight|bias)$", r".\1", key)] = value
    torch.save(state, tmp_path / "w.pth")
    torch.testing.assert_close(load_vmamba(tmp_path / "w.pth").state_dict(), model.state_dict())


def test_a_backbone_takes_all_but_the_head_from_a_file(tmp_path):
    model, images = VMamba(MINI, classes=3), torch.rand(1, 3, 32, 32)
    torch.save({"model": model.state_dict()}, tmp_path / "w.pth")
    backbone = create_backbone("vmamba_mini", str(tmp_path / "w.pth"))
    expected = model((images - backbone.mean) / backbone.std)
    torch.testing.assert_close(model.classifier["head"](backbone(images)), expected)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state.pop("classifier.norm.bias"), "missing: classifier.norm.bias"),
        (lambda state: state.update(extra=torch.ones(1)), "unexpected: extra"),
        (lambda state: state.update({"layers.1.blocks.0.mlp.fc1.weight": torch.ones(64, 256)}), "wrong shape: layers"),
        (lambda state: state.pop("layers.2.blocks.1.op.Ds"), r"depths \(1, 1, 1, 1\) and width 32, not vmamba_mini"),
        (lambda state: state.clear() or state.update(fc=torch.ones(1)), "does not hold a VMamba"),
    ],
)
def test_weights_that_do_not_fit_are_refused(edit, message, tmp_path):
    state = VMamba(MINI).state_dict()
    edit(state)
    torch.save(state, tmp_path / "w.pth")
    with pytest.raises(FgdgError, match=message):
        create_backbone("vmamba_mini", str(tmp_path / "w.pth"))


def test_a_file_of_another_variant_is_named(tmp_path):
    torch.save(VMamba(MINI).state_dict(), tmp_path / "w.pth")
    with torch.device("meta"), pytest.raises(FgdgError, match="set backbone='vmamba_mini'"):
        create_backbone("vmamba_tiny_s1l8", str(tmp_path / "w.pth"))
    with pytest.raises(FgdgError, match="no classifier head"):
        load_vmamba(tmp_path / "w.pth")


def test_the_mini_has_no_released_weights():
    with pytest.raises(FgdgError, match="no released weights"):
        create_backbone("vmamba_mini", pretrained=True)


def test_a_wide_block_trains_through_convolutions_with_the_gradients_of_its_linear_layers():
    block, maps = Block(96, Architecture((1,), 96, ssm_ratio=1, gated=True), 0.0), torch.randn(2, 8, 7, 96)
    found, convolutions = {}, {}
    for training in (True, False):
        with torch.profiler.profile() as profile:
            output = block.train(training)(maps)
        convolutions[training] = sum(event.name == "aten::conv2d" for event in profile.events())
        found[training] = [output, *torch.autograd.grad(output.square().mean(), block.parameters())]
    assert convolutions == {True: 5, False: 1}
    torch.testing.assert_close(found[True], found[False], atol=1e-5, rtol=1e-4)
