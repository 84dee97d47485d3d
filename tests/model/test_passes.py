import itertools
import logging
from types import SimpleNamespace

import pytest
import timm
import torch

from fgdg import progress
from fgdg.backbones.precision import precisions
from fgdg.backbones.timm_stages import ViT
from fgdg.images.task import Task
from fgdg.images.views import Views
from fgdg.model.model import Model
from fgdg.model.passes import pass_over


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    network = timm.create_model("test_vit", num_classes=0, embed_dim=128, depth=1, **ViT.options(32))
    return Model(Task(["a", "b"], image_size=32), ViT(network), "LinearProbe").eval()


@pytest.fixture
def paths(moths):
    return sorted(moths.rglob("*.png"))[:6]


@pytest.mark.skipif("int16" not in precisions(torch.device("cpu")), reason="the processor does not run int16")
def test_int16_takes_the_features_of_float32_and_never_the_reverse(model, paths):
    def embed(precision, some):
        model.asked_precision = precision
        return model.embed(some).features

    early = embed("float32", paths[:2])
    fast = embed("fastest", paths)
    exact = embed("float32", paths)
    assert torch.equal(fast[:2], early)
    errors = ((fast - exact).norm(dim=1) / exact.norm(dim=1))[2:]
    assert 1e-6 < errors.min() <= errors.max() < 1e-3
    assert torch.equal(embed("fastest", paths), fast)


def test_a_stopped_pass_goes_on_where_it_was(model, paths, monkeypatch):
    def watched(images):
        if len(seen) == 2:
            seen.append(0)
            raise KeyboardInterrupt
        seen.append(len(images))
        return outputs_of(images)

    seen, outputs_of = [], model.outputs_of
    monkeypatch.setattr(model, "outputs_of", watched)
    with pytest.raises(KeyboardInterrupt):
        model.embed(paths, batch_size=2)
    features = model.embed(paths, batch_size=2).features
    assert seen == [2, 2, 0, 2]
    torch.testing.assert_close(features, outputs_of(torch.stack(list(map(Views(32).evaluation, paths))) / 255))


def test_the_rows_of_unreadable_images_are_closed_up(paths, monkeypatch):
    monkeypatch.setattr("fgdg.evaluation.outputs.BLOCK", 6)
    given = ["gone.png", *paths[:3], "lost.png", *paths[3:]]
    found, whole = (pass_over(each, Views(8), lambda batch: batch.mean((2, 3)), 3, 4) for each in (given, paths))
    assert list(found.problems) == [0, 4]
    assert torch.equal(found.features, whole.features)


def test_without_a_terminal_the_time_left_is_logged(monkeypatch, warned):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count(0, 60).__next__))
    with progress.progress("embedding", 50) as advance:
        for _ in range(5):
            advance(10)
    lines = ["embedding: 20 of 50 images, 03:00 left", "embedding: 40 of 50 images, 01:00 left"]
    assert warned(logging.INFO).splitlines() == lines
