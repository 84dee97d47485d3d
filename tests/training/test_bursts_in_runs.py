import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ImageOps

import fgdg
from fgdg import FgdgError
from fgdg.data import Folder
from fgdg.evaluation.scores import independent_images
from fgdg.formats.checkpoint import Checkpoint
from tests.scenes import box, detected, film, save, scene

CLASSES = ("fox", "hare", "stoat")
STEPS = {"method": "ERM", "trainer": {"max_epochs": 1, "limit_train_batches": 1, "logger": False}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


def photos(folder, numbers, frames=1):
    """The classes are arbitrary, so an honest score is about a third."""
    for number in numbers:
        for frame in range(frames):
            picture = scene(number).crop((2 * frame, frame, 96, 96))
            save(picture, f"{folder}/{CLASSES[number % 3]}/{number}_{frame}.jpg")
    return folder


def fit(source, data=None, **more):
    data = {"image_size": 32, "num_workers": 0, **(data or {})}
    model = {"pretrained": False} | ({} if "method" in more or "init_from" in more else {"precision": "float32"})
    return fgdg.fit(source, backbone="convnet", figures=False, model=model, data=data, **more)


def numbers(rows, split):
    return {Path(path).name.partition("_")[0] for path in rows["path"][rows["split"] == split]}


@pytest.mark.slow
def test_near_copies_do_not_flatter_the_cross_validation(caplog):
    caplog.set_level("INFO", "fgdg")
    photos("photos", range(30), frames=3)
    honest = fit("photos").results["val"]
    assert "90 images in 30 bursts" in caplog.text
    assert honest["top1"] < 0.6
    assert honest["n"] == 90
    assert honest["independent_n"] < 45
    assert fit("photos", {"bursts": "off"}).results["val"]["top1"] > 0.8


@pytest.mark.slow
def test_the_validation_split_goes_by_bursts():
    photos("photos", range(18), frames=3)
    for seed in range(3):
        rows = Folder("photos", seed=seed, val_fraction=0.3).rows
        assert numbers(rows, "val")
        assert numbers(rows, "val").isdisjoint(numbers(rows, "train"))


@pytest.mark.slow
def test_a_copy_of_a_training_image_is_not_scored_and_is_counted():
    photos("photos/a/train", range(9))
    photos("photos/a/val", range(9, 12))
    photos("photos/b", range(12, 18))
    save(ImageOps.mirror(scene(0)), "photos/a/val/fox/mirrored_0.jpg")
    save(scene(1).resize((60, 60)), "photos/b/hare/small_0.jpg")
    shutil.copy("photos/a/train/stoat/2_0.jpg", "photos/b/stoat/copy_0.jpg")
    data = Folder("photos", targets="b")
    assert numbers(data.rows, "apart") == {"mirrored", "small", "copy"}
    assert data.skipped == {"also_in_a_source": {"a": 1, "b": 2}}
    assert len(data.test_rows) == 6
    assert data.for_model(data.task).test_rows["path"].tolist() == data.test_rows["path"].tolist()
    assert len(Folder("photos", targets="b", bursts="off").test_rows) == 8
    assert not Folder("photos", targets="b", holdout=0.2).skipped
    found = fgdg.check("photos", targets="b").findings
    assert found["images that are not scored, since their burst is among the sources"] == [
        "a/val/fox/mirrored_0.jpg",
        "b/hare/small_0.jpg",
    ]


def test_a_run_that_began_without_bursts_resumes_with_its_split():
    photos("photos", range(12), frames=2)
    before = Folder("photos", bursts="off", val_fraction=0.3)
    state = {name: before.state_dict()[name] for name in ("split", "epoch", "rows", "rendering")}
    film([scene(50)] * 4, "photos/fox/clip.mp4")
    after = Folder("photos", val_fraction=0.3)
    assert after.split["val"] != before.split["val"]
    after.load_state_dict(state)
    assert after.split == before.split


def test_videos_and_boxes_train_and_people_do_not():
    photos("photos", range(9))
    film([scene(50 + frame) for frame in range(6)], "photos/fox/clip.mp4")
    boxes = {path.relative_to("photos").as_posix(): [box()] for path in Path("photos").rglob("*.jpg")}
    boxes |= {"fox/0_0.jpg": [box("2")], "hare/1_0.jpg": [], "stoat/2_0.jpg": [box(), box(bbox=(0.5, 0, 0.5, 0.5))]}
    data = Folder("photos", detections=detected("md.json", boxes))
    assert data.skipped == {"empty": {"default": 1}, "person": {"default": 1}}
    rows = data.rows.set_index("path")
    assert rows.loc["fox/clip.mp4", "box"].tolist() == ["frame 1", "frame 3", "frame 5"]
    assert rows.loc["stoat/2_0.jpg", "box"].tolist() == ["0 0 48 96", "48 0 96 48"]
    assert rows.groupby("path")["split"].nunique().max() == 1
    assert len(data.views.evaluation(data.inputs(data.rows[data.rows["box"] == "frame 3"])[0])) == 3


def test_identical_frames_are_worth_one_image_and_independent_ones_all():
    generator = np.random.default_rng(0)
    burst = np.arange(3000) // 3
    assert independent_images((generator.random(1000) < 0.7)[burst], burst) == 1000
    assert independent_images(generator.random(3000) < 0.7, burst) > 2700
    assert independent_images(np.ones(3000, bool), burst) == 1000


def as_format_1(file):
    checkpoint = Checkpoint.read(file)
    for key in ("trained", "inherited"):
        del checkpoint.data_state[key]
    checkpoint.write(Path("old.ckpt"))
    return "old.ckpt"


@pytest.mark.slow
@pytest.mark.parametrize("old", [False, True])
def test_fine_tuning_a_probe_validates_on_what_its_head_has_not_seen(old):
    probe = fit(photos("photos", range(45)))
    assert fgdg.evaluate(probe.model, "photos")["top1"] > 0.4
    shutil.move("photos", "moved")
    first = as_format_1(probe.checkpoint) if old else probe.checkpoint
    settings = {"data": {"image_size": 32, "num_workers": 0, "val_fraction": 0.4}, "figures": False, **STEPS}
    frozen = {"lr": 1e-12, "freeze_batch_norm": True}
    run = fgdg.fit("moved", backbone="convnet", init_from=first, model=frozen, **settings)
    assert run.results["val"]["n"] == 18
    assert not torch.allclose(
        run.model.head.weight, probe.model.head.weight[:, : run.model.head.in_features], atol=1e-4
    )
    assert run.results["val"]["top1"] < 0.65


@pytest.mark.slow
def test_no_image_that_a_backbone_has_learnt_validates(caplog):
    first = fit(photos("photos", range(12)), {"selection": "last"}, **STEPS)
    again = fit("photos", init_from=first.checkpoint, **STEPS)
    assert again.results["val"]["n"] == 0
    assert "none can validate" in caplog.text
    photos("photos", range(12, 24))
    save(ImageOps.mirror(scene(0)), "photos/fox/0_mirrored.jpg")
    third = fit("photos", {"val_fraction": 0.3}, init_from=again.checkpoint, **STEPS)
    held_out = pd.DataFrame({"path": Checkpoint.read(third.checkpoint).split["val"], "split": "val"})
    assert len(held_out) >= 6
    assert min(map(int, numbers(held_out, "val"))) >= 12
    solved = fit("photos", init_from=again.checkpoint, method="LinearProbe")
    assert solved.results["val"]["n"] == 12


@pytest.mark.slow
def test_calibrate_keeps_a_quick_run_whole_and_uses_no_training_image():
    run = fit(photos("photos", range(15)))
    copy = fgdg.load_model(fgdg.calibrate(run.checkpoint, output="copy.ckpt"))
    assert torch.equal(copy.reference.logits, run.model.reference.logits)
    shutil.copytree("photos", "renamed")
    with pytest.raises(FgdgError, match="trained on all of those"):
        fgdg.calibrate(run.checkpoint, output="none.ckpt", held_out="renamed")
    photos("renamed", range(15, 21))
    new = fgdg.load_model(fgdg.calibrate(run.checkpoint, output="new.ckpt", held_out="renamed"))
    assert len(new.reference.logits) == 6


@pytest.mark.slow
def test_fit_takes_detections_and_a_videos_frames_on_the_command_line(fgdg_run):
    photos("photos/a", range(9))
    photos("photos/b", range(9, 12))
    for site, start in {"a": 50, "b": 60}.items():
        film([scene(start + frame) for frame in range(4)], f"photos/{site}/fox/clip.mp4")
    boxes = {path.relative_to("photos").as_posix(): [box()] for path in Path("photos").rglob("*.jpg")}
    detected("md.json", boxes | {"b/fox/9_0.jpg": [box("3")]})
    tiny = "--model.backbone", "convnet", "--model.pretrained", "false", "--data.image_size", "32"
    run = fgdg_run("fit", "photos", "--detections", "md.json", "--bursts", "off", "--data.targets", "b", *tiny)
    assert run.results["val"]["n"] == 11
    assert run.results["targets"]["b"]["n"] == 4
    assert run.results["skipped"] == {"vehicle": {"b": 1}}
    assert run.results["settings"]["data"]["arguments"]["bursts"] == "off"
