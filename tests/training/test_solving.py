"""The quick recipe, from `fgdg fit PATH` to the commands that use its run."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

import fgdg
from fgdg.backbones import Backbone
from fgdg.formats.checkpoint import Checkpoint
from fgdg.formats.feature_cache import FeatureCache
from fgdg.images.views import Views
from fgdg.model import passes
from fgdg.model.model import Model
from fgdg.training import solving, time_limit

TINY = {"backbone": "test_vit", "figures": False}
FLAGS = "--model.backbone", "test_vit", "--model.pretrained", "false", "--data.image_size", "32"


@pytest.fixture
def embedded(monkeypatch, tmp_path):
    """An empty cache, and the sizes of the batches that went through a backbone since."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    sizes, outputs_of = [], Model.outputs_of
    monkeypatch.setattr(Model, "outputs_of", lambda self, x: sizes.append(len(x)) or outputs_of(self, x))
    at_looks = Backbone.at_looks
    monkeypatch.setattr(Backbone, "at_looks", lambda self, x, looks: sizes.append(len(x)) or at_looks(self, x, looks))
    return sizes


@pytest.fixture
def fit(tmp_path):
    def run(source, model=None, data=None, **arguments):
        sections = {"model": {"pretrained": False, **(model or {})}, "data": {"image_size": 32, **(data or {})}}
        return fgdg.fit(source, output=tmp_path / "runs", **TINY | sections | arguments)

    return run


@pytest.fixture(scope="module")
def probed(fgdg_run, moths):
    return fgdg_run("fit", moths, "--data.targets", "[woodcut]", *FLAGS)


def listed(folder):
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".png", ".jpg"))
    return pd.DataFrame({"path": map(str, files), "label": [file.parent.name for file in files]})


@pytest.mark.slow
def test_a_folder_gives_an_ordinary_run(probed, moths, fgdg_run):
    results, model = probed.results, fgdg.load_model(probed.best)
    assert (results["method"], results["selection"]) == ("LinearProbe", "source_val")
    assert (results["val"]["n"], results["val"]["held_out_by"]) == (72, "domain")
    assert model.temperature == results["val"]["temperature"]
    assert Checkpoint.read(probed.best).record["reference"]["logits"].shape == (72, 12)
    assert {path.name for path in probed.folder.iterdir()} >= {"config.yaml", "best.ckpt", "split.json", "figures"}
    assert list(probed.folder.glob("events.*")) and list(probed.folder.glob("figures/confusion_matrix.*"))

    rows = listed(moths / "woodcut")
    images = torch.stack([Views(32).evaluation(Path(path)) for path in rows["path"]]) / 255
    guesses = [model.task.classes[number] for number in model(images).argmax(1)]
    assert results["targets"]["woodcut"]["top1"] == pytest.approx((rows["label"] == guesses).mean())
    assert fgdg_run("test", "--ckpt_path", probed.best).results["targets"] == results["targets"]
    assert fgdg_run("validate", "--ckpt_path", probed.best).results["val"] == results["val"]
    again = fgdg_run("fit", "--config", probed.folder / "config.yaml", "--figures.enabled", "false")
    assert (again.results["val"], again.results["targets"]) == (results["val"], results["targets"])


@pytest.mark.slow
def test_fine_tuning_without_validation_starts_with_the_probes_logits(probed, moths, fit):
    trainer, still = {"max_epochs": 1, "limit_train_batches": 1, "enable_progress_bar": False}, {"lr": 1e-20}
    settings = {"targets": ["woodcut"], "trainer": trainer, "data": {"selection": "last"}}
    tuned = fit(moths, still, method="HSSH", init_from=probed.best, **settings)
    images = torch.rand(4, 3, 32, 32)
    torch.testing.assert_close(tuned.model(images), fgdg.load_model(probed.best)(images), atol=1e-4, rtol=0)
    assert not Checkpoint.read(tuned.checkpoint).method["arguments"]["freeze_backbone"]


@pytest.mark.slow
def test_each_image_is_embedded_once_and_no_target_reaches_the_head(moths, fit, embedded, tmp_path):
    first = fit(moths, targets=["woodcut"])
    assert sum(embedded) == 96
    embedded.clear()
    copy = Path(shutil.copytree(moths, tmp_path / "copy"))
    for path in listed(copy / "woodcut")["path"][:3]:
        Image.effect_noise((40, 40), 80).save(path)
    second = fit(copy, targets=["woodcut"])
    labels = second.model.predict(copy)
    assert sum(embedded) == 3
    assert torch.equal(first.model.head.weight, second.model.head.weight)
    FeatureCache().clear()
    pd.testing.assert_frame_equal(second.model.predict(copy), labels, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "other", [{"seed": 1}, {"data": {"image_size": 48}}, {"data": {"test_crop": 0.8}}, {"model": {"views": 1}}]
)
def test_other_weights_or_views_are_embedded_anew(moths, fit, embedded, other):
    rows = listed(moths / "woodcut")
    before = fit(rows)
    embedded.clear()
    after = fit(rows, **other)
    assert sum(embedded) == 24
    assert not torch.equal(before.model.head.weight, after.model.head.weight)


