"""Which labels measure a model: those drawn at random from this pile, while it has not learnt from them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import fgdg
from fgdg.evaluation.outputs import Outputs
from fgdg.images.pictures import short_digest
from fgdg.model.pile import Pile
from fgdg.site.audit import audit_length, audit_order, is_own_draw, is_spread
from fgdg.site.matching import Images
from fgdg.site.store import Key, Sample

pytestmark = pytest.mark.usefixtures("here")


def test_a_long_burst_is_drawn_no_sooner_than_a_short_one_and_shows_any_frame():
    burst = np.repeat(np.arange(4000), np.where(np.arange(4000) % 2, 5, 1))
    digests = [short_digest(str(place).encode()) for place in range(len(burst))]
    rows = pd.DataFrame({"key": digests, "content": digests, "burst": burst, "row": range(len(burst))})
    order, shown = audit_order(Pile(rows, Outputs(rows, torch.zeros(len(burst), 1))), None, [])
    assert (order[:1000] % 2).mean() == pytest.approx(0.5, abs=0.05)
    assert np.bincount((shown % 6)[1::2])[1:] / 2000 == pytest.approx([0.2] * 5, abs=0.03)


@pytest.mark.parametrize("unit", ["frames", "bursts"])
def test_a_users_sample_leans_to_neither_long_bursts_nor_short_ones(unit):
    burst = np.repeat(np.arange(4000), np.where(np.arange(4000) % 2, 5, 1))
    digests = [short_digest(str(place).encode()) for place in range(len(burst))]
    rows = pd.DataFrame({"key": digests, "content": digests, "burst": burst, "row": range(len(burst))})
    drawn = (rows if unit == "frames" else rows.drop_duplicates("burst")).sample(800, random_state=0)
    sample = Sample([Key(content, "") for content in drawn["content"]], digests)
    pile = Pile(rows, Outputs(rows, torch.zeros(len(burst), 1)))
    order, shown = audit_order(pile, Images(rows.assign(box=None, frame=None)), [sample])
    labelled = np.isin(shown[order], drawn["row"])
    first_gap = labelled.argmin()
    assert first_gap > (200 if unit == "frames" else 700)
    for length in (first_gap, 1000):
        assert (order[:length] % 2).mean() == pytest.approx(0.5, abs=0.07)


def test_a_random_sample_is_hardly_ever_refused_for_its_spread():
    draws = np.random.default_rng(0)
    assert sum(not is_spread(draws.permutation(1000) < 50) for _ in range(1000)) <= 2


@pytest.mark.slow
def test_a_sample_of_one_camera_or_the_top_of_a_sorted_one_does_not_measure(sites, caplog):
    files = sorted(map(str, sites.alike.iterdir()))
    stated = sites.table(files[::2]).assign(chosen="at random")
    assert fgdg.assess(sites.model, [sites.alike, sites.tinted], labels=stated)["audited"] == 0
    assert "not drawn from just these images" in caplog.text
    stated.loc[25:, "label"] = None
    assert fgdg.assess(sites.model, sites.alike, labels=stated)["audited"] == 0


@pytest.mark.slow
def test_a_table_that_stops_measuring_undoes_no_correction(sites):
    files = sorted(map(str, sites.alike.iterdir()))
    sites.table(files[::2]).assign(chosen="at random").to_csv("mine.csv")
    fgdg.assess(sites.model, files, labels="mine.csv", output="out")
    fgdg.assess(sites.model, files, labels=sites.table(files[:1]).assign(label="07"), output="out")
    fgdg.assess(sites.model, files[:60], labels="mine.csv", output="out")
    assert fgdg.predict(sites.model, files[0], labels="out")["answer"].item() == "07"


@pytest.mark.slow
def test_images_that_a_model_was_trained_on_do_not_audit_it(sites):
    trained = sorted(map(str, sites.source.iterdir()))
    labels = pd.DataFrame({"path": trained, "label": sites.model.predict(trained)["label"]})
    assert fgdg.assess(sites.ckpt, trained, labels=labels)["audited"] == 0
    found = fgdg.assess(sites.model, [sites.source, sites.tinted])
    assert len(found["audit"]) == 100
    assert set(found["audit"] + found["to_label"]).isdisjoint(trained)


@pytest.mark.parametrize(
    ("marks", "length"),
    [
        ("rrr....", 3),
        ("rrpr.p.", 4),
        ("r" * 10 + ".r..", 12),
        ("r" * 12 + "." * 20 + "r", 12),
        ("rr.r..r.r.r.r..rr.r", 0),
        ("pppp...", 0),
        ("ppppppp", 7),
    ],
)
def test_the_audit_is_the_first_part_of_the_order_that_has_few_gaps(marks, length):
    marks = np.array(list(marks))
    assert audit_length(marks != ".", marks == "r") == length


def test_a_sample_from_elsewhere_is_hardly_ever_taken_for_a_copy_of_the_audit():
    samples = [[short_digest(f"{seed} {place}".encode()) for place in range(20)] for seed in range(1000)]
    assert sum(map(is_own_draw, samples)) <= 4
    assert is_own_draw(sorted(samples[0], key=lambda digest: digest[16:]))


@pytest.mark.slow
def test_labels_of_ones_own_measure_only_if_stated_to_be_random_or_complete(sites, caplog):
    files = sorted(map(str, sites.tinted.iterdir()))
    some = sites.table(files[::3])
    assert fgdg.assess(sites.model, sites.tinted, labels=some)["accuracy"]["basis"] == "no labels"
    assert "a column chosen" in caplog.text
    stated = fgdg.assess(sites.model, sites.tinted, labels=some.assign(chosen="At random"), audit=60)
    assert (stated["audited"], sorted(stated["audit"][:50]), stated["audit_open"]) == (50, files[::3], 10)
    assert stated["accuracy"]["estimate"] == pytest.approx(sites.accuracy(sites.model, files[::3]))
    truth = sites.accuracy(sites.model, files)
    complete = fgdg.assess(sites.model, sites.tinted, labels=sites.table(files))
    assert complete["accuracy"] == pytest.approx({"estimate": truth, "low": truth, "high": truth, "basis": "audit"})
    assert complete["counts"]["héron"] == {"estimate": 25, "low": 25, "high": 25}


@pytest.mark.slow
def test_stating_it_later_makes_a_stored_table_measure(sites):
    some = sites.table(sorted(map(str, sites.tinted.iterdir()))[::3])
    for table, audited in ((some, 0), (some.assign(chosen="at random"), 50)):
        table.to_csv("mine.csv")
        assert fgdg.assess(sites.model, sites.tinted, labels="mine.csv", output="out")["audited"] == audited


@pytest.mark.slow
def test_an_audit_is_known_without_its_column_and_asked_images_are_none(sites):
    first = fgdg.assess(sites.model, sites.tinted, ask=20, audit=40)
    assert fgdg.assess(sites.model, sites.tinted, labels=sites.table(first["audit"]))["audited"] == 40
    assert fgdg.assess(sites.model, sites.tinted, labels=sites.table(first["to_label"]))["audited"] == 0


@pytest.mark.slow
def test_skipping_the_mistakes_earns_no_trust(sites):
    audit = fgdg.assess(sites.model, sites.tinted)["audit"]
    guessed = sites.model.predict(audit)
    right = guessed["path"][guessed["label"] == guessed["path"].map(sites.truth)]
    found = fgdg.assess(sites.model, sites.tinted, labels=sites.table(right).assign(chosen="at random"))
    assert found["accuracy"]["low"] <= sites.accuracy(sites.model, sites.tinted)
    assert found["trust"] == "low"


@pytest.mark.slow
@pytest.mark.parametrize("labels", ["out", "out/audit.csv", "copy.csv"])
def test_an_audit_certifies_neither_another_site_nor_its_own_with_that_added(sites, labels):
    fgdg.assess(sites.model, sites.alike, output="out")
    shutil.copy(sites.fill("out/audit.csv"), "copy.csv")
    assert fgdg.assess(sites.model, sites.alike, labels=labels)["audited"] == 100
    for command in (fgdg.assess, fgdg.predict):
        with pytest.raises(fgdg.FgdgError, match="none of these"):
            command(sites.model, sites.tinted, labels=labels)
    both = fgdg.assess(sites.model, [sites.alike, sites.tinted], labels=labels)
    without = fgdg.assess(sites.model, [sites.alike, sites.tinted])
    assert (both["audited"], both["accuracy"], both["thresholds"]) == (0, without["accuracy"], without["thresholds"])


@pytest.mark.slow
def test_another_site_is_refused_a_folder_that_has_labels(sites):
    fgdg.assess(sites.model, sites.novel, output="out")
    fgdg.assess(sites.model, sites.alike, output="out")
    page = Path("out/report.html").read_bytes()
    sites.fill("out/audit.csv")
    with pytest.raises(fgdg.FgdgError, match="a folder of their own"):
        fgdg.assess(sites.model, sites.tinted, output="out")
    assert Path("out/report.html").read_bytes() == page


@pytest.mark.slow
@pytest.mark.parametrize("own", [False, True])
def test_a_pile_that_has_grown_measures_again_once_the_gaps_are_labelled(sites, own):
    files = sorted(map(str, sites.alike.iterdir()))
    sites.table(files[::2]).assign(chosen="at random").to_csv("mine.csv")
    fgdg.assess(sites.model, files, output="out", labels="mine.csv" if own else None, audit=75)
    sites.fill("out/audit.csv")
    grown = [*files, sites.tinted]
    found = fgdg.assess(sites.model, grown, output="out", labels="out", audit=150)
    assert found["audited"] == 0
    listed = pd.read_csv("out/audit.csv")
    assert set(listed["path"][listed["label"].notna()]) <= set(files)
    assert listed["path"].isin(files).mean() == pytest.approx(0.5, abs=0.12)
    sites.fill("out/audit.csv")
    found = fgdg.assess(sites.model, grown, output="out", labels="out")
    assert found["audited"] >= 150
    assert found["accuracy"]["low"] <= sites.accuracy(sites.model, grown) <= found["accuracy"]["high"]


@pytest.mark.slow
def test_labels_that_a_model_was_adapted_with_do_not_audit_it(sites):
    audit = sites.table(fgdg.assess(sites.model, sites.tinted, audit=40)["audit"])
    ckpt = fgdg.adapt(sites.model, sites.tinted, labels=audit[::2]).file
    assert fgdg.assess(ckpt, sites.tinted, labels=audit)["audited"] == 20
    assert fgdg.assess(ckpt, sites.tinted, labels=audit[::2])["audited"] == 0


@pytest.mark.slow
def test_of_predicts_own_table_only_the_corrections_are_labels(sites):
    table = fgdg.predict(sites.model, sites.tinted, output="labels.csv")
    for labels in ("labels.csv", table):
        with pytest.raises(fgdg.FgdgError, match="own guesses"):
            fgdg.assess(sites.model, sites.tinted, labels=labels)
    table.loc[0, "label"] = table.loc[0, "label_2"]
    table.loc[1, "label"] = "unknown"
    table.loc[149, "answer"] = "héron"
    table.to_csv("labels.csv")
    assert fgdg.assess(sites.model, sites.tinted, labels="labels.csv")["audited"] == 0
    for model in (sites.model, fgdg.adapt(sites.model, sites.tinted).file):
        again = fgdg.predict(model, sites.tinted, labels="labels.csv")
        labelled = again["answer"][again["status"] == "labelled"]
        assert labelled.to_dict() == {0: table.loc[0, "label"], 1: "unknown", 149: "héron"}
