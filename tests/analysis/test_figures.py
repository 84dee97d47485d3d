"""The numbers that the figures show, each against another way to get them."""

import io
from collections import Counter

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.text import Text
from sklearn.metrics import confusion_matrix as sklearn_confusions

from fgdg import analysis, load_model
from fgdg.analysis.augmentations import anchors_of, moved_features, sample_directions
from fgdg.analysis.disk import place_in_disk
from fgdg.analysis.neighbours import neighbour_shares
from fgdg.data import Folder
from fgdg.inference import load_studies
from fgdg.methods import ERM
from fgdg.ops.poincare import pairwise_tangent_distance


@pytest.fixture(scope="module")
def study(trained):
    return load_studies(trained.best, device="cpu")[0]


def test_confusions_are_sklearns_in_the_order_of_the_groups(study, trained):
    (numbers,) = analysis.confusion_matrix(study).numbers["models"]
    true, predicted = study.scored["label"], [study.task.classes[fine] for fine in study.scored["predicted"]]
    expected = sklearn_confusions(true, predicted, labels=numbers["classes"])
    assert numbers["cells"] == [[row, column, expected[row, column]] for row, column in np.argwhere(expected)]
    assert numbers["groups"] == sorted(numbers["groups"])
    assert numbers["top1"] == trained.results["targets"]["woodcut"]["top1"]

    mistakes = [(label, guess) for label, guess in zip(true, predicted, strict=True) if label != guess]
    inside = [label.split()[-1] == guess.split()[-1] for label, guess in mistakes]
    assert numbers["errors_inside_group"] == pytest.approx(np.mean(inside))
    pairs = analysis.confused_pairs(study).numbers["models"][0]["pairs"]
    assert [pair["n"] for pair in pairs] == [count for _, count in Counter(mistakes).most_common(6)]
    assert all(Counter(mistakes)[pair["label"], pair["predicted"]] == pair["n"] for pair in pairs)


@pytest.mark.slow
def test_a_loaded_model_can_be_studied(study, trained, moths):
    plain = analysis.Study(
        load_model(trained.best), Folder(moths, targets=["woodcut"], image_size=study.task.image_size)
    )
    assert plain.top1 == study.top1
    assert len(moved_features(plain, anchors_of(plain)).moved)


def test_a_mistaken_image_is_never_the_example_of_its_class(trained):
    (study,) = load_studies(trained.best, device="cpu", data={"targets": []})
    pairs = analysis.confused_pairs(study).numbers["models"][0]["pairs"]
    references = {file for pair in pairs for file in pair["references"]}
    assert None not in references
    assert references.isdisjoint(study.scored["file"][study.scored["fine"] != study.scored["predicted"]])


def test_one_domain_is_coloured_by_class_and_the_matrix_has_counts(place_images, tmp_path):
    place_images(tmp_path, [f"{name}/{number}.png" for name in "abc" for number in range(4)])
    data = Folder(tmp_path, image_size=32, selection="last", verify=False)
    study = analysis.Study(ERM(task=data.task, backbone="convnet"), data)
    _, *classes = analysis.tsne(study).figure.axes[0].collections
    assert len({tuple(points.get_edgecolor()[0]) for points in classes}) == 3
    plate = analysis.confusion_matrix(study)
    written = [[*reversed(text.get_position()), int(text.get_text())] for text in plate.figure.axes[0].texts]
    assert written == plate.numbers["models"][0]["cells"]
    assert sum(count for *_, count in written) == 12


def test_the_style_space_has_numpys_slopes(study):
    stages = analysis.style_space(study).numbers["models"][0]["stages"]
    assert [set(stage) for stage in stages] == [{"stage", "source", "target", "hallucinated"}] * 4
    backbone, rows = study.model.backbone, study.sample.rows
    with torch.no_grad():
        maps = backbone.stage(0, backbone.embed(study.images(rows["file"][rows["target"]]))).map.numpy()
    expected = np.polyfit(maps.mean((2, 3)).ravel(), maps.std((2, 3)).ravel(), 1)[0]
    assert stages[0]["target"]["slope"] == pytest.approx(expected, abs=1e-3)


def test_domain_mixing_is_0_apart_and_1_at_chance():
    domains, fine = pd.Series(np.arange(600) % 3), pd.Series(np.arange(600) // 30)
    by_domain, by_class = (10 * torch.eye(20)[labels.to_list()] + torch.randn(600, 20) for labels in (domains, fine))
    assert neighbour_shares(by_domain, domains, fine) == (0, pytest.approx(1 / 20, abs=0.02))
    assert neighbour_shares(by_class, domains, fine) == (pytest.approx(1, abs=0.05), 1)
    assert neighbour_shares(by_class, domains * 0, fine)[0] is None


def test_points_of_one_plane_keep_their_distances_in_the_disk():
    tangents = (torch.randn(15, 2) @ torch.linalg.qr(torch.randn(30, 2)).Q.T).double() * 2
    found, expected = (pairwise_tangent_distance(points, 0.1) for points in (place_in_disk(tangents, 0.1), tangents))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_sampled_directions_have_the_covariance_of_the_features():
    features = torch.randn(7, 3) @ torch.randn(3, 3)
    drawn = sample_directions(features, 40_000, torch.Generator().manual_seed(0))
    torch.testing.assert_close(drawn.T.cov(), features.T.cov(correction=0), atol=0.02, rtol=0.05)


@pytest.mark.slow
def test_200_classes_stay_readable_and_names_are_shown_as_typed(place_images, tmp_path):
    odd = "a$b_$ <i>"  # As TeX it does not parse.
    classes = [f"{odd}/{odd}", *(f"group {number % 37:02}/species {number:03}" for number in range(199))]
    place_images(tmp_path, [f"{domain}/{name}/0.png" for domain in (odd, "target") for name in classes])
    data = Folder(tmp_path, targets=["target"], image_size=32, selection="last", verify=False)
    study = analysis.Study(ERM(task=data.task, backbone="convnet"), data, name=odd, images=400)
    for draw in (analysis.tsne, analysis.poincare_disk, analysis.confusion_matrix):
        figure = draw(study).figure
        with matplotlib.rc_context({"text.parse_math": True}):
            figure.savefig(io.BytesIO())
        texts = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
        assert any(odd in text.get_text() for text in texts)
        boxes = [text.get_window_extent() for text in texts if text.get_text().startswith(("group", "species"))]
        assert len(boxes) >= 10
        assert all(box.padded(-0.5).count_overlaps(boxes) == 1 for box in boxes)
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