@pytest.mark.slow
def test_a_stopped_pass_keeps_its_batches(moths, fit, embedded, monkeypatch):
    def stopping(*arguments):
        yield next(read_batches(*arguments))
        raise KeyboardInterrupt

    rows, read_batches = listed(moths / "woodcut"), passes.read_batches
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="same command again"):
        patch.setattr(passes, "read_batches", stopping)
        fit(rows, data={"batch_size": 10})
    fit(rows)
    assert sum(embedded) == 24


@pytest.mark.slow
def test_an_image_that_vanishes_after_the_check_is_skipped_only_on_request(moths, fit, embedded, tmp_path, monkeypatch):
    def solve_without(model, data):
        for domain in (data.roles[0][0], "woodcut"):
            Path(listed(copy / domain)["path"][0]).unlink()
        return solve(model, data)

    copy, solve = Path(shutil.copytree(moths, tmp_path / "copy")), solving.solve
    monkeypatch.setattr(solving, "solve", solve_without)
    results = fit(copy, {"views": 1}, {"unreadable": "skip"}, targets=["woodcut"]).results
    assert (results["val"]["n"], results["targets"]["woodcut"]["n"]) == (71, 23)
    assert sum(results["skipped"]["unreadable"].values()) == 2
    with pytest.raises(fgdg.FgdgError, match="unreadable"):
        fit(copy, targets=["woodcut"])


