import itertools
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
import torch
from PIL import Image

import fgdg
from fgdg.cli import main
from fgdg.data import Folder
from fgdg.images.views import Views
from fgdg.training.check import check_data


@pytest.fixture
def root(tmp_path, place_images, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = [f"{domain}/{label}" for domain in ("day", "night") for label in ("[red]owl", "wren")]
    return place_images(tmp_path / "images", [f"{folder}/{number}.png" for folder in folders for number in range(5)])


@pytest.fixture
def flags(root):
    return ["check", "--config", "folder", "--data.root", str(root), "--data.targets", "[night]"]


def test_clean_data_gets_a_table_and_a_sheet_of_its_own_images(root, flags, capsys, tmp_path):
    main([*flags, "--model", "ERM", "--trainer.max_epochs=3", "--data.val_fraction", "0.2"])
    printed = capsys.readouterr().out
    for row in (r"day +night", r"source +target", r"\[red\]owl +5 +5", r"all +10 +10", r"val +2 +-", r"test +- +10"):
        assert re.search(f"^ *{row}$", printed, re.MULTILINE), row
    assert "no faults found" in printed
    assert (tmp_path / "runs/check/check.txt").read_text() == printed
    sheet = np.asarray(Image.open(tmp_path / "runs/check/contact_sheet_01.png"))
    places = {int(red): np.argwhere((sheet == (red, 0, 99)).all(-1)).mean(0) for red in range(20)}
    assert places[0][0] == places[10][0] < places[5][0] == places[15][0]
    assert places[0][1] == places[5][1] < places[10][1] == places[15][1]


def test_faults_that_allow_training_are_listed(root, flags, capsys, place_images):
    shutil.copy(root / "day/wren/0.png", root / "night/wren/copy.png")
    (root / "day/Wren_").mkdir()
    Image.new("RGB", (9, 9)).save(root / "day/Wren_/0.png")
    main(flags)
    printed = capsys.readouterr().out
    assert "the same file in a source and a target (1):\n  day/wren/0.png = night/wren/copy.png" in printed
    assert "night lacks 1: Wren_" in printed
    assert "differ only in case or spacing, and are kept apart: 'Wren_' and 'wren'" in printed
    assert "this data can be trained on" in printed


@pytest.mark.slow
def test_every_fault_is_listed_though_the_first_stops_training(root, flags, refused, capsys, tmp_path):
    for number in range(7):
        (root / f"day/wren/bad {number}.jpg").write_text("<html>")
    (root / "night/wren").rename(root / "night/robin")
    assert "no source has for training: robin" in refused(*flags)
    report = (tmp_path / "runs/check/check.txt").read_text()
    assert all(f"bad {number}.jpg: not an image" in report for number in range(7))
    assert "target classes that no source has (1):\n  robin" in report
    assert "--data.unreadable skip" in refused(*flags, "--data.unseen_classes", "skip")
    main([*flags, "--data.unseen_classes", "skip", "--data.unreadable", "skip"])
    assert re.search(r"skipped: unseen class +- +5\nskipped: unreadable +7 +-", capsys.readouterr().out)


def test_counts_are_set_beside_the_published_ones(tmp_path, place_images, refused):
    place_images(tmp_path / "rs", ["NWPU-RESISC45/beach/1.jpg", "NWPU-RESISC45/lake/1.jpg"])
    assert "no Million-AID images" in refused("check", "--config", "rs", "--data.root", "rs", "--output", "2024")
    report = (tmp_path / "2024/check.txt").read_text()
    assert re.search(r"all +2\npublished +15,400", report)
    assert "resisc45 has 2 images, and the published benchmark 15,400" in report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--data.colour", "red"], "colour"),
        (["--data.image_size", "big"], "image_size"),
        (["--data.targets", "[dusk]"], "unknown domain dusk"),
        (["--output", "images/day/wren/0.png"], "set --output"),
        (["--labels", "--model.backbone", "nothing"], "unknown backbone nothing"),
        (["--data.cache", "images/day/wren/0.png"], "image cache"),
    ],
)
def test_bad_flags(flags, refused, more, message):
    assert message in refused(*flags, *more)


