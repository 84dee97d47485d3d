"""Tables of labels, as spreadsheets and Label Studio save them."""

import json
import os
import shutil
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import fgdg
from fgdg import FgdgError
from fgdg.site.labels import known_names, read_labels

pytestmark = pytest.mark.usefixtures("here")

CLASSES = ["07", "=1+1", "héron", "yellow_warbler", "strain 12"]
TYPED = ["7", "'=1+1", "", " He\u0301ron ", "Yellow Warbler", "Unknown", "strain 13"]
MEANT = ["07", "=1+1", None, "héron", "yellow_warbler", "unknown", "strain 13"]


def saved(labels, separator=",", encoding="utf-8"):
    rows = [("Path", "Label", "notes"), *((f"site\\{place}.png", label, "") for place, label in enumerate(labels))]
    lines = [separator.join(row) for row in [*rows, ("", "", "")]]
    Path("labels.csv").write_bytes("\r\n".join(lines).encode(encoding))
    return "labels.csv"


def read(file, classes=CLASSES):
    return read_labels(Path(file), known_names(classes))["label"].tolist()


@pytest.fixture
def labelled(sites):
    """The labels that `predict` takes for the files of two cameras, which number them alike."""
    for camera, start in (("east", 0), ("west", 50)):
        Path(camera, "site").mkdir(parents=True)
        for place in range(3):
            shutil.copy(sites.alike / f"{start + place:03}.png", f"{camera}/site/{place}.png")

    def predict(images, labels):
        table = fgdg.predict(sites.model, images, labels=labels)
        table = table[table["status"] == "labelled"]
        return {Path(path).as_posix(): label for path, label in zip(table["path"], table["label"], strict=True)}

    return predict


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_what_a_spreadsheet_does_to_a_name_is_undone(separator, encoding):
    assert read(saved(TYPED, separator, encoding)) == MEANT


def test_a_word_for_no_answer_is_no_new_class():
    found = read(saved(["07", "?", "n/a", "-", "NA", "Bell\u2019s vireo"]), [*CLASSES, "NA", "Bell's vireo"])
    assert found == ["07", None, None, None, "NA", "Bell's vireo"]


def test_a_workbook_is_read_too():
    book = openpyxl.Workbook()
    for row in [("path", "label"), ("site/0.png", 7), ("site/1.png", None), ("site/2.png", "héron")]:
        book.active.append(row)
    book.save("labels.xlsx")
    assert read("labels.xlsx") == ["07", None, "héron"]


@pytest.mark.parametrize("typed", ["yelow warbler", "yellow wrabler", "yellow warblers", "Yello Warblr"])
def test_a_misspelt_class_names_its_row(typed):
    file = saved(["07", "", typed])
    with pytest.raises(FgdgError, match=rf"row 4 of labels.csv has the label {typed}.*\n.*yellow_warbler"):
        read(file)
    assert read(file, [*CLASSES, typed]) == ["07", None, typed]


def test_the_pile_decides_where_the_paths_start_and_a_tie_is_refused(labelled, monkeypatch):
    shutil.move(saved(["07"]), "west")
    Path("west/out").mkdir()
    shutil.copy("west/labels.csv", "west/out")
    monkeypatch.chdir("east")
    for table in ("../west/labels.csv", "../west/out/labels.csv"):
        assert labelled("../west", table) == {"../west/site/0.png": "07"}
        with pytest.raises(FgdgError, match=r"could be site.0.png or .*west.site.0.png"):
            labelled(["site", "../west"], table)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("site/0.png,\n", "no row of west.labels.csv has a label"),
        ("site/0.png,07\ngone.png,07\n", "row 3 of west.labels.csv names gone.png"),
        ("site/0.png,07\nsite/1.png,07\nwest/site/2.png,07\n", "row 4 .*\n.*all must start from one folder"),
        ("site/0.png,07\n./site/0.png,héron\n", "row 2 of .* and row 3 of .* give one image different"),
        ("east/site/0.png,07\n", "labels none of these images"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(labelled, rows, message):
    Path("west/labels.csv").write_text(f"path,label\n{rows}", encoding="utf-8")
    with pytest.raises(FgdgError, match=message):
        labelled("west", "west/labels.csv")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_utf_8_comes_back(labelled, sites):
    Path("east/site/0.png").rename(os.fsdecode(b"east/site/caf\xe9.png"))
    fgdg.assess(sites.model, "east", output="out", ask=0)
    pd.read_csv("out/audit.csv").assign(label="07").to_csv("out/audit.csv")
    shutil.copy("out/audit.csv", "copy.csv")
    assert len(labelled("east", "out")) == len(labelled("east", "copy.csv")) == 3


def test_label_studios_exports_come_back_in(labelled, sites):
    fgdg.predict(sites.model, "east", label_studio="tasks.json")
    with pytest.raises(FgdgError, match=r"no row of tasks.json has a label"):
        labelled("east", "tasks.json")
    tasks = json.loads(Path("tasks.json").read_text())
    result = tasks[0]["predictions"][0]["result"][0] | {"value": {"choices": ["héron"]}}
    tasks[0]["annotations"] = [{"result": [result], "was_cancelled": False}]
    tasks[1]["annotations"] = [{"result": [result], "was_cancelled": True}]
    flat = [tasks[0]["data"] | {"label": "héron", "annotation_id": 1}, tasks[1]["data"]]
    Path("full.json").write_text(json.dumps(tasks))
    Path("min.json").write_text(json.dumps(flat))
    pd.DataFrame(flat).to_csv("export.csv", index=False)
    for export in ("full.json", "min.json", "export.csv"):
        assert labelled("east", export) == {"east/site/0.png": "héron"}


def test_a_box_of_label_studio_is_known_by_its_id_or_its_sides():
    sides = {"x": 25, "y": 0, "width": 25, "height": 50, "rectanglelabels": ["07"]}
    size = {"original_width": 32, "original_height": 16}
    results = [{"from_name": "label", "id": name, "value": sides, **size} for name in ("box--1-0-9-8", "x7Qa", "whole")]
    tasks = [
        {"data": {"path": "a.png"}, "annotations": [{"result": results}]},
        {"path": "a.png", "label": [sides | size]},
    ]
    Path("export.json").write_text(json.dumps(tasks))
    parts = read_labels(Path("export.json"), known_names(CLASSES))["part"]
    assert parts.tolist() == ["-1 0 9 8", "8 0 16 8", "", "8 0 16 8"]


@pytest.mark.parametrize("text", ['{"images": []}', "[1]", "[" * 100_000, '[{"label": "07"}]'], ids=range(4))
def test_other_json_is_refused(text):
    Path("export.json").write_text(text)
    with pytest.raises(FgdgError, match="Label Studio's JSON export"):
        read("export.json")
