"""Files that release 0.2 stored give the results that it gave. `make_release_0_2.py` made them.

What a model computes must never change. What it will stand by is a policy, and has tests of its own.
"""

import io
import json
from pathlib import Path

import numpy as np
import open_clip
import pandas as pd
import pytest

import fgdg
from fgdg.cli import main
from tests.released import golden
from tests.released.golden import ASSESSED, CHECKPOINTS, EXPORTED

POLICY = ["answer", "status"]
QUICK = CHECKPOINTS["quick"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    golden.unpack("0_2", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(open_clip.factory._MODEL_CONFIGS, "Tiny", golden.TINY_CLIP)
    monkeypatch.setitem(open_clip.pretrained._PRETRAINED, "Tiny", golden.TINY_CLIP_TAGS)


def stored(name):
    return json.loads(Path(f"then/{name}.json").read_text())


def predicted(ckpt, *flags):
    main(["predict", ckpt, "site", "--output", "now.csv", *flags])
    return pd.read_csv("now.csv")


def reported(runs, capsys):
    capsys.readouterr()
    main(["report", runs, "--format", "csv"])
    return pd.read_csv(io.StringIO(capsys.readouterr().out))


def assert_same_figures(now, then):
    for key in ("images", "unreadable", "audited", "adapted_to"):
        assert now[key] == then[key], key
    for key in ("source_val", "signals", "accuracy"):
        assert now[key] == pytest.approx(then[key], abs=1e-3), key


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_gives_the_logits_that_it_gave(name):
    now = golden.logits(fgdg.load_model(CHECKPOINTS[name]))
    np.testing.assert_allclose(now, stored(f"{name}_logits"), atol=1e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_gives_the_labels_probabilities_and_novelty_that_it_gave(name):
    then = pd.read_csv(f"then/{name}.csv")
    now = predicted(CHECKPOINTS[name])
    assert list(now.columns[: len(then.columns)]) == list(then.columns)
    computed = then.drop(columns=POLICY, errors="ignore")
    pd.testing.assert_frame_equal(now[computed.columns], computed, atol=1e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ASSESSED)
def test_a_checkpoint_is_assessed_with_the_figures_that_it_had(name):
    assert_same_figures(fgdg.assess(CHECKPOINTS[name], "site"), stored(f"{name}_assessed"))


@pytest.mark.slow
def test_a_checkpoint_of_release_0_1_is_calibrated_and_assessed_as_it_was(tmp_path, monkeypatch):
    then = stored("release_0_1_assessed")
    golden.unpack("0_1", tmp_path / "older")
    monkeypatch.chdir(tmp_path / "older")
    main(["calibrate", "erm/version_0/best.ckpt", "--output", "calibrated.ckpt"])
    assert_same_figures(fgdg.assess("calibrated.ckpt", "photos/c"), then)


@pytest.mark.slow
@pytest.mark.parametrize("labels", ["assessment/audit.csv", "assessment"])
def test_a_filled_audit_measures_what_it_measured(labels):
    main(["assess", QUICK, "site", "--labels", labels, "--output", "assessment", "--ask", "10", "--audit", "20"])
    now = json.loads(Path("assessment/assessment.json").read_text())
    then = stored("audited")
    # The interval holds whenever an audit stops, which makes it wider.
    assert now["accuracy"]["low"] <= then["accuracy"]["low"] < then["accuracy"]["high"] <= now["accuracy"]["high"]
    then["accuracy"] |= {end: now["accuracy"][end] for end in ("low", "high")}
    assert_same_figures(now, then)


@pytest.mark.slow
def test_a_folder_is_taken_over_with_its_audit_and_follows_its_images():
    audit = pd.read_csv("assessment/audit.csv")
    first = fgdg.assess(QUICK, "site", output="assessment", labels="assessment", audit=20)
    assert (first["audit"], first["statuses"]["labelled"]) == (audit["path"].tolist(), 30)
    Path("site").rename("moved")
    assert fgdg.assess(QUICK, "moved", output="assessment")["accuracy"] == first["accuracy"]


@pytest.mark.slow
def test_a_folders_audit_does_not_measure_a_pile_that_has_grown_since():
    for _ in range(2):
        found = fgdg.assess(QUICK, ["site", "photos/woodcut"], output="assessment", labels="assessment/audit.csv")
        assert (found["audited"], found["statuses"]["labelled"]) == (0, 30)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quick", "fact"])
def test_a_filled_table_adapts_a_checkpoint_about_as_well_as_it_did(name):
    main(["adapt", CHECKPOINTS[name], "site", "--labels", "assessment/to_label.csv", "--output", "now.ckpt"])
    now, then = map(fgdg.load_model, ("now.ckpt", CHECKPOINTS[f"adapted_{name}"]))
    assert now.task.classes == then.task.classes
    audit = pd.read_csv("assessment/audit.csv")
    right_now, right_then = ((model.predict(audit["path"])["label"] == audit["label"]).sum() for model in (now, then))
    assert right_now >= right_then - 2


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORTED)
def test_a_checkpoint_exports_as_it_did(name):
    main(["export", CHECKPOINTS[name], "--output", "model.onnx"])
    now = golden.onnx_content("model.onnx")
    then = stored(f"{name}_exported")
    for output in ("logits", "probabilities"):
        np.testing.assert_allclose(now.pop(output), then.pop(output), atol=1e-4, rtol=1e-4)
    assert now == then


@pytest.mark.slow
def test_a_run_resumes_to_the_weights_that_the_release_reached():
    last = CHECKPOINTS["last"]
    main(["fit", "--ckpt_path", last, *golden.RESUME.split(), "--trainer.default_root_dir", "runs/hssh"])
    assert np.abs(np.subtract(stored("resumed"), stored("last_logits"))).max() > 0.1
    np.testing.assert_allclose(golden.logits(fgdg.load_model(last)), stored("resumed"), atol=1e-2)


@pytest.mark.parametrize("name", ["quick", "fact"])
def test_a_run_opens_and_scores_as_it_did(name):
    run = fgdg.load_run(f"runs/{name}")
    assert fgdg.evaluate(run.model, "photos/woodcut")["top1"] == run.results["targets"]["woodcut"]["top1"]


@pytest.mark.parametrize(("runs", "table"), [("runs", "runs"), ("ledger.jsonl", "ledger")])
def test_runs_and_ledgers_give_their_tables(runs, table, capsys):
    then = pd.read_csv(f"then/{table}.csv")
    pd.testing.assert_frame_equal(reported(runs, capsys)[then.columns], then)


def test_a_sweep_finds_its_runs_in_the_ledger_and_never_takes_them_for_those_of_a_new_default():
    assert fgdg.sweep("sweep.yaml", ledger="ledger.jsonl", dry_run=True).finished == 2
    methods = "{ERM: {model: ERM}, HSSH: {model: HSSH, model.new_style: rotate}}"
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("[ERM, HSSH]", methods))
    result = fgdg.sweep("sweep.yaml", output="sweep", ledger="ledger.jsonl", launch=False)
    assert (result.finished, result.total, result.commands) == (4, 4, [])


class TestPolicy:
    """Which images a model stands by. A release may change this on purpose, and then says so in the changelog."""

    @pytest.mark.slow
    @pytest.mark.parametrize("name", ASSESSED)
    def test_only_what_was_sure_is_sure_or_likely_and_unknown_stays_unknown(self, name):
        now = predicted(CHECKPOINTS[name])
        then = pd.read_csv(f"then/{name}.csv")
        assert then["status"][now["status"].isin(["sure", "likely"])].eq("sure").all()
        assert now["status"].eq("unknown").equals(then["status"].eq("unknown"))
        assert now["answer"].notna().equals(now["status"].isin(["sure", "group"]))
        assert name == "quick" or "sure" not in set(now["status"])

    def test_a_folders_labels_win_over_the_models(self):
        now = predicted(QUICK, "--labels", "assessment/audit.csv").set_index("path")
        given = pd.concat(map(pd.read_csv, Path("assessment").glob("*.csv"))).set_index("path")["label"]
        assert now["answer"][now["status"] == "labelled"].to_dict() == given.to_dict()

    @pytest.mark.slow
    @pytest.mark.parametrize("name", ASSESSED)
    def test_verdict(self, name):
        now = fgdg.assess(CHECKPOINTS[name], "site")
        then = stored(f"{name}_assessed")
        assert now["thresholds"]["novelty"] == pytest.approx(then["thresholds"]["novelty"], rel=1e-3)
        assert now["trust"] in ("low", then["trust"])
        assert {name: own["images"] for name, own in now["classes"].items()} == {
            name: own["images"] for name, own in then["classes"].items()
        }

    def test_filled_tables_are_left_as_they_are(self):
        tables = {file: file.read_bytes() for file in Path("assessment").glob("*.csv")}
        main(["assess", QUICK, "site", "--output", "assessment"])
        assert {file: file.read_bytes() for file in tables} == tables
