"""Sorting into a folder that holds earlier sortings, and the user's own files."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fgdg
from fgdg.formats.names import folder_name
from fgdg.site.sorting import sort_images

CLASSES = ["fox", "hare"]


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("card").mkdir()
    for name in ("a.jpg", "b.jpg", "c.jpg", "v.mp4"):
        Path("card", name).write_text(name)


def sort(*rows, link=False):
    """A row is a file of the card, a status, a class and perhaps a frame."""
    table = pd.DataFrame([[*row.split(), None][:4] for row in rows], columns=["path", "status", "label", "frame"])
    answers = table["label"].where(table["status"].isin(["sure", "labelled", "group"]))
    sort_images(table.assign(path="card/" + table["path"], answer=answers, error=None), CLASSES, Path("sorted"), link)
    files = (file for file in Path("sorted").rglob("[!.]*") if not file.is_dir())
    return {file.relative_to("sorted").as_posix(): file.read_text() for file in files}


@pytest.mark.parametrize("link", [False, True])
def test_sorting_neither_moves_nor_overwrites(sites, tmp_path, link):
    files = [sites.alike / "000.png", sites.novel / "000.png", sites.tinted / "000.png"]
    for _ in range(2):
        fgdg.predict(sites.model, files, sort="sorted", link=link)
    placed = list(Path("sorted").rglob("*.png"))
    assert sorted(map(Path.read_bytes, placed)) == sorted(map(Path.read_bytes, files))
    assert {file.is_symlink() for file in placed} == {link}
    with pytest.raises(fgdg.FgdgError, match="outside"):
        fgdg.predict(sites.model, sites.novel, sort=sites.novel / "inside")


def test_each_status_has_its_folder_and_a_video_goes_with_its_best_frames():
    rows = "a.jpg likely fox", "b.jpg labelled hare", "c.jpg labelled unknown", "c.jpg person -"
    frames = "v.mp4 empty - 0", "v.mp4 group canids 30", "v.mp4 unsure fox 60"
    assert sorted(sort(*rows, *frames)) == [
        *("_group/canids/v.mp4", "_likely/fox/a.jpg", "_person/c.jpg", "_unknown/c.jpg", "hare/b.jpg")
    ]


@pytest.mark.parametrize("link", [False, True])
def test_sorting_again_leaves_each_image_in_one_folder(link):
    sort("a.jpg likely fox", "b.jpg unsure fox", "c.jpg sure fox", link=link)
    found = sort("a.jpg sure fox", "b.jpg sure hare", link=link)
    assert found == {"fox/a.jpg": "a.jpg", "hare/b.jpg": "b.jpg", "fox/c.jpg": "c.jpg"}
    assert not Path("sorted/_likely").exists()


def test_what_the_user_moved_edited_or_added_stays(caplog):
    sort("a.jpg unsure fox", "b.jpg unsure fox")
    Path("sorted/stoat").mkdir()
    Path("sorted/_unsure/a.jpg").rename("sorted/stoat/mine.jpg")
    Path("sorted/_unsure/b.jpg").write_text("B.JPG")
    Path("sorted/fox").mkdir()
    Path("sorted/fox/c.jpg").write_text("other")
    expected = {"stoat/mine.jpg": "a.jpg", "_unsure/b.jpg": "B.JPG", "fox/c.jpg": "other"}
    for _ in range(2):
        found = sort("a.jpg sure fox", "b.jpg sure fox", "c.jpg sure fox")
        assert found == expected | {"fox/b.jpg": "b.jpg", "fox/c_2.jpg": "c.jpg"}
    assert "1 images stay where you put them" in caplog.text


def test_the_next_card_does_not_displace_the_only_copy_of_the_last():
    sort("a.jpg sure fox")
    Path("card/a.jpg").write_text("newer")
    assert sort("a.jpg sure hare") == {"fox/a.jpg": "a.jpg", "hare/a.jpg": "newer"}


def test_links_become_copies_and_follow_a_card_that_has_moved():
    sort("a.jpg sure fox", link=True)
    Path("card/day").mkdir()
    Path("card/a.jpg").rename("card/day/a.jpg")
    assert sort("day/a.jpg sure fox", link=True) == {"fox/a.jpg": "a.jpg"}
    assert sort("day/a.jpg sure fox") == {"fox/a.jpg": "a.jpg"}
    assert not Path("sorted/fox/a.jpg").is_symlink()


def test_a_copy_that_is_cut_short_never_has_the_images_name(monkeypatch):
    whole = shutil.copyfile

    def stop_in_the_second(image, target):
        whole(image, target)
        if image.name == "b.jpg":
            assert [file.name for file in Path("sorted").rglob("*.jpg")] == ["a.jpg"]
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "copyfile", stop_in_the_second)
        sort("a.jpg sure fox", "b.jpg sure fox")
    assert sort("a.jpg sure hare", "b.jpg sure fox") == {"hare/a.jpg": "a.jpg", "fox/b.jpg": "b.jpg"}


def test_any_class_can_name_a_folder_on_any_system():
    assert list(map(folder_name, ["<b>", "..", "_unsure", "aux", "a/b", "%3Cb%3E", "auxiliary"])) == [
        *("%3Cb%3E", "%2E%2E", "%5Funsure", "%61ux", "a%2Fb", "%253Cb%253E", "auxiliary")
    ]
    long = "狐" * 90
    assert len({Path(file).parent for file in sort(f"a.jpg sure {long}1", f"b.jpg sure {long}2")}) == 2
