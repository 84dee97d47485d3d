import re

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter
from PIL.ExifTags import Base

import fgdg
from fgdg.images.appearance import MEASURES, appearance
from fgdg.images.task import Task
from fgdg.site.differences import compare, find_differences
from fgdg.site.opening import open_site
from fgdg.site.results import count_table, render_results
from fgdg.site.store import RANDOM

CHANGES = {
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "greyer": lambda image: image.convert("L"),
    "blurrier": lambda image: image.filter(ImageFilter.GaussianBlur(0.8)),
    "bluer": lambda image: np.asarray(image)[..., ::-1] + np.uint8(11),
}


def scenes(seed, change=lambda image: image):
    """Warm, textured images, whose brightness varies."""
    draws = np.random.default_rng(seed)
    colours = draws.uniform(0.8, 1.2, (40, 1, 1, 1)) * (150, 120, 90)
    pixels = (colours + draws.normal(0, 8, (40, 32, 32, 1))).clip(0, 255).astype(np.uint8)
    images = [change(Image.fromarray(own)) for own in pixels]
    return pd.DataFrame(appearance(images, Task(["a"], image_size=32)).numpy(), columns=MEASURES)


@pytest.mark.parametrize("words", CHANGES)
def test_a_change_is_named_and_no_other(words):
    (found,) = compare(scenes(1, CHANGES[words]), scenes(0))
    assert found.words == words
    assert found.share > 0.9


def test_like_images_do_not_differ_and_a_few_are_not_compared():
    assert [compare(scenes(seed), scenes(0)) for seed in range(1, 6)] == [[]] * 5
    assert compare(scenes(1, CHANGES["darker"])[:9], scenes(0)) is None


@pytest.fixture(scope="module")
def dated(sites, tmp_path_factory):
    """The images that are like the source, over five weeks from two cameras. The later half is darker."""
    folder = tmp_path_factory.mktemp("dated")
    files = np.random.default_rng(0).permutation(sorted(map(str, sites.alike.iterdir())))
    rows = []
    for place, file in enumerate(files):
        time = pd.Timestamp("2024-02-26 00:30") + place * pd.Timedelta(hours=5)
        exif = Image.Exif()
        exif[Base.Model] = "ab"[place % 2]
        exif[Base.BodySerialNumber] = "12"
        exif[Base.DateTime] = f"{time:%Y:%m:%d %H:%M:%S}"
        ImageEnhance.Brightness(Image.open(file)).enhance(1 if place < 75 else 0.5).save(
            folder / f"{place:03}.png", exif=exif
        )
        rows.append((sites.truth[file], f"{'ab'[place % 2]} 12", f"{time.to_period('W').start_time:%Y-%m-%d}"))
    return folder, pd.DataFrame(rows, columns=["label", "camera", "week"])


@pytest.mark.slow
def test_a_whole_audit_gives_the_true_counts_and_mistakes(sites, dated):
    folder, truth = dated
    with open_site(sites.model, folder, bursts="off") as site:
        assert count_table(site) is None
        guesses = site.table()["label"]
        site.label(range(len(truth)), truth["label"].tolist(), RANDOM)
        counts = count_table(site)
        differences = find_differences(site)
        page = render_results(site, site.assessment(), counts, differences)
    for by in ("camera", "week"):
        own = counts[(counts["by"] == by) & (counts["high"] > 0)].set_index(["subset", "label"])
        for column in ("low", "estimate", "high"):
            assert own[column].to_dict() == truth.value_counts([by, "label"]).to_dict()
    wrong = truth["label"][guesses != truth["label"]].value_counts()
    failures = page.partition('id="failures"')[2].partition("</table>")[0]
    assert len(wrong) > 1
    assert re.findall(r">(\d+) of 25<", failures) == [str(25 - size) for size in wrong]
    assert differences.over_time[0].words == "darker"
    assert "&lt;b&gt;" in page


@pytest.mark.slow
def test_an_adapted_model_still_knows_how_its_sources_look(sites, tmp_path):
    adapted = fgdg.load_model(fgdg.adapt(sites.model, sites.tinted, output=tmp_path / "site.ckpt").file)
    assert sites.model.reference.appearance.shape == (180, len(MEASURES))
    assert torch.equal(adapted.reference.appearance, sites.model.reference.appearance)
    fgdg.assess(adapted, sites.tinted, output=tmp_path)
    assert "Brighter" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_checkpoint_without_the_sources_look_gets_a_report(sites, tmp_path):
    content = torch.load(sites.ckpt)
    del content["fgdg"]["reference"]["appearance"]
    torch.save(content, tmp_path / "old.ckpt")
    fgdg.assess(tmp_path / "old.ckpt", sites.tinted, output=tmp_path)
    assert "fgdg calibrate" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_guesses_for_a_few_frames_are_those_of_the_whole_table(sites, dated):
    with open_site(sites.model, dated[0], bursts=11 * 3600) as site:
        rows = [40, 3, 41, 149]
        assert site.observations["burst"][rows].nunique() == 2
        few = site.guesses(rows, 2)
        whole = site.table(2).loc[rows]
    assert few["label"].tolist() == whole["label"].tolist()
    assert few["probability"].tolist() == pytest.approx(whole["probability"].tolist(), abs=1e-4)
