"""The site's folder: rounds by tables, and labels that are never lost."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fgdg
from fgdg.site.opening import open_site
from fgdg.site.store import PICKED

pytestmark = pytest.mark.usefixtures("here")
SMALL = {"output": "out", "ask": 10, "audit": 40}


def labelled(model, images, labels="out"):
    table = fgdg.predict(model, images, labels=labels)
    table = table[table["status"] == "labelled"]
    assert table["label"].tolist() == table["answer"].tolist()
    return dict(zip(table["path"], table["answer"], strict=True))


def edit(file, row, label):
    table = pd.read_csv(file, dtype=str)
    table.loc[row, "label"] = label
    table.to_csv(file, index=False)
    return table["path"][row]


@pytest.mark.slow
def test_each_round_asks_for_other_images_and_every_table_is_kept(sites):
    asked = [fgdg.assess(sites.model, sites.tinted, **SMALL)["to_label"]]
    audit = pd.read_csv("out/audit.csv")["path"].tolist()
    for number in (1, 2):
        edit(sites.fill("out/to_label.csv"), 0, None)
        filled = Path("out/to_label.csv").read_bytes()
        for _ in range(2):
            found = fgdg.assess(sites.model, sites.tinted, labels="out", **SMALL)
        assert Path(f"out/to_label_{number}.csv").read_bytes() == filled
        assert (pd.read_csv("out/to_label.csv")["path"].tolist(), found["audit"]) == (found["to_label"], audit)
        asked.append(found["to_label"])
    assert len({*asked[0], *asked[1], *asked[2], *audit}) == 70
    assert labelled(sites.model, sites.tinted) == {path: sites.truth[path] for path in asked[0][1:] + asked[1][1:]}
    assert found["audited"] == 0


@pytest.mark.slow
def test_the_commands_of_release_0_2_work_in_either_order(sites):
    fgdg.assess(sites.model, sites.tinted, **SMALL)
    filled = {file: Path(sites.fill(file)).read_bytes() for file in ("out/audit.csv", "out/to_label.csv")}
    assert fgdg.assess(sites.model, sites.tinted, labels="out/audit.csv", output="out")["audited"] == 40
    adapted = fgdg.adapt(sites.model, sites.tinted, labels="out/to_label.csv")
    assert adapted.labelled == 10
    found = fgdg.assess(adapted.file, sites.tinted, labels="out/audit.csv", output="out")
    assert (found["audited"], found["accuracy"]) == (40, adapted.on_audit[1]._asdict())
    assert {file: Path(file).read_bytes() for file in filled} == filled
    assert fgdg.adapt(sites.model, sites.tinted, labels="out", output="a.ckpt").labelled == 10
    assert fgdg.adapt(sites.model, sites.tinted, labels="out/audit.csv", output="b.ckpt").labelled == 50


@pytest.mark.slow
@pytest.mark.parametrize("taken_in", [False, True])
def test_labels_follow_photographs_that_swap_their_names_and_move(sites, taken_in):
    shutil.copytree(sites.tinted, "card")
    fgdg.assess(sites.model, "card", **SMALL)
    truth = {str(Path("card", Path(file).name)): name for file, name in sites.truth.items() if "tinted" in file}
    sites.fill("out/audit.csv", truth)
    before = fgdg.assess(sites.model, "card", labels="out", output="out" if taken_in else None)
    Path("card").rename("old")
    Path("card").mkdir()
    for file in Path("old").iterdir():
        file.rename(f"card/{149 - int(file.stem):03}.png")
    Path("out").rename("moved")
    assert fgdg.assess(sites.model, "card", output="moved", labels="moved")["accuracy"] == before["accuracy"]
    found = labelled(sites.model, "card", "moved")
    assert len(found) == 40
    assert found == {path: truth[str(Path(f"card/{149 - int(Path(path).stem):03}.png"))] for path in found}


@pytest.mark.slow
def test_the_latest_correction_wins_wherever_it_was_made(sites):
    fgdg.assess(sites.model, sites.alike, **SMALL)
    first = edit(sites.fill("out/to_label.csv"), 0, "07")
    with open_site(sites.model, sites.alike, folder="out") as site:
        site.label(site.observations.index[site.observations["path"] == first], "héron", PICKED)
    fgdg.assess(sites.model, sites.alike, labels="out", **SMALL)
    second = edit("out/to_label_1.csv", 1, "unknown")
    third = edit("out/to_label_1.csv", 2, None)
    found = labelled(sites.model, sites.alike)
    assert (found[first], found[second], third in found, len(found)) == ("héron", "unknown", False, 9)


@pytest.mark.slow
def test_a_longer_audit_keeps_its_labels_and_a_workbook_is_read(sites):
    fgdg.assess(sites.model, sites.alike, **SMALL)
    table = pd.read_csv("out/audit.csv")
    table.assign(label=table["path"].map(sites.truth).replace("=1+1", "'=1+1")).to_excel("out/audit.xlsx")
    found = fgdg.assess(sites.model, sites.alike, output="out", labels="out", audit=60)
    assert (found["audited"], found["audit_open"], Path("out/audit_1.xlsx").exists()) == (40, 20, True)
    assert pd.read_csv("out/audit.csv")["label"].notna().tolist() == [True] * 40 + [False] * 20
    fgdg.assess(sites.model, sites.alike, labels="out", **SMALL)
    assert len(pd.read_csv("out/audit.csv")) == 60


@pytest.mark.slow
def test_a_table_filled_in_under_another_column_is_not_replaced(sites):
    fgdg.assess(sites.model, sites.alike, **SMALL)
    pd.read_csv("out/audit.csv").assign(species="fox").to_csv("out/audit.csv")
    edited = Path("out/audit.csv").read_bytes()
    with pytest.raises(fgdg.FgdgError, match="fill in the column label"):
        fgdg.assess(sites.model, sites.alike, labels="out", **SMALL)
    fgdg.assess(sites.model, sites.alike, output="out")
    assert edited in [file.read_bytes() for file in Path("out").iterdir()]


@pytest.mark.slow
def test_predict_and_adapt_do_not_write_to_the_folder(sites):
    fgdg.assess(sites.model, sites.alike, **SMALL)
    sites.fill("out/to_label.csv")
    before = {file: file.read_bytes() for file in Path("out").iterdir()}
    assert len(labelled(sites.model, sites.alike)) == fgdg.adapt(sites.model, sites.alike, labels="out").labelled == 10
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before


@pytest.mark.slow
def test_a_folder_gives_its_labels_and_their_history_to_another(sites):
    fgdg.assess(sites.model, sites.alike, **SMALL)
    sites.fill("out/audit.csv")
    fgdg.assess(sites.model, sites.alike, labels="out", output="second")
    shutil.rmtree("out")
    assert fgdg.assess(sites.model, sites.alike, output="second")["audited"] == 40
