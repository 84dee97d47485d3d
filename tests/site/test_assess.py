import re
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest

import fgdg
from fgdg.cli import main
from fgdg.formats.assessment import read_assessment


class Page(HTMLParser):
    """The text inside each kind of tag, and every address."""

    def __init__(self, file):
        super().__init__()
        self.texts, self.addresses, self.tag = {}, [], None
        self.feed(Path(file).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        if tag != "span":
            self.tag = tag
            self.texts.setdefault(tag, []).append("")
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_endtag(self, tag):
        self.tag = self.tag if tag == "span" else None

    def handle_data(self, data):
        if self.tag:
            self.texts[self.tag][-1] += data


@pytest.mark.slow
def test_trust_is_high_on_images_like_the_source_and_low_after_a_shift(sites):
    for folder, trust in ((sites.alike, "high"), (sites.tinted, "low")):
        found, truth = fgdg.assess(sites.model, folder), sites.accuracy(sites.model, folder)
        assert (found["trust"], found["accuracy"]["basis"], found["images"]) == (trust, "no labels", 150)
        assert found["accuracy"]["low"] <= truth <= found["accuracy"]["high"]
        counts = sites.model.predict(folder)["status"].value_counts()
        assert found["statuses"] == {status: counts.get(status, 0) for status in found["statuses"]}
    assert found["source_val"] == fgdg.load_run(sites.ckpt.parent).results["val"]["top1"]


@pytest.mark.slow
def test_the_page_stands_alone_and_names_no_folder(sites, tmp_path, capsys):
    home = shutil.copytree(sites.alike, tmp_path / "my_home" / "rhino_pool").parent
    ckpt = fgdg.adapt(sites.ckpt, home / "rhino_pool", output=home / "site.ckpt").file
    (home / "here.txt").write_text("\n".join(sites.model.task.classes), encoding="utf-8")
    main(["assess", str(ckpt), str(home / "rhino_pool"), f"--output={home}/my_out", f"--classes={home}/here.txt"])
    page = Page(home / "my_out/report.html")
    assert page.texts["h1"] == capsys.readouterr().out.splitlines()[:1]
    assert {"<b>", "=1+1", "héron"} <= set(page.texts["td"])
    assert page.addresses
    assert all(address.startswith("data:image/jpeg") for address in page.addresses)
    assert page.texts["pre"][0] == "fgdg assess CKPT IMAGES --classes CLASSES --output FOLDER --labels FOLDER"
    assert not re.search("my_home|rhino_pool|my_out", (home / "my_out/report.html").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_printed_commands_close_the_loop(sites, here, capsys):
    def run(words):
        main(words)
        lines = capsys.readouterr().out.splitlines()
        return [shlex.split(line)[1:] for line in lines if line.strip().startswith("fgdg ")]

    shutil.copy(sites.ckpt, "it's $mine.ckpt")
    measure, adapt, assess, predict = run(
        ["assess", "it's $mine.ckpt", str(sites.alike), "--output", "a b", "--ask", "12", "--audit", "60"]
    )
    run(predict)
    asked, audit = (pd.read_csv(f"a b/{name}.csv") for name in ("to_label", "audit"))
    assert (len(asked), len(audit), list(audit)) == (12, 60, ["path", "label", "chosen"])
    assert pd.concat([asked, audit])["label"].isna().all()
    assert set(asked["path"]).isdisjoint(audit["path"])
    assert len(set(asked["path"].map(sites.truth))) == 6
    assert len(set(audit["path"][:20].map(sites.truth))) > 4

    sites.fill("a b/audit.csv")
    run(measure)
    found = read_assessment(Path("a b/assessment.json"))
    assert (found["accuracy"]["basis"], found["audited"], len(found["audit"])) == ("audit", 60, 60)
    assert found["accuracy"]["estimate"] == pytest.approx(sites.accuracy(sites.model, audit["path"].tolist()))
    assert all(count["low"] <= 25 <= count["high"] for count in found["counts"].values())
    assert "95% interval" in Page("a b/report.html").texts["th"]

    sites.fill("a b/to_label.csv")
    run(adapt)
    for command in run(assess):
        run(command)
    assert fgdg.load_model("site.ckpt").task.adapted_to == ["alike"]
    assert pd.read_csv("predictions.csv")["status"].eq("labelled").sum() == 72


@pytest.mark.parametrize("count", [1, 3])
def test_a_handful_of_images_and_a_broken_one_get_a_page(sites, tmp_path, count):
    (tmp_path / "broken.jpg").touch()
    files = [*sorted(sites.novel.iterdir())[:count], tmp_path / "broken.jpg"]
    found = fgdg.assess(sites.model, files, output=tmp_path)
    assert (found["images"], found["unreadable"], found["trust"]) == (count, 1, "low")
    assert len(Page(tmp_path / "report.html").addresses) == count