@pytest.mark.slow
def test_a_users_own_layers_are_never_cached(moths, fit, embedded):
    class Own(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = torch.nn.Conv2d(3, 4, 3)

        def forward(self, images):
            return self.convolution(images).mean((2, 3))

    fit(listed(moths / "woodcut"), backbone=Own())
    assert (sum(embedded), FeatureCache().count()) == (24, 0)


@pytest.mark.slow
def test_one_image_a_class_is_enough_and_is_said_to_give_no_score(moths, fgdg_run, tmp_path, capsys):
    rows = listed(moths / "woodcut").drop_duplicates("label")
    rows.to_csv(tmp_path / "few.csv", index=False)
    run = fgdg_run("fit", tmp_path / "few.csv", *FLAGS, "--trainer.max_epochs", 3)
    said = capsys.readouterr().err
    assert "none can be held out" in said and "ignores --trainer.max_epochs" in said
    assert "the last one" not in said
    assert run.results["val"]["n"] == 0
    assert (fgdg.load_model(run.best).predict(rows["path"].tolist())["label"] == rows["label"].to_numpy()).mean() > 0.5


@pytest.mark.slow
def test_a_validation_split_of_the_datas_own_is_kept_out(moths, fit):
    rows = listed(moths).assign(split=lambda rows: ["train", "train", "val"] * (len(rows) // 3))
    own = fit(rows, {"strength": 1})
    assert (own.results["val"]["n"], own.results["val"]["held_out_by"]) == (32, "split")
    rest = fit(rows[rows["split"] == "train"], {"strength": 1})
    torch.testing.assert_close(own.model.head.weight, rest.model.head.weight, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_class_names_make_or_start_the_head(moths, fit, monkeypatch):
    asked, vectors = [], 100 * torch.nn.functional.normalize(torch.randn(12, 128))

    def with_text(*_):
        backbone = create_backbone("test_vit", False, 32)
        backbone.offers = type(backbone.offers)(text=True)
        return backbone

    create_backbone = fgdg.backbones.create_backbone
    monkeypatch.setattr("fgdg.methods.base.method.create_backbone", with_text)
    monkeypatch.setattr("fgdg.model.zero_shot.create_backbone", with_text)
    monkeypatch.setattr(Backbone, "class_vectors", lambda _, names, __: asked.extend(names) or vectors[: len(names)])
    images, rows = torch.rand(3, 3, 32, 32), listed(moths / "woodcut")
    for model in (
        fgdg.zero_shot(["001.Blue_tit", "wren"], backbone="test_vit", image_size=32),
        fit(rows, {"pretrained": True, "class_names": "only"}).model,
    ):
        cosines = torch.nn.functional.normalize(model.backbone(images)) @ vectors[: len(model.task.classes)].T
        torch.testing.assert_close(model(images), cosines, atol=1e-3, rtol=0)
    assert asked[:2] == ["Blue tit", "wren"]

    plain = fit(rows, {"pretrained": True, "class_names": "ignore", "strength": 1e-3}).model.head.weight.detach()
    vectors[:] = plain  # Names that know what a weak penalty would find.
    started, ignored = (
        fit(rows, {"pretrained": True, "class_names": use, "strength": 100}).model.head.weight.flatten()
        for use in ("start", "ignore")
    )
    assert (
        torch.cosine_similarity(started, plain.flatten(), 0)
        > 0.9
        > torch.cosine_similarity(ignored, plain.flatten(), 0)
    )


@pytest.mark.parametrize(
    ("text", "seconds"), [("10m", 600), ("90 s", 90), (45, 45), ("2.5", 2.5), ("1h30m", 5400), ("10 Minutes", 600)]
)
def test_times_are_read_as_typed(text, seconds):
    assert time_limit.seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["soon", "0", "-5m", "10ms", "1:30", "", "1.2.3"])
def test_other_times_are_refused(text):
    with pytest.raises(fgdg.FgdgError, match="time_limit"):
        time_limit.seconds_in(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "flags", "expected"),
    [
        ("1h", [], (time_limit.STRONG, 224, 1)),
        ("32s", [], (time_limit.SMALL, 224, 0)),
        ("1s", [], (time_limit.SMALL, 84, 0)),
        ("1h", ["--data.image_size", "98", "--model.backbone", "resnet18"], ("resnet18", 98, 1)),
    ],
)
def test_a_time_limit_takes_the_strongest_choice_that_fits(moths, monkeypatch, limit, flags, expected):
    from fgdg.cli.training import read
    from fgdg.training.job import build_data

    monkeypatch.setattr(time_limit, "_measure", lambda *_: (0.0, 0.1))
    monkeypatch.setattr(time_limit, "_at_hand", lambda _: True)
    settings = read("fit", [str(moths), *flags])
    data = time_limit.fit_into(time_limit.seconds_in(limit), settings, build_data(settings), torch.device("cpu"))
    chosen = settings.arguments_of("model")
    assert (chosen["backbone"], data.task.image_size, chosen["views"]) == expected


def test_a_limit_that_starting_uses_up_does_not_shrink_a_few_images(moths, monkeypatch):
    from fgdg.cli.training import read
    from fgdg.training.job import build_data

    monkeypatch.setattr(time_limit, "_measure", lambda *_: (0.0, 0.008))
    settings = read("fit", [str(moths)])
    assert time_limit.fit_into(10, settings, build_data(settings), torch.device("cpu")).task.image_size == 224


@pytest.mark.slow
def test_the_config_of_a_limited_run_holds_the_choice(moths, fgdg_run, capsys):
    run = fgdg_run("fit", moths / "woodcut", *FLAGS, "--time_limit", "1h", "--figures.enabled", "false")
    config = yaml.safe_load((run.folder / "config.yaml").read_text())
    assert (config["time_limit"], config["model"]["init_args"]["views"]) == (None, 1)
    assert config["model"]["init_args"]["look"] == "auto"
    assert "chose test_vit at 32 pixels with 1 augmented view," in capsys.readouterr().err


@pytest.mark.slow
def test_two_backbones_side_by_side_give_an_ordinary_run(fit, moths):
    run = fit(moths / "photo", backbone="test_vit+convnet")
    backbone, images = fgdg.load_model(run.checkpoint).backbone, torch.rand(2, 3, 32, 32)
    parts = [part(images) for part in backbone.parts]
    expected = torch.cat([part / part.norm(dim=1, keepdim=True) for part in parts], 1)
    torch.testing.assert_close(backbone(images), expected * (expected.shape[1] / 2) ** 0.5)
    assert run.results["backbone"] == "test_vit+convnet"
    assert fgdg.evaluate(run.checkpoint, moths / "photo")["top1"] > 1 / 12
    with pytest.raises(fgdg.FgdgError, match="one weight file cannot serve"):
        fit(moths / "photo", {"pretrained": str(run.checkpoint)}, backbone="test_vit+convnet")


@pytest.mark.slow
def test_refusals(probed, moths, refused):
    assert "--trainer.max_time" in refused("fit", moths, "--model", "ERM", "--time_limit", "1m")
    assert "--init_from" in refused("fit", "--ckpt_path", probed.best)
    assert "text tower" in refused("fit", moths, *FLAGS, "--model.class_names", "only")
    assert "more than once" in refused("zero_shot", "wren", "wren")
