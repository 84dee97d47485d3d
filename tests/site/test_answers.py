"""What `predict` says beyond the label, and the files that it exchanges with other tools."""

import json
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

import fgdg
from fgdg.cli import main


@pytest.mark.slow
def test_an_answer_is_a_class_a_group_or_nothing(sites):
    assert "sure" not in set(sites.model.predict([sites.alike, sites.novel])["status"])  # 7% are of another kind.
    table = sites.model.predict([sites.alike, *sorted(sites.novel.iterdir())[:4]])
    truth, by_status = table["path"].map(sites.truth), dict(list(table.groupby("status")))
    sure, group = by_status["sure"], by_status["group"]
    assert len(sure) > 100
    assert (sure["answer"] != truth[sure.index]).mean() <= 0.05
    assert set(zip(group["answer"], truth[group.index], strict=True)) <= {("reds", "<b>"), ("reds", "=1+1")}
    assert set(table["status"][truth == "newcomer"]) == {"unknown"}
    assert table["answer"].notna().equals(table["status"].isin(["sure", "group"]))
    assert by_status["unknown"]["novelty"].min() > sure["novelty"].max()
    assert sites.model.predict(sites.alike, max_error=0.2)["status"].eq("sure").sum() > len(sure)


@pytest.mark.slow
def test_nothing_is_sure_without_evidence_and_an_audit_earns_only_what_it_bears_out(sites):
    files = sorted(map(str, sites.alike.iterdir()))
    few = sites.model.predict(files[50:55])
    assert (set(few["status"]), few["answer"].isna().all()) == ({"likely"}, True)
    audit = sites.table(fgdg.assess(sites.model, files, audit=120)["audit"])
    assert "sure" in set(fgdg.predict(sites.model, files, labels=audit)["status"])
    swapped = {"<b>": "=1+1", "=1+1": "<b>", "héron": "yellow warbler", "blue jay": "07"}
    table = fgdg.predict(sites.model, files, labels=audit.replace({"label": swapped}))
    assert "sure" not in set(table["status"])
    assert table["status"][table["status"] != "labelled"].eq("group").mean() > 0.8


def test_a_site_has_its_own_classes_and_groups(sites, tmp_path):
    (tmp_path / "here.txt").write_text("<b>\n\n=1+1\nBlue_Jay\nostrich\n", encoding="utf-16")
    (tmp_path / "groups.csv").write_text("label;group\n<b>;warm\n'=1+1;warm\n")
    table = fgdg.predict(sites.model, sites.alike, classes=tmp_path / "here.txt", groups=tmp_path / "groups.csv")
    assert set(table.filter(regex="^label").stack()) == {"<b>", "=1+1", "blue jay"}
    assert table.filter(regex="^probability").sum(axis=1).tolist() == pytest.approx([1] * 150)
    assert set(table["coarse"]) == {"warm", "blue jay"}
    grouped = fgdg.predict(sites.model, sites.alike, groups=tmp_path / "groups.csv")  # Half are too few to earn one.
    assert set(grouped["answer"][grouped["status"] == "group"]) == {"warm"}
    assert set(table["status"][table["path"].map(sites.truth) == "héron"]) == {"unknown"}
    main(["predict", str(sites.ckpt), str(sites.alike), "--classes=[07, héron]", f"--output={tmp_path}/two.csv"])
    assert set(pd.read_csv(tmp_path / "two.csv", dtype=str)["label"]) == {"07", "héron"}
    with pytest.raises(fgdg.FgdgError, match="if you mean blue jay"):
        fgdg.predict(sites.model, sites.alike, classes=["<b>", "blue jey"])


def test_megadetectors_boxes_are_labelled_and_written_back(sites, tmp_path):
    (folder := tmp_path / "camera" / "day 1").mkdir(parents=True)
    photo = Image.new("RGB", (16, 8))
    for place, name in enumerate(("060.png", "110.png")):
        photo.paste(Image.open(sites.alike / name), (8 * place, 0))
    for name in ("two.png", "none.png"):
        photo.save(folder / name)
    boxes = [("1", 0.9, 0.0), ("1", 0.8, 0.5), ("2", 0.5, 0.0), ("1", 0.1, 0.0)]
    detections = [{"category": kind, "conf": conf, "bbox": [left, 0, 0.5, 1]} for kind, conf, left in boxes]
    images = [{"file": "day 1\\two.png", "detections": detections}, {"file": "day 1/none.png", "detections": []}]
    content = {"info": {}, "detection_categories": {"1": "animal", "2": "person"}, "images": images}
    (given := tmp_path / "md.json").write_text(json.dumps(content))

    table = fgdg.predict(sites.model, folder.parent, detections=given, megadetector=tmp_path / "out.json")
    assert table[["status", "label", "box"]].fillna("").to_numpy().tolist() == [
        *(["empty", "", ""], ["likely", "héron", "0 0 8 8"], ["likely", "blue jay", "8 0 16 8"])
    ]
    written = json.loads((tmp_path / "out.json").read_text())
    classified = [box.pop("classifications", None) for box in written["images"][0]["detections"]]
    assert [own and written["classification_categories"][own[0][0]] for own in classified] == [
        *("likely héron", "likely blue jay", None, None)
    ]
    assert written["images"] == images
    with pytest.raises(fgdg.FgdgError, match="a new file"):
        fgdg.predict(sites.model, folder.parent, detections=given, megadetector=given)


def test_whole_images_go_to_timelapse_and_label_studio(sites, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("broken.jpg").touch()
    flags = "--megadetector", "md.json", "--label_studio", "tasks.json"
    main(["predict", str(sites.ckpt), str(sites.novel), "broken.jpg", *flags])
    said = capsys.readouterr().err
    assert "0 sure (0%), 12 unknown (100%)" in said
    root = Path(said.partition("local files from ")[2].partition(", and")[0])
    written, tasks = (json.loads(Path(name).read_text()) for name in flags[1::2])
    assert written["classification_categories"] == {"0": "unknown"}
    assert (written["images"][0]["file"], written["images"][0]["detections"][0]["bbox"]) == ("000.png", [0, 0, 1, 1])
    assert (written["images"][-1]["detections"], "cannot read" in written["images"][-1]["failure"]) == (None, True)
    assert tasks[0]["data"]["image"].startswith("/data/local-files/?d=")
    assert (root / unquote(tasks[0]["data"]["image"].partition("=")[2])).samefile(sites.novel / "000.png")
    results, view = [task["predictions"][0]["result"][0] for task in tasks], ElementTree.parse("tasks.xml")
    assert [result["value"]["choices"][0] for result in results] == sites.model.predict(sites.novel)["label"].tolist()
    assert (results[0]["from_name"], results[0]["to_name"]) == tuple(map(view.find("Choices").get, ("name", "toName")))
    assert [choice.get("value") for choice in view.iter("Choice")] == [*sites.model.task.classes, "unknown"]


def test_ctrl_c_leaves_the_earlier_table_and_no_traceback(sites, tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fgdg.model.model.Model.run", interrupt)
    (file := tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(SystemExit, match="130"):
        main(["predict", str(sites.ckpt), str(sites.alike), "--output", str(file)])
    assert capsys.readouterr().err.split()[0] == "stopped"
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
