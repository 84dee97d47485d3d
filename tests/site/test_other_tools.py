"""What Timelapse and Label Studio are given."""

import copy
import json
import re
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

import fgdg
from fgdg import FgdgError
from fgdg.images.task import Task
from fgdg.site.deliveries import Deliveries
from fgdg.site.label_studio import _storage
from tests.scenes import film, scene

TASK = Task(["fox", "bell\x07", "$image"])


@pytest.fixture(autouse=True)
def site(place_images, tmp_path, monkeypatch):
    monkeypatch.chdir(place_images(tmp_path, [f"site/{name}" for name in ("a.jpg", "b.jpg", "c.jpg", "d.tif")]))


def deliver(rows, content=None, detections=None, frames=None):
    """A row is a file, a status, a label and a box. Gives MegaDetector's file, the tasks and their interface."""
    table = pd.DataFrame(rows, columns=["path", "status", "label", "box"]).assign(probability=0.25, error=None)
    table["answer"] = table["label"].where(table["status"].isin(["sure", "labelled"]))
    table["frame"] = pd.array(frames or [None] * len(rows), "Int64")
    deliveries = Deliveries(None, None, False, "md.json", "tasks.json", folders=[Path("site")], inputs=[])
    deliveries.write(table, TASK, content, detections)
    written, tasks = (json.loads(Path(name).read_text()) for name in ("md.json", "tasks.json"))
    return written, tasks, ElementTree.parse("tasks.xml")


def named(written, box):
    return [(written["classification_categories"][number], share) for number, share in box["classifications"]]


def detection(category="1", **more):
    return {"category": category, "conf": 0.9, "bbox": [0.25, 0.5, 0.5, 0.25], **more}


def test_timelapse_shows_the_images_in_doubt():
    statuses = ["unsure", "unknown", "labelled", "likely"]
    written, *_ = deliver([("site/a.jpg", status, "fox", None) for status in statuses])
    assert [named(written, box) for box in written["images"][0]["detections"]] == [
        *([("unsure", 1)], [("unknown", 1)], [("fox", 1)], [("likely fox", 0.25)])
    ]


def test_what_was_not_labelled_here_keeps_its_classes_and_nothing_labelled_is_left_out():
    ours, theirs = detection(classifications=[["0", 0.7]]), detection(classifications=[["0", 0.6]], frame_number=3)
    images = [
        {"file": "D:\\survey\\site\\a.jpg", "detections": [ours]},
        {"file": "D:\\survey\\other\\v.mp4", "detections": [theirs]},
        {"file": "D:\\survey\\site\\b.jpg", "failure": "Failure image access"},
    ]
    content = {
        "info": {"classifier_metadata": {"typical_classification_threshold": 0.75}},
        "classification_categories": {"0": "elk"},
        "classification_category_descriptions": {"0": "cervidae"},
        "images": images,
    }
    rows = [("site/a.jpg", "sure", "fox", "4 6 12 9"), *((f"site/{name}.jpg", "sure", "fox", None) for name in "bc")]
    written, *_ = deliver(rows, content, [ours, None, None])
    assert [named(written, image["detections"][0])[0][0] for image in written["images"]] == ["fox", "elk", "fox", "fox"]
    assert written["images"][3]["file"] == "D:/survey/site/c.jpg"
    assert "failure" not in written["images"][2]
    assert list(written["info"]) == ["classifier"]
    assert written["classification_category_descriptions"].keys() == written["classification_categories"].keys()


def test_a_detectors_own_results_are_no_output():
    Path("md.json").write_text(json.dumps({"images": [{}] * 5000, "info": {"detector": "md_v5a.0.0.pt"}}))
    with pytest.raises(FgdgError, match="holds a detector's results"):
        deliver([("site/a.jpg", "sure", "fox", None)])


def test_label_studio_gets_each_box_and_each_empty_image():
    boxes = [detection(), detection("2")]
    content = {"images": [{"file": "a.jpg", "detections": boxes}, {"file": "b.jpg", "detections": []}]}
    rows = [("site/a.jpg", "unsure", "fox", "4 6 12 9"), ("site/a.jpg", "person", None, "0 0 4 4")]
    _, tasks, view = deliver([*rows, ("site/b.jpg", "empty", None, None)], content, [*boxes, None])
    (animal, person), nothing = (task["predictions"][0]["result"] for task in tasks)
    assert animal["value"] == {"rectanglelabels": ["fox"], "x": 25, "y": 50, "width": 50, "height": 25, "rotation": 0}
    assert (animal["id"], person["value"]["rectanglelabels"], nothing) == ("box-4-6-12-9", ["person"], [])
    offered = [label.get("value") for label in view.find("RectangleLabels")]
    assert offered == ["fox", "bell\\x07", "\\x24image", "person", "unknown"]


def test_label_studio_gets_a_box_as_it_lies_in_the_upright_image():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (16, 12)).save("site/a.jpg", exif=exif)
    boxes = [detection()]
    content = {"images": [{"file": "a.jpg", "detections": boxes}]}
    _, (task,), _ = deliver([("site/a.jpg", "sure", "fox", "3 4 6 12")], content, boxes)
    value = task["predictions"][0]["result"][0]["value"]
    assert [value[name] for name in ("x", "y", "width", "height")] == [25, 25, 25, 50]


def test_label_studio_is_served_what_a_browser_shows(caplog):
    with caplog.at_level("INFO", "fgdg"):
        _, tasks, _ = deliver([("site/a.jpg", "sure", "fox", None), ("site/d.tif", "sure", "bell\x07", None)])
    root, *storages = map(Path, re.search("from (.*), and add (.*) and (.*) as a source", caplog.text).groups())
    files = [root / unquote(task["data"]["image"].partition("=")[2]) for task in tasks]
    assert files[0].samefile("site/a.jpg")
    with Image.open(files[1]) as preview:
        assert (preview.format, preview.size) == ("JPEG", (16, 12))
    assert all(file.is_relative_to(storage) for file, storage in zip(files, storages, strict=True))
    assert "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true" in caplog.text


@pytest.mark.parametrize(
    ("other", "storage"), [("C:/traps/b/1.jpg", "C:/traps"), ("C:/b/1.jpg", None), ("D:/traps/a/1.jpg", None)]
)
def test_no_storage_is_a_whole_disk_or_spans_two(other, storage):
    files = [PureWindowsPath("C:/traps/a/1.jpg"), PureWindowsPath(other)]
    assert _storage(files) == (storage and PureWindowsPath(storage))


def test_a_video_is_one_entry_for_timelapse_and_a_task_for_each_frame():
    film([scene(number) for number in range(4)], "site/clip.mp4", rate=2)
    written, tasks, _ = deliver([("site/clip.mp4", "sure", "fox", None)] * 2, frames=[1, 3])
    (video,) = written["images"]
    assert (video["file"], video["frame_rate"], video["frames_processed"]) == ("clip.mp4", 2, [1, 3])
    assert [box["frame_number"] for box in video["detections"]] == [task["data"]["frame"] for task in tasks] == [1, 3]
    assert len({preview.read_bytes() for preview in Path("_previews").rglob("*.jpg")}) == 2


def test_a_model_without_statuses_is_not_called_sure(sites):
    model = copy.copy(sites.model)
    model.reference = None
    fgdg.predict(model, sites.novel, label_studio="tasks.json")
    assert {task["data"]["status"] for task in json.loads(Path("tasks.json").read_text())} == {"unsure"}