@pytest.mark.slow
def test_many_sites_are_rows_and_no_line_is_long(tmp_path, place_images):
    root = place_images(
        tmp_path / "d", [f"camera {d:03}/{c}/1.png" for d in range(300) for c in ("owl", f"bird {d % 9}")]
    )
    found = check_data(Folder(root=root, targets=["camera 299"], selection="last", verify=False), tmp_path / "out")
    whole = (tmp_path / "out/check.txt").read_text()
    assert max(map(len, whole.splitlines())) <= 120 and len(str(found).splitlines()) < 60
    assert re.search(r"---\ncamera 299 +target +2 +2 +- +2\n", str(found))
    assert all(f"\ncamera {number:03} " in whole for number in range(300))
    assert pd.read_csv(tmp_path / "out/counts.csv", index_col=0).loc["bird 1", "camera 010"] == 1


@pytest.mark.slow
def test_wrong_labels_and_near_duplicates_are_listed_and_drawn(tmp_path):
    """An image is 6 x 6 blocks: its class's pattern and noise of its own. The backbone reads the blocks."""
    generator = np.random.default_rng(0)
    patterns = dict(zip(["fox", "hare", "=owl"], generator.uniform(60, 200, (3, 6, 6, 3)), strict=True))

    def draw(path, label):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        blocks = (patterns[label] + generator.normal(0, 25, (6, 6, 3))).clip(0, 255).astype(np.uint8)
        Image.fromarray(blocks).resize((48, 48), Image.Resampling.NEAREST).save(tmp_path / path)

    for site, label, number in itertools.product("ab", patterns, range(15)):
        draw(f"d/{site}/{label}/{number}.png", label)
    draw("d/a/fox/stray.png", "=owl")
    Image.open(tmp_path / "d/a/hare/3.png").save(tmp_path / "d/b/hare/again.jpg", quality=95, subsampling=0)
    Image.open(tmp_path / "d/b/fox/3.png").save(tmp_path / "d/b/fox/harmless.bmp")
    backbone = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(6), torch.nn.Flatten())
    found = fgdg.check(
        tmp_path / "d", targets="b", data={"image_size": 48}, labels=True, backbone=backbone, output=tmp_path / "out"
    )
    assert found.findings == {
        "images that are not scored, since their burst is among the sources": ["b/hare/again.jpg"],
        "labels that are probably wrong": ["a/fox/stray.png is labelled fox, and looks like =owl"],
        "near-duplicates in two domains": ["a/hare/3.png ~ b/hare/again.jpg"],
    }
    assert found.wrong_labels["suggested"].tolist() == ["=owl"]
    assert "a/fox/stray.png,fox,'=owl," in (tmp_path / "out/wrong_labels.csv").read_text()
    sheet = np.asarray(Image.open(tmp_path / "out/wrong_labels_01.png"))
    assert (sheet == Image.open(tmp_path / "d/a/fox/stray.png").getpixel((20, 20))).all(-1).sum() > 300
    assert (tmp_path / "out/near_duplicates_01.png").is_file()


@pytest.mark.slow
def test_bands_and_range_are_fitted_on_the_sources_and_reach_predict(tmp_path, quick, fgdg_run):
    generator = np.random.default_rng(0)
    for site, label, number in itertools.product("ab", "xy", range(3)):
        (tmp_path / site / label).mkdir(parents=True, exist_ok=True)
        values = generator.integers(0, 4096 if site == "a" else 6000, (16, 16, 5), np.uint16)
        tifffile.imwrite(last := tmp_path / site / label / f"{number}.tif", values, planarconfig="contig")
    flags = "--model", "ERM", "--model.backbone", "convnet", "--data.targets", "b", "--data.bands", "[5, 3, 1]"
    model = fgdg.load_model(fgdg_run("fit", tmp_path, *quick, *flags).best)
    assert model.task.rendering == {"bands": [5, 3, 1], "ranges": {"integer": [0, 4095]}, "stretch": False}
    shown = np.rint(values[..., [4, 2, 0]].clip(0, 4095) * (255 / 4095)).astype(np.uint8)
    expected = model(Views(32).evaluation(shown)[None] / 255).softmax(1).max().item()
    model.temperature = 1.0
    assert model.predict([last, values])["probability"].tolist() == pytest.approx([expected] * 2, abs=1e-6)


def test_a_config_is_needed(refused):
    assert "no data was chosen" in refused("check")


def test_a_folder_name_that_is_not_utf8_is_shown_escaped(tmp_path, place_images, capsys):
    root = place_images(tmp_path / "root", [f"{name}/{n}.png" for name in ("wren", "m\udce9sange") for n in range(3)])
    main(["check", "--config", "folder.yaml", "--data.root", str(root), "--output", str(tmp_path)])
    assert "m\\udce9sange" in capsys.readouterr().out
