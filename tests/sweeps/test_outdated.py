"""A sweep never pools runs from before and after a change to the images, the labels or the user's code."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

import fgdg
from fgdg.cli import main

OWN = """
from fgdg.methods import LinearProbe
from outdated_constants import STRENGTH

class OutdatedProbe(LinearProbe):
    pass
"""
FLAGS = {"config": ["folder.yaml", "quick.yaml"], "data.root": "photos", "data.image_size": 32}
FLAGS |= {"model.backbone": "convnet", "figures.enabled": False}
MINE = "outdated_own.OutdatedProbe"


def plan(seeds, method="LinearProbe", output="swept", **options):
    content = {"flags": FLAGS, "methods": [method], "tasks": ["b"], "seeds": seeds}
    return fgdg.sweep(content, output=output, launch=False, **options)


def train(result):
    """As a scheduler would, but in this process."""
    for line in result.commands:
        main(shlex.split(line)[3:])


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, place_images):
    monkeypatch.chdir(tmp_path)
    place_images(Path("photos"), [f"{domain}/{label}/{n}.png" for domain in "ab" for label in "xy" for n in range(4)])
    Path("outdated_own.py").write_text(OWN)
    Path("outdated_constants.py").write_text("STRENGTH = 1")
    yield
    for name in ("outdated_own", "outdated_constants"):
        sys.modules.pop(name, None)
    registry = fgdg.methods.Method.registry
    registry.pop("OutdatedProbe", None)
    registry._by_path.pop(MINE, None)


def relabel(domain="a"):
    Path(f"photos/{domain}/x/0.png").rename(f"photos/{domain}/y/moved.png")


@pytest.mark.slow
def test_changed_images_or_labels_are_refused_and_copied_ones_are_not():
    train(plan([0]))
    shutil.copytree("photos", "original")
    for change, domain in (
        (relabel, "a"),
        (lambda: relabel("b"), "b"),
        (lambda: Image.new("RGB", (16, 12), "white").save("photos/a/x/1.png"), "a"),
        (lambda: shutil.copytree("photos/a", "photos/c"), "c"),
    ):
        change()
        with pytest.raises(fgdg.FgdgError, match=f"the images or labels of {domain} changed after 1 of"):
            plan([0, 1])
        shutil.rmtree("photos")
        shutil.copytree("original", "photos")
    assert plan([0, 1]).finished == 1
    relabel()
    shutil.rmtree("swept/LinearProbe")
    assert plan([0, 1]).to_start == 2


@pytest.mark.slow
def test_edited_code_is_refused_and_a_new_comment_is_not():
    train(plan([0], MINE))
    Path("outdated_own.py").write_text(f"# A comment.\n{OWN}")
    assert plan([0, 1], MINE).finished == 1
    for file, edited in (
        ("outdated_own.py", OWN.replace("pass", "scale = 2")),
        ("outdated_constants.py", "STRENGTH=2"),
    ):
        before = Path(file).read_text()
        Path(file).write_text(edited)
        with pytest.raises(fgdg.FgdgError, match="the code of outdated_own changed"):
            plan([0, 1], MINE, dry_run=True)
        Path(file).write_text(before)


@pytest.mark.slow
def test_an_unfinished_run_does_not_go_on_with_edited_code():
    plan([0], MINE)
    begun = Path("swept", MINE, "b/seed_0/version_0")
    begun.mkdir(parents=True)
    (begun / "last.ckpt").touch()
    assert plan([0], MINE).to_resume == 1
    Path("outdated_constants.py").write_text("STRENGTH = 2")
    with pytest.raises(fgdg.FgdgError, match="the code of outdated_own changed"):
        plan([0], MINE)


@pytest.mark.slow
def test_a_ledger_s_run_on_other_labels_is_trained_again_and_one_without_its_data_is_kept():
    train(plan([0]))
    plan([0], ledger="ledger.jsonl")
    assert plan([0], output="second", ledger="ledger.jsonl").finished == 1
    relabel()
    assert plan([0], output="second", ledger="ledger.jsonl").to_start == 1
    shutil.rmtree("photos")
    assert plan([0], output="second", ledger="ledger.jsonl").finished == 1


@pytest.mark.slow
def test_a_change_while_the_sweep_runs_splits_the_row():
    first, second = plan([0, 1]).commands
    main(shlex.split(first)[3:])
    relabel()
    main(shlex.split(second)[3:])
    for runs in ("swept", "swept/LinearProbe"):  # The second reads them as single runs.
        (table,) = fgdg.report(runs).tables
        assert [list(row.average) for row in table.rows] in ([[0], [1]], [[1], [0]])
        assert "the images of a changed" in fgdg.report(runs).text("markdown")


@pytest.mark.slow
def test_a_run_of_an_earlier_release_counts_and_is_watched_from_then_on():
    train(plan([0]))
    for file in (*Path("swept").rglob("results.json"), Path("swept/sweep.json")):
        content = json.loads(file.read_text())
        del content["fingerprints"]
        file.write_text(json.dumps(content))
    assert plan([0]).finished == 1
    relabel()
    with pytest.raises(fgdg.FgdgError, match="the images or labels of a changed"):
        plan([0, 1])
