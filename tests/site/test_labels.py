"""Tables of labels, as spreadsheets save them."""

from pathlib import Path

import openpyxl
import pytest

from fgdg import FgdgError
from fgdg.site.labels import read_labels

CLASSES = ["07", "=1+1", "héron", "yellow_warbler", "strain 12"]
TYPED = ["7", "'=1+1", "", " He\u0301ron ", "Yellow Warbler", "Unknown", "strain 13"]
MEANT = ["07", "=1+1", "héron", "yellow_warbler", None, "strain 13"]


@pytest.fixture(autouse=True)
def images(place_images, tmp_path, monkeypatch):
    monkeypatch.chdir(place_images(tmp_path, [f"site/{number}.png" for number in range(7)]))


def saved(labels, separator=",", encoding="utf-8"):
    rows = [("Path", "Label", "notes"), *((f"site\\{place}.png", label, "") for place, label in enumerate(labels))]
    lines = [separator.join(row) for row in [*rows, ("", "", "")]]
    Path("labels.csv").write_bytes("\r\n".join(lines).encode(encoding))
    return "labels.csv"


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_what_a_spreadsheet_does_to_a_name_is_undone(separator, encoding):
    rows = read_labels(saved(TYPED, separator, encoding), CLASSES)
    assert rows["label"].tolist() == MEANT
    assert [Path(file).stem for file in rows["file"]] == list("013456")


def test_a_word_for_no_answer_is_no_new_class():
    rows = read_labels(saved(["07", "?", "n/a", "-", "NA", "Bell\u2019s vireo"]), [*CLASSES, "NA", "Bell's vireo"])
    assert rows["label"].tolist() == ["07", "NA", "Bell's vireo"]


def test_paths_may_start_above_the_folder_that_assess_wrote(monkeypatch):
    Path("assessment").mkdir()
    Path(saved(["07"])).rename("assessment/audit.csv")
    monkeypatch.chdir("assessment")
    assert read_labels("audit.csv", CLASSES)["real"].tolist() == [str(Path("../site/0.png").resolve())]


def test_a_workbook_is_read_too():
    book = openpyxl.Workbook()
    for row in [("path", "label"), ("site/0.png", 7), ("site/1.png", None), ("site/2.png", "héron")]:
        book.active.append(row)
    book.save("labels.xlsx")
    assert read_labels("labels.xlsx", CLASSES)["label"].tolist() == ["07", "héron"]


@pytest.mark.parametrize("typed", ["yelow warbler", "yellow wrabler", "yellow warblers", "Yello Warblr"])
def test_a_misspelt_class_names_its_row(typed):
    file = saved(["07", "", typed])
    with pytest.raises(FgdgError, match=rf"row 4 of labels.csv has the label {typed}.*\n.*yellow_warbler"):
        read_labels(file, CLASSES)
    assert read_labels(file, CLASSES, new_classes=[typed])["label"].tolist() == ["07", typed]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("site/0.png,\n", "no row of labels.csv has a label"),
        ("site/0.png,07\ngone.png,07\n", "row 3 of labels.csv names gone.png"),
        ("site/0.png,07\n./site/0.png,héron\n", "row 2 of labels.csv and row 3 of labels.csv give one image different"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(rows, message):
    Path("labels.csv").write_text(f"path,label\n{rows}", encoding="utf-8")
    with pytest.raises(FgdgError, match=message):
        read_labels("labels.csv", CLASSES)
