import os
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from fgdg.images import views as transforms
from fgdg.images.reading import UnreadableImage
from fgdg.images.views import Views


def ramp(path, size=(640, 480)):
    """Red grows to the right and green downwards, so a pixel tells where it came from."""
    x, y = np.meshgrid(np.linspace(0, 255, size[0]), np.linspace(0, 255, size[1]))
    Image.fromarray(np.stack([x, y, np.full_like(x, 90)], -1).round().astype(np.uint8)).save(path, quality=95)
    return path


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_evaluation_is_a_square_resize_and_a_centre_crop(tmp_path, name):
    path = ramp(tmp_path / name)
    expected = v2.Compose([v2.Resize((64, 64)), v2.CenterCrop(56), v2.PILToTensor()])(Image.open(path))
    assert (Views(56, test_crop=0.875).evaluation(path).int() - expected).abs().max() <= 3


def test_a_training_view_is_the_box_that_its_seed_draws(tmp_path):
    path, views = ramp(tmp_path / "a.jpg"), Views(32, crop_area=0.08)
    for seed in range(20):
        left, top, right, bottom = views._random_box(random.Random(seed))
        assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1
        assert (right - left) * (bottom - top) >= 0.08 - 1e-9
        red, green, _ = views.training(path, seed) / 255
        seen = [red[:, 0].mean(), green[0].mean(), red[:, -1].mean(), green[-1].mean()]
        assert seen == pytest.approx([left, top, right, bottom], abs=0.03)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("vertical_flip", [False, True])
def test_each_flip_happens_only_when_asked_for(tmp_path, flip, vertical_flip):
    path, views = ramp(tmp_path / "a.png", (24, 24)), Views(8, flip=flip, vertical_flip=vertical_flip)
    images = [views.training(path, seed) for seed in range(40)]
    seen = {(bool(i[0, 0, 0] > i[0, 0, -1]), bool(i[1, 0, 0] > i[1, -1, 0])) for i in images}
    assert seen == {(across, down) for across in {False, flip} for down in {False, vertical_flip}}


def test_the_seed_alone_decides_the_jitter(tmp_path):
    path, views = ramp(tmp_path / "a.png", (24, 24)), Views(8, jitter=0.4)
    state = torch.get_rng_state()
    assert torch.equal(views.training(path, 1), views.training(path, 1))
    assert not torch.equal(views.training(path, 1), views.training(path, 2))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("size", [(1, 1), (20, 700), (641, 479)])
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_the_cache_changes_no_pixel_and_spares_the_decoding(tmp_path, monkeypatch, name, size):
    def everything(views):
        return torch.stack([views.evaluation(path), *(views.training(path, seed) for seed in range(3))])

    path, plain = ramp(tmp_path / name, size), Views(32, 0.875, 0.3, True, True, 0.2)
    expected, caching = everything(plain), replace(plain, cache=tmp_path / "cache")
    everything(Views(16, cache=caching.cache))
    assert torch.equal(everything(caching), expected)
    monkeypatch.setattr(transforms, "open_image", None)
    assert torch.equal(everything(caching), expected)


def test_the_cache_notices_a_file_replaced_with_the_same_size_and_date(tmp_path):
    path, views = tmp_path / "a.bmp", Views(4, cache=tmp_path / "cache")
    Image.new("RGB", (8, 8), "black").save(path)
    before = path.stat()
    assert views.evaluation(path).max() == 0
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        Image.new("RGB", (8, 8), "white").save(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert views.evaluation(path).min() == 255
    path.unlink()
    with pytest.raises(UnreadableImage):
        views.evaluation(path)


@pytest.mark.parametrize(("kept", "zeros"), [(0, 0), (10, 0), (-5, 0), (-50, 50)])
def test_a_damaged_entry_is_made_again(tmp_path, kept, zeros):
    path, views = ramp(tmp_path / "a.png"), Views(8, cache=tmp_path / "cache")
    expected = views.evaluation(path)
    (entry,) = views.cache.rglob("*.rgb")
    whole = entry.read_bytes()
    entry.write_bytes(whole[:kept] + bytes(zeros))
    assert torch.equal(views.evaluation(path), expected)
    assert entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_only_warns(tmp_path):
    path = ramp(tmp_path / "a.png")
    with pytest.warns(UserWarning, match="cannot add to the image cache"):
        assert torch.equal(Views(8, cache=path / "cache").evaluation(path), Views(8).evaluation(path))


@pytest.mark.parametrize("name", ["a.jpg", "a.download"])
@pytest.mark.parametrize("size", [(800, 600), (801, 603), (40, 30)])
def test_a_jpeg_of_any_size_gives_the_pixels_of_an_ordinary_decoder(tmp_path, name, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / name, "JPEG")
    ordinary = Image.open(tmp_path / name).resize((32, 32), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(Views(32).evaluation(tmp_path / name).permute(1, 2, 0), ordinary)
