import json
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


def labels_of(sites, paths):
    return pd.DataFrame({"path": paths, "label": [sites.truth[path] for path in paths]})


def test_trust_is_high_on_images_like_the_source_and_low_after_a_shift(sites):
    for folder, trust in ((sites.alike, "high"), (sites.tinted, "low")):
        found, truth = fgdg.assess(sites.model, folder), sites.accuracy(sites.model, folder)
        assert (found["trust"], found["accuracy"]["basis"], found["images"]) == (trust, "no labels", 150)
        assert found["accuracy"]["low"] <= truth <= found["accuracy"]["high"]
        counts = sites.model.predict(folder)["status"].value_counts()
        assert found["statuses"] == {status: counts.get(status, 0) for status in found["statuses"]}
    assert found["source_val"] == fgdg.load_run(sites.ckpt.parent).results["val"]["top1"]


def test_the_page_stands_alone_and_its_commands_close_the_loop(sites, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sites.ckpt, "it's $mine.ckpt")
    main(["assess", "it's $mine.ckpt", str(sites.alike), "--output", "a b", "--ask", "12", "--audit", "60"])
    page, first = Page("a b/report.html"), read_assessment(Path("a b/assessment.json"))
    assert page.texts["h1"] == capsys.readouterr().out.splitlines()[:1]
    assert {"<b>", "=1+1", "héron"} <= set(page.texts["td"])
    assert page.addresses
    assert all(address.startswith("data:image/jpeg") for address in page.addresses)
    asked, audit = (pd.read_csv(f"a b/{name}.csv") for name in ("to_label", "audit"))
    assert (len(asked), len(audit), list(audit)[:2]) == (12, 60, ["path", "label"])
    assert pd.concat([asked, audit])["label"].isna().all()
    assert set(asked["path"]).isdisjoint(audit["path"])
    assert len(set(asked["path"].map(sites.truth))) == 6
    assert len(set(audit["path"][:20].map(sites.truth))) > 4

    filled = [Path(sites.fill(f"a b/{name}.csv")).read_bytes() for name in ("to_label", "audit")]
    for command in page.texts["pre"]:
        main(shlex.split(command)[1:])
    assert [Path(f"a b/{name}.csv").read_bytes() for name in ("to_label", "audit")] == filled
    assert fgdg.load_model("adapted.ckpt").task.adapted_to == ["alike"]
    assert len(pd.read_csv("predictions.csv")) == 150
    second = json.loads(Path("a b/assessment.json").read_text())
    assert (second["accuracy"]["basis"], second["audited"]) == ("audit", 60)
    assert second["accuracy"]["estimate"] == sites.accuracy(sites.model, audit["path"].tolist())
    assert second["thresholds"] != first["thresholds"]


def test_only_a_random_sample_measures_the_accuracy(sites):
    first = fgdg.assess(sites.model, sites.tinted, ask=20, audit=40)

    def audited(paths):
        return fgdg.assess(sites.model, sites.tinted, ask=20, audit=40, labels=labels_of(sites, paths))

    assert audited(first["to_label"][:15])["accuracy"] == first["accuracy"]
    assert audited(first["to_label"] + first["audit"])["audited"] == 40
    everything = sorted(map(str, sites.tinted.iterdir()))
    assert set(everything[::3]) & set(first["to_label"])
    assert audited(everything[::3])["audited"] == 50
    truth = sites.accuracy(sites.model, sites.tinted)
    assert audited(everything)["accuracy"] == {"estimate": truth, "low": truth, "high": truth, "basis": "audit"}


def test_labels_that_a_model_was_adapted_with_do_not_audit_it(sites, tmp_path):
    audit = labels_of(sites, fgdg.assess(sites.model, sites.tinted, audit=40)["audit"])
    ckpt = fgdg.adapt(sites.model, sites.tinted, labels=audit[::2], output=tmp_path / "new.ckpt").file
    assert fgdg.assess(ckpt, sites.tinted, labels=audit)["audited"] == 20
    with pytest.raises(fgdg.FgdgError, match="adapted with those labels"):
        fgdg.predict(ckpt, sites.tinted, labels=audit[::2])


@pytest.mark.parametrize("count", [1, 3])
def test_a_handful_of_images_and_a_broken_one_get_a_page(sites, tmp_path, count):
    (tmp_path / "broken.jpg").touch()
    files = [*sorted(sites.novel.iterdir())[:count], tmp_path / "broken.jpg"]
    found = fgdg.assess(sites.model, files, output=tmp_path)
    assert (found["images"], found["unreadable"], found["trust"]) == (count, 1, "low")
    assert len(Page(tmp_path / "report.html").addresses) == count
