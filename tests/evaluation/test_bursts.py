import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

from fgdg import FgdgError
from fgdg.evaluation.bursts import describe_bursts, find_bursts, informed
from fgdg.evaluation.near_copies import nearest
from fgdg.evaluation.outputs import Outputs
from fgdg.images.observations import observe
from tests.scenes import film, save, scene


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


def bursts(images, *arguments, **options):
    return find_bursts(observe(images), *arguments, **options).tolist()


def visited(background, animal, left, top):
    frame = scene(background)
    frame.paste(scene(animal, 28), (left, top))
    return frame


CHANGES = {
    "resized": lambda image: image.resize((150, 60)),
    "shifted": lambda image: image.crop((2, 1, 96, 96)),
    "cropped": lambda image: image.crop((8, 4, 92, 88)),
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90),
    "tilted": lambda image: image.rotate(8, Image.BILINEAR),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "grey": ImageOps.grayscale,
}


@pytest.mark.slow
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_joins_its_original_and_no_other(change):
    originals = [scene(number) for number in range(40)]
    assert bursts([*originals, *map(CHANGES[change], originals[:5])]) == [*range(40), *range(5)]


def test_a_fixed_cameras_background_does_not_chain():
    generator = np.random.default_rng(0)
    places = generator.integers(0, 60, (30, 2)).tolist()
    frames = [visited(0, 1 + visit, x + 2 * step, y) for visit, (x, y) in enumerate(places) for step in range(3)]
    found = pd.Series(bursts(frames))
    visits = pd.Series(np.arange(90) // 3)
    assert visits.groupby(found).nunique().max() == 1
    assert found.nunique() < 60  # Without a clock, only some of the frames of a moving animal are joined.


def test_similar_cells_stay_apart():
    generator = np.random.default_rng(0)
    distance = np.hypot(*np.mgrid[-24:24, -24:24])[..., None]
    cells = [np.where(distance < 14, 70, 190) + np.asarray(scene(seed, 48)) // 4 for seed in range(60)]
    assert len(set(bursts([(cell + generator.integers(0, 3, cell.shape)).astype(np.uint8) for cell in cells]))) == 60


def test_frames_go_by_their_cameras_clock_unless_overruled():
    seconds = [0, 2, 4, 40, 900, 930]
    for number, second in enumerate(seconds):
        save(scene(number) if number < 4 else visited(9, number, 10 * number, 5), f"site/east/{number}.jpg", second)
    save(scene(7), "site/west/0.jpg", 1)
    assert bursts("site") == [0, 0, 0, 1, 2, 2, 3]
    assert bursts("site", 60) == [0, 0, 0, 0, 1, 1, 2]
    assert bursts("site", "off") == bursts("site", False) == list(range(7))
    assert bursts("site", groups=["a", "", "", "", "", "", "a"]) == [0, 0, 0, 1, 2, 2, 0]
    with pytest.raises(FgdgError, match="auto, off"):
        bursts("site", -1)


@pytest.mark.parametrize("pause", [0, 4])
def test_a_stopped_clock_or_a_time_lapse_is_no_burst(pause):
    for number in range(40):
        save(scene(number), f"site/{number}.jpg", pause * number)
    assert len(set(bursts("site"))) == 40


def test_the_same_scene_on_another_day_is_another_burst():
    for day in range(3):
        save(scene(0), f"site/{day}.jpg", 86400 * day)
    assert bursts("site") == [0, 1, 2]


def test_one_line_says_what_was_found():
    save(scene(0), "site/a.jpg", 0)
    save(scene(1), "site/b.jpg", 1)
    shutil.copy(save(scene(2), "site/c.jpg"), "site/d.jpg")
    save(ImageOps.mirror(scene(2)), "site/e.jpg")
    film([scene(number) for number in range(10, 16)], "site/f.mp4")
    table = observe("site")
    table["burst"] = find_bursts(table)
    assert table["burst"].tolist() == [0, 0, 1, 1, 1, 2, 2, 2]
    assert describe_bursts(table) == (
        "5 images and 1 video in 3 bursts (exact copies: 1, close in time: 1, near-copies or grouped: 1)"
    )


def test_the_trees_find_a_close_neighbour_among_many(monkeypatch):
    monkeypatch.setattr("fgdg.evaluation.near_copies._LEAF", 64)
    points = torch.randn(500, 16, generator=torch.Generator().manual_seed(0))
    points = torch.cat([points, points + 0.05 * points.roll(1, 0)])
    distances, places = nearest(points, 8)
    assert (places[:, 0] == (np.arange(1000) + 500) % 1000).mean() > 0.99
    assert all(len(set(row)) == 8 for row in places.tolist())
    assert np.allclose(distances, (points[:, None] - points[places]).norm(dim=2), atol=1e-3)


def pooled(rows):
    """Each row is its key, picture, burst and logits."""
    table = pd.DataFrame([row[:3] for row in rows], columns=["key", "picture", "burst"])
    return informed(Outputs(table, torch.tensor([row[3] for row in rows]).float())).logits().tolist()


def test_a_burst_averages_its_frames_and_counts_copies_once():
    rows = [("a", "a", 0, [4, 0]), ("a", "a", 0, [4, 0]), ("b", "b", 0, [0, 1]), ("c", "c", 1, [0, 1])]
    assert pooled(rows) == [[2, 0.5], [2, 0.5], [2, 0.5], [0, 1]]


def test_two_animals_of_one_burst_keep_their_own_answers():
    rows = [("fox", "a", 0, [2, 0]), ("hare", "a", 0, [0, 2]), ("hare again", "b", 0, [0, 1])]
    assert pooled(rows) == [[2, 0], [0, 1.5], [0, 1.5]]
    assert pooled([("a", "a", 0, [9, 0]), ("b", "b", 0, [0, 8])]) == [[9, 0], [0, 8]]
