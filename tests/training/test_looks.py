"""A head that reads only the centre: how it is chosen, and that every way of using the model agrees."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

import fgdg
from fgdg.analysis.heatmaps import grad_cam
from fgdg.backbones import Backbone, Features, create_backbone
from fgdg.cli import main
from fgdg.evaluation import looks
from fgdg.evaluation.looks import LOOKS, choose_look, choosing_rows
from fgdg.formats.checkpoint import Checkpoint
from fgdg.images.views import Views
from fgdg.methods import ERM
from fgdg.methods.base.loading import start_from
from fgdg.model.model import Model

SIZE = 128
FLAGS = "--model.backbone", "test_vit", "--model.pretrained", "false", "--data.image_size", SIZE
FLAGS += "--data.targets", "[there]", "--figures.enabled", "false"


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    """Tiles of random colours, of which only the central four tell the class."""
    root = tmp_path_factory.mktemp("spots")
    generator = np.random.default_rng(0)
    for domain, count in (("here", 20), ("there", 4)):
        for label, colour in (("red", (200, 60, 60)), ("green", (60, 200, 60)), ("blue", (60, 60, 200))):
            (root / domain / label).mkdir(parents=True)
            for number in range(count):
                tiles = generator.integers(0, 128, (8, 8, 3)) + generator.integers(0, 128, 3)
                tiles[3:5, 3:5] = colour + generator.integers(-40, 40, 3)
                image = Image.fromarray(tiles.astype(np.uint8)).resize((SIZE, SIZE), Image.Resampling.NEAREST)
                image.save(root / domain / label / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def centred(fgdg_run, spots):
    return fgdg_run("fit", spots, *FLAGS)


def pixels(files):
    return torch.stack([Views(SIZE).evaluation(file) for file in files]) / 255


@pytest.mark.parametrize(("side", "share", "kept"), [(16, 0.5, 8), (16, 0.125, 2), (8, 0.125, 2), (7, 0.125, 1)])
def test_the_centre_pools_to_the_mean_of_the_central_positions(side, share, kept):
    maps = torch.randn(2, 5, side, side)
    tokens = torch.randn(2, 3, 5)
    centre = Features(maps, tokens).centre(share)
    inner = slice((side - kept) // 2, (side + kept) // 2)
    expected = maps[:, :, inner, inner].mean((2, 3))
    torch.testing.assert_close(centre.map.mean((2, 3)), expected)
    torch.testing.assert_close(centre.tokens, tokens if share == 0.5 else expected[:, None].expand(2, 3, 5))
    assert centre.map.shape == maps.shape


def test_a_map_without_a_centre_stays_as_it_is():
    features = Features(torch.randn(2, 5, 2, 2), torch.randn(2, 1, 5))
    assert features.centre(0.25) is features


@pytest.mark.slow
@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_efficientnet", "test_vit+convnet"])
def test_one_pass_gives_what_each_look_would(name):
    model = Model(fgdg.data.Task(["a", "b"], image_size=SIZE), create_backbone(name, False, SIZE), "ERM").eval()
    images = torch.rand(2, 3, SIZE, SIZE)
    together = model.backbone.at_looks(images, LOOKS)
    assert not torch.allclose(together[:, 0], together[:, -1])
    for look, expected in zip(LOOKS, together.unbind(1), strict=True):
        model.set_look(look)
        torch.testing.assert_close(model.head_input(images), expected)
        torch.testing.assert_close(model.backbone(images), expected)
        if model.backbone.offers.stages:
            fork = model.backbone.fork(images, lambda _, maps: maps)
            torch.testing.assert_close((fork.pooled, fork.edited), (expected, expected))


@pytest.mark.parametrize(
    ("count", "noises", "expected"), [(120, (3, 2, 0.5), 0.25), (120, (0.5, 2, 3), 1), (21, (3, 2, 0.5), 1)]
)
def test_the_look_that_tells_the_classes_apart_is_chosen_if_enough_images_say_so(count, noises, expected):
    fine = torch.arange(count) % 3
    features = torch.stack([2 * torch.eye(3, 8)[fine] + noise * torch.randn(count, 8) for noise in noises], 1)
    assert choose_look(features, LOOKS[:3], fine, 3).look == expected


def test_looks_that_are_equally_good_leave_the_whole_image():
    fine = torch.arange(90) % 3
    draws = 2 * torch.eye(3, 8)[fine, None] + torch.randn(12, 90, 4, 8)
    chosen = [choose_look(features, LOOKS, fine, 3, strength=1).look for features in draws]
    assert chosen.count(1) >= 9  # The least loss alone would give about 3.


def test_the_sample_is_bounded_and_keeps_rare_classes():
    labels = pd.Series(["common"] * 5000 + ["rare"] * 7)
    assert labels[choosing_rows(labels)].value_counts().to_dict() == {"common": 1993, "rare": 7}
    many = pd.Series(np.arange(30_000) % 5000)
    assert set(many[choosing_rows(many)].value_counts()) == {6}


@pytest.mark.slow
def test_fit_finds_the_centre_and_says_so(spots, fgdg_run, capsys):
    chosen = fgdg_run("fit", spots, *FLAGS).results
    assert f"reads the central {100 * chosen['val']['look']:g}% of each side" in capsys.readouterr().err
    whole = fgdg_run("fit", spots, *FLAGS, "--model.look", 1).results
    assert (whole["val"]["look"], chosen["targets"]["there"]["top1"]) == (1, 1)
    assert whole["val"]["top1"] < 0.8


@pytest.mark.slow
def test_every_use_of_the_model_agrees(centred, spots, fgdg_run):
    model = fgdg.load_model(centred.best)
    files = sorted((spots / "there").rglob("*.png"))
    images = pixels(files)
    assert model.look == centred.results["val"]["look"] <= 0.25
    torch.testing.assert_close(model.run(files)[0].logits(), model(images), atol=1e-3, rtol=0)
    assert list(model.predict(files)["label"]) == [file.parent.name for file in files]
    sources = model.embed(sorted((spots / "here").rglob("*.png"))).features
    assert torch.cdist(model.reference.features, sources).amin(1).max() < 0.05
    assert fgdg_run("test", "--ckpt_path", centred.best).results["targets"] == centred.results["targets"]
    heat = grad_cam(model, images)
    assert heat[:, 48:80, 48:80].max() == 1
    assert heat[:, :40].max() == 0


@pytest.mark.slow
def test_the_export_holds_the_look(centred, spots, tmp_path):
    images = pixels(sorted((spots / "there").rglob("*.png")))
    fgdg.export(centred.best, tmp_path / "model.onnx")
    (logits,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["logits"], {"images": images.numpy()})
    np.testing.assert_allclose(logits, fgdg.load_model(centred.best)(images).detach(), atol=1e-3)


@pytest.mark.slow
def test_other_looks_and_directions_find_their_features_in_the_cache(centred, spots, fgdg_run, monkeypatch):
    monkeypatch.setattr(Backbone, "encode", None)
    for flags in (["--model.look", 0.5], ["--model.look", 1], ["--data.targets", "[here]"]):
        fgdg_run("fit", spots, *FLAGS, *flags)


@pytest.mark.slow
def test_images_beyond_the_sample_keep_their_labels(centred, spots, fgdg_run, monkeypatch):
    monkeypatch.setattr(looks, "MOST_IMAGES", 45)
    sampled = fgdg.load_model(fgdg_run("fit", spots, *FLAGS, "--model.strength", 1).best)
    told = fgdg.load_model(fgdg_run("fit", spots, *FLAGS, "--model.strength", 1, "--model.look", sampled.look).best)
    assert sampled.look < 1
    torch.testing.assert_close(sampled.head.weight, told.head.weight, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["HSSH", "FACTDML"])
def test_fine_tuning_and_resuming_keep_the_look_and_the_centre(centred, spots, fgdg_run, monkeypatch, method):
    crops, training = [], Views.training
    monkeypatch.setattr(Views, "training", lambda self, *rest: crops.append(self.centred) or training(self, *rest))
    short = "--model.lr", 1e-20, "--data.batch_size", 8, "--data.num_workers", 0, "--trainer.limit_train_batches", 1
    tuned = fgdg_run(
        "fit", spots, *FLAGS, *short, "--model", method, "--init_from", centred.best, "--trainer.max_epochs", 1
    )
    last = tuned.folder / "last.ckpt"
    main(["fit", "--ckpt_path", str(last), "--trainer.max_epochs", "2", "--figures.enabled", "false"])
    images = pixels(sorted((spots / "there").rglob("*.png")))
    first = fgdg.load_model(centred.best)
    for model in map(fgdg.load_model, (tuned.best, last)):  # The head is solved again, without the validation images.
        torch.testing.assert_close(model.head_input(images), first.head_input(images), atol=1e-3, rtol=0)
        assert torch.equal(model(images).argmax(1), first(images).argmax(1))
    assert Checkpoint.read(last).epochs == 2
    assert set(crops) == {True}


def test_centred_crops_keep_the_subject_in_the_middle():
    image = np.zeros((90, 90, 3), np.uint8)
    image[40:50, 40:50] = 255
    for seed in range(10):
        view = Views(32, crop_area=0.3, centred=True).training(image, seed)
        assert view[:, 15:17, 15:17].min() == 255


@pytest.mark.slow
@pytest.mark.parametrize("look", ["0", "1.5", "centre"])
def test_other_looks_are_refused(spots, refused, look):
    assert "look" in refused("fit", spots, *FLAGS, "--model.look", look)


def test_other_classes_do_not_inherit_the_look(centred):
    checkpoint = Checkpoint.read(centred.best)
    for classes, look in ((["red", "black"], checkpoint.record["look"]), (["fox", "deer"], 1)):
        model = ERM(fgdg.data.Task(classes, image_size=SIZE), backbone="test_vit", pretrained=False)
        start_from(model, checkpoint)
        assert model.look == look
