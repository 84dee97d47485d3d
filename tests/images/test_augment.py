import random
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from fgdg import FgdgError
from fgdg.data import Datasets
from fgdg.images.augment import AUGMENTATIONS
from fgdg.images.views import Views

PIXELS = np.random.default_rng(0).integers(0, 256, (128, 128, 3), dtype=np.uint8)


def noisy(image):
    return np.asarray(image) / 255 * random.random() * np.random.rand() * torch.rand(()).item()


def data(**settings):
    return Datasets({"a": [(PIXELS, n % 2) for n in range(8)]}, image_size=16, num_workers=0, **settings)


@pytest.mark.parametrize("settings", [*({"augment": (name,)} for name in AUGMENTATIONS), {"transform": noisy}])
def test_the_seed_alone_decides_an_augmentation_and_no_global_generator_moves(settings):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    views, before = Views(128, **settings), states()
    first = torch.stack([views.training(PIXELS, seed) for seed in range(30)])
    assert states() == before
    assert torch.equal(first[20], views.training(PIXELS, 20))
    assert len(first.unique(dim=0)) > 1
    assert torch.equal(views.evaluation(PIXELS), Views(128).evaluation(PIXELS))


def test_one_image_in_ten_turns_grey():
    views = data(augment=["Grayscale"]).views
    assert 30 < sum(torch.equal(*views.training(PIXELS, seed)[:2]) for seed in range(500)) < 70


def test_a_transform_is_stored_as_text_and_found_again_without_an_import():
    given = data(transform=noisy)
    stored = given.description()["arguments"]["transform"]
    assert stored == f"{__name__}.noisy"
    assert torch.equal(data(transform=stored).views.training(PIXELS, 1), given.views.training(PIXELS, 1))
    assert data(transform=v2.RandomInvert(1)).hparams["transform"] == "<RandomInvert(p=1)>"
    with pytest.raises(FgdgError, match="was not found"):
        data(transform="this.s").train_dataloader()
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"augment": ["cutmix"]}, "any of rand_augment"),
        ({"transform": lambda image: None}, "gave a NoneType"),
        ({"transform": "torchvision.transforms.v2.Resize"}, "without arguments"),
        ({"transform": lambda image: np.asarray(image) / 20 - 6}, "leave out Normalize"),
    ],
)
def test_what_cannot_augment_is_refused_before_training(settings, message):
    with pytest.raises(FgdgError, match=message):
        data(**settings).train_dataloader()


@pytest.mark.parametrize("size", [(400, 300), (300, 420), (900, 100)])
def test_unsquashed_crops_are_distributed_as_torchvisions(size):
    views, image = Views(8, crop_area=0.7, squash=False), Image.new("RGB", size)
    ours = np.array([views._true_box(random.Random(seed), size[0] / size[1]) for seed in range(400)])
    top, left, height, width = np.array(
        [v2.RandomResizedCrop.get_params(image, (0.7, 1), (3 / 4, 4 / 3)) for _ in ours]
    ).T
    theirs = np.stack([left, top, left + width, top + height], 1) / np.tile(size, 2)
    assert ours.mean(0) == pytest.approx(theirs.mean(0), abs=0.015)
    assert ours.std(0) == pytest.approx(theirs.std(0), abs=0.015)


def test_an_unsquashed_crop_keeps_a_square_nearly_square():
    image = Image.new("RGB", (1200, 400))
    image.paste("white", (550, 150, 650, 250))
    white = Views(64, crop_area=0.7, squash=False).training(image, 0)[0] > 127
    assert white.any(0).sum() / white.any(1).sum() == pytest.approx(3 / 4, abs=0.1)


@pytest.mark.slow
def test_a_transform_in_the_users_file_trains_and_is_needed_only_to_resume(tmp_path, on_moths, fgdg_run, refused):
    (tmp_path / "foggy.py").write_text("seen = []\n\ndef fog(image):\n    seen.append(image.size)\n    return image\n")
    flags = "--model", "ERM", "--model.backbone", "convnet", "--data.augment", "[RandAugment, blur]"
    run = fgdg_run("fit", *on_moths, *flags, "--data.transform", "foggy.fog")
    assert sys.modules.pop("foggy").seen.count((32, 32)) >= 16
    assert fgdg_run("validate", "--ckpt_path", run.best).results["val"]["top1"] == run.results["val"]["top1"]
    resume = "fit", "--ckpt_path", run.folder / "last.ckpt", "--trainer.max_epochs", 2, "--figures.enabled", "false"
    assert "given again to resume" in refused(*resume)
    fgdg_run(*resume, "--data.transform", "foggy.fog", root=run.folder.parent)
    assert len(sys.modules.pop("foggy").seen) >= 16
