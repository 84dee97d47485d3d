import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter

from fgdg.images.appearance import MEASURES, appearance
from fgdg.images.task import Task
from fgdg.progress import progress, watched_by

TASK = Task(["a", "b"], image_size=64)
SCENE = Image.fromarray(np.random.default_rng(0).integers(60, 200, (32, 32, 3), np.uint8)).resize((64, 64), 0)


def measured(image):
    return dict(zip(MEASURES, appearance([image], TASK)[0].tolist(), strict=True))


def test_darkness_alone_changes_only_the_brightness():
    before = measured(SCENE)
    after = measured(ImageEnhance.Brightness(SCENE).enhance(0.5))
    assert before["brightness"] == pytest.approx(np.asarray(SCENE.convert("L")).mean() / 255, abs=0.003)
    assert after.pop("brightness") == pytest.approx(before.pop("brightness") / 2, abs=0.003)
    assert after == pytest.approx(before, abs=0.02)


@pytest.mark.parametrize(
    ("measure", "less"),
    [
        ("saturation", SCENE.convert("L")),
        ("sharpness", SCENE.filter(ImageFilter.GaussianBlur(2))),
        ("contrast", ImageEnhance.Contrast(SCENE).enhance(0.3)),
        ("warmth", np.asarray(SCENE) + np.uint8([0, 0, 50])),
        ("greenness", np.asarray(SCENE) - np.uint8([0, 50, 0])),
    ],
)
def test_each_measure_falls_with_what_it_names(measure, less):
    assert measured(less)[measure] < measured(SCENE)[measure] - 0.08


def test_an_unreadable_image_keeps_its_row(tmp_path):
    assert appearance([tmp_path / "gone.png", SCENE], TASK).isnan().all(1).tolist() == [True, False]


def test_a_watcher_hears_of_progress_only_while_it_watches():
    heard = []
    with watched_by(lambda *news: heard.append(news)), progress("embedding", 5) as advance:
        advance(2)
        advance(3)
    with progress("later", 1) as advance:
        advance(1)
    assert heard == [("embedding", 0, 5), ("embedding", 2, 5), ("embedding", 5, 5)]
