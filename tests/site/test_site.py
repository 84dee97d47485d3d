"""The `Site` itself, as a page would use it, and what it makes of bursts and boxes."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import fgdg
from fgdg.site.opening import open_site
from fgdg.site.store import ASKED, PICKED, RANDOM, SKIPPED

pytestmark = pytest.mark.usefixtures("here")


def answer(site, sites, rows, chosen):
    return site.label(rows, site.observations["path"][rows].map(sites.truth).tolist(), chosen)


@pytest.mark.slow
def test_the_commands_give_the_rounds_and_figures_of_the_site(sites):
    pile = [sites.tinted, sites.novel]
    with open_site(sites.model, pile, folder="out") as site:
        for _ in range(2):
            answer(site, sites, site.next_round(12), ASKED)
            site.learn()
        answer(site, sites, site.next_audit(50), RANDOM)
        found = site.assessment(ask=12)
        table = site.table()
    assert (found["audited"], found["statuses"]["labelled"], "newcomer" in found["counts"]) == (50, 74, True)
    assert fgdg.assess(sites.model, pile, labels="out", ask=12)["to_label"] == found["to_label"]
    adapted = fgdg.adapt(sites.model, pile, labels="out").file
    again = fgdg.assess(adapted, pile, labels="out", ask=12)
    for key in ("accuracy", "counts", "statuses", "audit", "to_label", "labels_needed"):
        assert again[key] == found[key], key
    pd.testing.assert_frame_equal(fgdg.predict(adapted, pile, labels="out"), table, atol=1e-2)


def test_skipping_undoing_and_another_writer(sites):
    with (
        open_site(sites.model, sites.alike, folder="out") as site,
        open_site(sites.model, sites.alike, folder="out") as other,
    ):
        first = site.next_audit(5).tolist()
        site.label(first[:1], SKIPPED, RANDOM)
        step = answer(site, sites, first[1:3], RANDOM)
        assert (other.next_audit(2).tolist(), other.next_audit(9, skipped=True).tolist()) == (first[3:], first[:1])
        assert other.undo(step) == sorted(first[1:3])
        assert site.next_audit(4).tolist() == first[1:]
        site.label(first[:1], "heron of my own", PICKED)
        assert site.classes[-1] == "heron of my own"
        assert site.guesses(first[:1])["label"].isin(sites.model.task.classes).all()
        site.label(first[:1], None, PICKED)
        assert other.labels().empty


@pytest.mark.slow
def test_a_burst_is_drawn_counted_and_taught_once(sites):
    files = sorted(sites.alike.iterdir())[::3]
    Path("camera").mkdir()
    truth = {}
    for place, file in enumerate(files):
        for second in range(3 if sites.truth[str(file)] == "héron" else 1):
            exif = Image.Exif()
            exif.update({0x0110: "Trap", 0x0132: f"2024:05:01 {place // 3:02}:{place % 3 * 20:02}:{second:02}"})
            truth[str(Path(f"camera/{place}_{second}.png"))] = sites.truth[str(file)]
            Image.open(file).save(f"camera/{place}_{second}.png", exif=exif)
    found = fgdg.assess(sites.model, "camera", output="out")
    assert (found["images"], found["bursts"], len(found["audit"])) == (66, 50, 50)
    sites.fill("out/audit.csv", truth)
    assert fgdg.assess(sites.model, "camera", labels="out")["counts"]["héron"] == {"estimate": 8, "low": 8, "high": 8}
    table = sites.model.predict("camera")
    assert list(table)[-4:] == ["novelty", "burst", "camera", "time"]
    assert (table["burst"].nunique(), table["time"].min()) == (50, pd.Timestamp("2024-05-01"))
    assert fgdg.predict(sites.model, "camera", bursts="off")["burst"].nunique() == 66

    others = [path for path in truth if truth[path] == "héron" and path not in found["audit"]]
    denied = fgdg.predict(sites.model, "camera", labels=pd.DataFrame({"path": others[:1], "label": "07"}))
    burst = denied[denied["burst"] == denied["burst"][denied["path"] == others[0]].item()]
    assert (sorted(burst["status"]), burst["answer"].dropna().tolist()) == (["labelled", "unsure", "unsure"], ["07"])
    assert table["status"][burst.index].isin(["sure", "likely"]).all()
    ckpt = fgdg.adapt(sites.model, "camera", labels=pd.DataFrame({"path": others, "label": "héron"})).file
    assert fgdg.assess(ckpt, "camera", labels="out")["audited"] == 42


@pytest.fixture
def frames(sites):
    """Each image of `alike` in the corner of a grey frame, with a person, an empty frame and a frame of two."""
    Path("site").mkdir()
    files = sorted(sites.alike.iterdir())
    boxes = {f"{place}.png": [(file, "1")] for place, file in enumerate(files)}
    boxes |= {"walker.png": [(files[0], "2")], "grass.png": [], "two.png": [(files[60], "1"), (files[110], "1")]}
    images = []
    for name, own in boxes.items():
        frame = Image.effect_noise((32, 8), 40).convert("RGB")
        for place, (file, _) in enumerate(own):
            frame.paste(Image.open(file), (8 * place, 0))
        frame.save(f"site/{name}")
        found = [{"category": kind, "conf": 0.9, "bbox": [at / 4, 0, 0.25, 1]} for at, (_, kind) in enumerate(own)]
        images.append({"file": name, "detections": found})
    Path("md.json").write_text(json.dumps({"detection_categories": {"1": "animal", "2": "human"}, "images": images}))
    return {str(Path(f"site/{place}.png")): sites.truth[str(file)] for place, file in enumerate(files)}


@pytest.mark.slow
def test_an_audit_of_frames_judges_their_boxes(sites, frames):
    audit = pd.DataFrame({"path": list(frames), "label": list(frames.values()), "chosen": "at random"})[::2]
    found = fgdg.assess(sites.model, "site", labels=audit, detections="md.json")
    truth = sites.accuracy(sites.model, sorted(map(str, sites.alike.iterdir()))[::2])
    assert (found["audited"], found["accuracy"]["estimate"]) == (75, pytest.approx(truth))
    assert fgdg.assess(sites.model, "site", labels=audit)["accuracy"]["estimate"] < 0.5
    assert (found["statuses"]["person"], found["statuses"]["empty"]) == (1, 1)


@pytest.mark.slow
def test_a_lesson_on_whole_frames_does_not_audit_their_boxes(sites, frames):
    audit = pd.DataFrame({"path": list(frames), "label": list(frames.values()), "chosen": "at random"})[::2]
    ckpt = fgdg.adapt(sites.model, "site", labels=audit).file
    assert fgdg.assess(ckpt, "site", labels=audit, detections="md.json")["audited"] == 0


def test_a_pile_without_an_animal_is_listed_and_cannot_be_assessed(sites, frames):
    pile = ["site/grass.png", "site/walker.png"]
    table = fgdg.predict(sites.model, pile, detections="md.json", sort="sorted", megadetector="out.json")
    assert table["status"].tolist() == ["empty", "person"]
    for command, message in ((fgdg.assess, "no animal"), (fgdg.adapt, "too few")):
        with pytest.raises(fgdg.FgdgError, match=message):
            command(sites.model, pile, detections="md.json")


@pytest.mark.slow
def test_each_box_has_its_own_label_and_a_person_is_no_species(sites, frames, caplog):
    fgdg.assess(sites.model, "site", output="out", detections="md.json", ask=0, audit=200)
    listed = pd.read_csv("out/audit.csv", dtype=str)
    assert set(listed["path"]) == {*frames, str(Path("site/two.png"))}
    assert listed["box"].notna().all()
    labels = pd.DataFrame(
        [("site/two.png", "07", "8 0 16 8"), ("site/two.png", "<b>", ""), ("site/grass.png", "héron", "")],
        columns=["path", "label", "box"],
    )
    table = fgdg.predict(sites.model, "site", labels=labels, detections="md.json")[-4:]
    assert list(table)[-4:] == ["box", "burst", "camera", "time"]
    assert table["label"].fillna("").tolist() == ["héron", "héron", "07", ""]
    assert table["status"].eq("labelled").tolist() == [True, False, True, False]
    assert table["status"].iloc[-1] == "person"
    assert "which box" in caplog.text
    adapted = fgdg.adapt(sites.model, "site", detections="md.json")
    assert adapted.images == 152
    assert sites.accuracy(fgdg.load_model(adapted.file), sites.alike) > 0.85


def test_one_cameras_boxes_do_not_land_on_anothers_images(sites):
    for camera, name in (("east", "000.png"), ("west", "060.png")):
        Path(camera).mkdir()
        shutil.copy(sites.alike / name, f"{camera}/IMG_0001.png")
    Path("east/md.json").write_text(json.dumps({"images": [{"file": "IMG_0001.png", "detections": []}]}))
    table = fgdg.predict(sites.model, ["east", "west"], detections="east/md.json")
    assert (table["status"][0], table["label"][1]) == ("empty", "héron")
    assert fgdg.predict(sites.model, "east", detections="east/md.json")["status"].tolist() == ["empty"]
    with pytest.raises(fgdg.FgdgError, match="no animal"):
        fgdg.assess(sites.model, "east", detections="east/md.json")


def test_a_pile_whose_labels_all_teach_is_counted_by_them(sites):
    files = sorted(sites.tinted.iterdir())[::5]
    with open_site(sites.model, files) as site:
        answer(site, sites, list(range(1, 30)), ASKED)
        site.learn()
        assert site.counts() is None
        site.label([0], SKIPPED, ASKED)
        counts = site.counts().set_index("label")
        assert counts.loc[["<b>", "héron"], ["low", "high"]].to_numpy().tolist() == [[4, 5], [5, 6]]
        answer(site, sites, [0], PICKED)
        site.learn()
        assessment = site.assessment(ask=0)
    assert assessment["audited"] == 0
    assert list(assessment["counts"].values()) == [{"estimate": 5, "low": 5, "high": 5}] * 6
