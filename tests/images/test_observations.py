import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fgdg import FgdgError
from fgdg.images.detections import Detections
from fgdg.images.finding import find_images
from fgdg.images.inputs import open_image
from fgdg.images.observations import observe
from fgdg.images.reading import UnreadableImage
from fgdg.images.videos import read_frame
from tests.scenes import box, detected, film, save, scene


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


def kinds(images, file, **options):
    return observe(images, Detections(file, **options))["kind"].tolist()


def test_a_key_follows_the_content_and_the_box_and_not_the_path():
    save(scene(0), "a/one.jpg")
    save(scene(1), "a/two.jpg")
    shutil.copytree("a", "b")
    shutil.move("b/one.jpg", "b/zero.jpg")
    assert observe("b")["key"].tolist() == observe("a")["key"].tolist()[::-1]
    found = detected("a/md.json", {"one.jpg": [box(), box(bbox=(0.5, 0, 0.5, 1))], "two.jpg": []})
    table = observe("a", Detections(found))
    assert table["key"].is_unique
    assert table["picture"].tolist() == observe("a")["key"][[0, 0, 1]].tolist()
    assert table["box"].tolist() == ["0 0 48 96", "48 0 96 96", None]
    assert open_image(table["input"][1]).size == (48, 96)
    in_memory = observe([scene(0), np.asarray(scene(0)), scene(1)])["key"]
    assert in_memory[0] == in_memory[1] != in_memory[2]


def test_camera_and_time_are_read_once(monkeypatch):
    save(scene(0), "site/east/DCIM/100MEDIA/1.jpg", 0)
    save(scene(1), "site/east/DCIM/101MEDIA/1.jpg", 61)
    save(scene(2), "site/north/1.jpg", 5, serial="H550")
    save(scene(3), "site/plain.png")
    save(scene(4), "site/west/1.jpg", 0, serial="0000")
    table = observe("site")
    assert table["camera"].tolist() == ["east HC600", "east HC600", "HC600 H550", None, "west HC600"]
    assert table["time"][1] == pd.Timestamp("2024-05-01 00:01:01")
    assert table["time"].isna().tolist() == [False, False, False, True, False]
    monkeypatch.setattr(Image, "open", None)
    pd.testing.assert_frame_equal(observe("site"), table)


@pytest.mark.parametrize(("suffix", "rate"), [("mp4", 4), ("avi", 4), ("mkv", 4), ("mts", 25)])
def test_a_frame_is_found_by_its_number(suffix, rate):
    video = film([Image.new("RGB", (64, 48), (10 * number,) * 3) for number in range(20)], f"v.{suffix}", rate)
    for number in (0, 3, 5, 12, 19):
        assert np.asarray(read_frame(video, number)).mean() == pytest.approx(10 * number, abs=4)
    with pytest.raises(UnreadableImage, match="cut short"):
        read_frame(video, 25)


def test_a_video_gives_a_frame_a_second_and_never_vanishes(caplog):
    film([scene(number) for number in range(6)], "site/clip.mp4")
    save(scene(9), "site/still.jpg")
    save(scene(9), "site/broken.jpg").rename("site/broken.avi")
    table = observe("site")
    assert table["frame"].tolist() == [0, 1, 3, 5, pd.NA]
    assert table["key"].is_unique
    with pytest.raises(UnreadableImage, match=r"broken\.avi"):
        open_image(table["input"][0])
    assert len(find_images("site")) == 1
    assert "clip.mp4" in caplog.text
    found = detected("site/md.json", {"clip.mp4": [box(frame_number=2), box(frame_number=4)], "broken.avi": None})
    table = observe("site/clip.mp4", Detections(found))
    assert table[["frame", "box"]].to_numpy().tolist() == [[2, "0 0 48 96"], [4, "0 0 48 96"]]


