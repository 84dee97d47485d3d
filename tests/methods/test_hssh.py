import copy

import numpy as np
import pytest
import torch
import yaml
from torch.nn.functional import cross_entropy

from fgdg.cli import main
from fgdg.data import Batch, Task
from fgdg.methods import HSSH
from fgdg.ops import style
from fgdg.training.recipes import CONFIGS

TASK = Task(list("abcd"), {"genus": list("wxyz"), "family": list("ppqq")}, "family", ["photo"], 32)


def build(backbone="vmamba_mini", task=TASK, **arguments):
    return HSSH(task=task, backbone=backbone, pretrained=False, **arguments)


def batch_of(size, task=TASK):
    fine = torch.arange(size) % 4
    images = torch.rand(size, 3, 32, 32) * torch.rand(size, 3, 1, 1)
    return Batch(images, fine, task.ancestors()[fine], torch.zeros_like(fine), torch.arange(size))


@pytest.mark.parametrize("stages", [(1, 2, 3, 4), (2,), (1, 3)])
def test_the_step_is_two_separate_passes_and_equation_10(stages):
    method, batch = build(stages=stages, hmc_weight=0.3, new_style="rotate"), batch_of(6)
    method.generator.manual_seed(1)
    terms = method.step(batch).terms

    draws, maps, expected = torch.Generator().manual_seed(1), {}, {}
    for name in ("cls", "cls_restyled"):
        features, maps[name] = method.backbone.embed(batch.images), []
        for stage in (1, 2, 3, 4):
            features = method.backbone.stage(stage - 1, features)
            if stage in stages and name == "cls_restyled":
                own = style.style_of(features.map)
                low, high = style.slope(own).aminmax()
                slopes = 2 * low - high + 3 * (high - low) * torch.rand(6, generator=draws)
                features = features._replace(map=style.restyle(features.map, own, style.rotate(own, slopes)))
            maps[name] += [features.map] * (stage in stages)
        expected[name] = cross_entropy(method.head(method.backbone.pool(features)), batch.fine)
    expected["hmc"] = 0.3 * method.consistency(*maps.values(), batch.fine // 2)
    torch.testing.assert_close(terms, expected, atol=1e-4, rtol=1e-4)


def test_each_point_is_turned_about_its_channel_s_mean_to_a_slope_of_the_widened_range():
    mu, draws = torch.randn(16, 50), torch.rand(16, 50)
    own = style.Style(mu, 9 + 0.3 * torch.rand(50) * mu + 0.05 * torch.randn(16, 50))
    new, figures = build("convnet").draw_styles(own, own, lambda *_: draws)

    points = own.mu.numpy() + 1j * own.sigma.numpy()
    angles = np.arctan([np.polyfit(channel.real, channel.imag, 1)[0] for channel in points.T])
    low, high = np.quantile(angles, [0.01, 0.99])
    drawn = 2 * low - high + 3 * (high - low) * draws.numpy()
    expected = points.mean(0) + (points - points.mean(0)) * np.exp(1j * (drawn - angles))
    np.testing.assert_allclose(new.mu.numpy() + 1j * new.sigma.numpy(), expected, atol=1e-4)
    assert figures["degrees_max"] == pytest.approx(np.degrees(2 * high - low), abs=0.01)


def test_the_default_moves_a_vmamba_s_styles_many_times_as_far_as_turning_whole_images_does():
    batch = batch_of(16)
    default, whole = (build(**own).step(batch).stats["stage3/reach"] for own in ({}, {"new_style": "rotate"}))
    assert default > max(0.3, 2 * whole)


@pytest.mark.parametrize(
    ("arguments", "form"), [({}, "channels"), ({"backbone": "test_resnet"}, "rotate"), ({"slopes": "batch"}, "rotate")]
)
def test_the_form_suits_the_backbone_and_is_recorded(arguments, form):
    method = build(**arguments)
    assert method.new_style == method.description()["arguments"]["new_style"] == form


def test_without_coarse_labels_the_fine_ones_form_the_pairs():
    task = Task(list("abcd"), image_size=32)
    assert build(task=task).groups(batch_of(6, task)).tolist() == [0, 1, 2, 3, 0, 1]


@pytest.mark.parametrize("moves", [False, True])
def test_the_restyled_stream_moves_batch_norm_only_on_request(moves):
    method, batch = build("test_resnet", restyled_batch_norm=moves), batch_of(6)
    clean = copy.deepcopy(method.backbone)
    clean(batch.images)
    method.step(batch)
    means = [[value for key, value in b.named_buffers() if "running" in key] for b in (clean, method.backbone)]
    assert all(map(torch.equal, *means)) != moves


def test_the_spread_form_moves_styles_by_its_reach():
    stats = build("convnet", new_style="spread", reach=0.4, stages=(1,)).step(batch_of(64)).stats
    assert stats["stage1/reach"] == pytest.approx(0.4, rel=0.25)
    still = build("convnet", new_style="spread", reach=0).step(batch_of(6)).terms
    torch.testing.assert_close(still["cls_restyled"], still["cls"])


@pytest.mark.parametrize("new_style", ["channels", "rotate", "spread"])
def test_a_batch_of_one_has_finite_gradients(new_style):
    method = build(new_style=new_style)
    sum(method.step(batch_of(1)).terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in method.parameters())


def test_evaluation_runs_the_clean_stream_alone(monkeypatch):
    method, images = build().eval(), batch_of(3).images
    monkeypatch.delattr(style, "restyle")
    torch.testing.assert_close(method(images)[:1], method(images[:1]))


OVERLAYS = {
    "backbone_only": {},
    "hallucination_only": {"hmc_weight": 0, "stages": [1, 2, 3, 4]},
    "full": {"hmc_weight": 0.5, "stages": [1, 2, 3, 4]},
    "stages_1": {"stages": [1]},
    "stages_12": {"stages": [1, 2]},
    "stages_123": {"stages": [1, 2, 3]},
    "literal": {"slopes": "batch", "literal_ball": True},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.stem for path in (CONFIGS / "hssh").iterdir()))
def test_an_overlay_changes_its_settings_and_keeps_the_papers(capsys, name):
    with pytest.raises(SystemExit):
        main(["fit", "--config", "cub.yaml", "--config", f"hssh/{name}.yaml", "--print_config"])
    model = yaml.safe_load(capsys.readouterr().out)["model"]
    assert model["class_path"].endswith("ERM" if name == "backbone_only" else "HSSH")
    expected = OVERLAYS[name] | {"optimizer": "adam", "lr": 1e-4, "betas": [0.9, 0.99]}
    assert {key: model["init_args"][key] for key in expected} == expected


def test_the_literal_form_has_finite_gradients():
    method = build("convnet", **yaml.safe_load((CONFIGS / "hssh/literal.yaml").read_text())["model"]["init_args"])
    sum(method.step(batch_of(6)).terms.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in method.parameters())