def test_a_person_or_a_vehicle_is_neither_a_species_nor_empty():
    boxes = {
        "1.jpg": [box("2")],
        "2.jpg": [box("3")],
        "3.jpg": [box("7"), box("0")],
        "4.jpg": [box("2", bbox=(0.5, 0, 0.5, 1)), box("1")],
        "5.jpg": [box("2"), box("1", conf=0.4)],
    }
    for number, name in enumerate(boxes):
        save(scene(number), f"site/{name}")
    names = {"0": "empty", "1": "fox", "2": "Human", "3": "vehicle"}
    table = observe("site", Detections(detected("md.json", boxes, detection_categories=names)))
    assert table["kind"].tolist() == ["person", "vehicle", "empty", "animal", "person"]
    assert table["input"].notna().tolist() == [False, False, False, True, False]


def test_the_threshold_is_the_files_own_and_a_confidence_may_be_text():
    save(scene(0), "site/1.jpg")
    info = {"detector_metadata": {"typical_detection_threshold": 0.8}}
    assert kinds("site", detected("md.json", {"1.jpg": [box(conf="0.5")]})) == ["animal"]
    assert kinds("site", detected("md.json", {"1.jpg": [box(conf=0.5)]}, info=info)) == ["empty"]
    assert kinds("site", "md.json", min_detection=0.4) == ["animal"]
    with pytest.raises(FgdgError, match=r"at 1\.jpg: the confidence null is not a number"):
        Detections(detected("md.json", {"1.jpg": [box(conf=None)]}))


def test_a_file_that_is_too_large_or_too_deep_is_refused(tmp_path):
    with (tmp_path / "large.json").open("wb") as stream:
        stream.truncate(2**30 + 1)
    (tmp_path / "deep.json").write_text("[" * 200_000)
    for name, message in {"large.json": "the limit is", "deep.json": "cannot read", "no.json": "no.json"}.items():
        with pytest.raises(FgdgError, match=message):
            Detections(name)


@pytest.fixture
def two_cameras():
    save(scene(0), "survey/east/IMG_0001.JPG")
    save(scene(1), "survey/west/IMG_0001.JPG")
    return ["survey/east", "survey/west"]


def test_one_cameras_boxes_never_land_on_another(two_cameras, caplog):
    own = detected("survey/east/md.json", {"IMG_0001.JPG": []})
    assert kinds(two_cameras, own) == ["empty", "whole"]
    assert "west" in caplog.text
    with pytest.raises(FgdgError, match="lists none of these"):
        kinds("survey/west", own)
    elsewhere = detected("md.json", {"IMG_0001.JPG": []})
    assert kinds("survey/west", elsewhere) == ["empty"]
    with pytest.raises(FgdgError, match="fit both"):
        kinds(two_cameras, elsewhere)
    for name in ("east/IMG_0001.JPG", "E:\\survey\\east\\IMG_0001.JPG", "/mnt/card/east/IMG_0001.JPG"):
        assert kinds(two_cameras, detected("md.json", {name: []})) == ["empty", "whole"]
        with pytest.raises(FgdgError, match="lists none of these"):
            kinds("survey/west", "md.json")


@pytest.mark.parametrize("start", ["E:\\fieldwork\\survey\\", "/data/renamed/", "\\\\server\\share\\", "", ".\\"])
def test_the_paths_of_another_machine_are_found(two_cameras, start):
    found = detected("md.json", {f"{start}east\\IMG_0001.JPG": [box()], f"{start}west\\IMG_0001.JPG": []})
    assert kinds("survey", found) == ["animal", "empty"]
    assert kinds("survey/west", found) == ["empty"]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_holds_what_the_detector_saw_in_it(mode, orientation):
    stored = Image.new(mode, (80, 40))
    stored.paste("white", (8, 8, 24, 16))
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored.save("a.jpg", exif=exif, quality=100)
    degrees = {3: 180, 6: 270, 8: 90}.get(orientation, 0) if mode == "RGB" else 0  # All that MegaDetector does.
    seen = stored.rotate(degrees, expand=True)
    left, top, right, bottom = np.divide(seen.getbbox(), seen.size * 2)
    found = detected("md.json", {"a.jpg": [box(bbox=(left, top, right - left, bottom - top))]})
    crop = np.asarray(open_image(observe("a.jpg", Detections(found))["input"][0]))
    assert crop.min() > 200 and crop.size == 16 * 8 * 3
