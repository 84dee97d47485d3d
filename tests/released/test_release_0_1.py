"""Files that release 0.1 stored give the results that it gave. `make_release_0_1.py` made them."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import fgdg
from fgdg.backbones import create_backbone
from fgdg.cli import main
from fgdg.data import Task
from tests.released.golden import unpack, weight_digest

RUNS = ["fact_dml", "erm", "hssh"]


@pytest.fixture(autouse=True)
def golden(tmp_path, monkeypatch):
    unpack("0_1", tmp_path)
    monkeypatch.chdir(tmp_path)


def stored(name):
    return json.loads(Path(name).read_text())


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNS)
def test_a_checkpoint_predicts_as_it_did(run):
    main(["predict", f"{run}/version_0/best.ckpt", "photos/c", "--output", "now.csv"])
    then, now = pd.read_csv(f"{run}.csv"), pd.read_csv("now.csv")
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-4)
    assert list(now.columns[:3]) == ["path", "label", "probability"]


@pytest.mark.slow
@pytest.mark.parametrize("run", RUNS)
def test_a_run_resumes_to_the_weights_that_the_release_reached(run, fgdg_run):
    before = fgdg.load_model(f"{run}/version_0/last.ckpt").head.bias
    flags = "--trainer.max_epochs", 2, "--trainer.accelerator", "cpu", "--figures.enabled", "false"
    folder = fgdg_run("fit", "--ckpt_path", f"{run}/version_0/last.ckpt", *flags, root=Path(run)).folder
    expected = torch.tensor(stored("head_bias_after_resuming.json")[run])
    assert folder.name == "version_0"
    assert (expected - before).abs().max() > 1e-3
    torch.testing.assert_close(fgdg.load_model(folder / "last.ckpt").head.bias.data, expected, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_run_goes_on_without_what_its_recipe_has_gained(fgdg_run, refused):
    model = {"nesterov": False}
    data = {"batches": "partners", "squash": False, "augment": ["greyscale"], "batch_size_per_domain": True}
    Path("corrected.yaml").write_text(json.dumps({"model": {"init_args": model}, "data": {"init_args": data}}))
    resume = "fit", "--ckpt_path", "erm/version_0/last.ckpt", "--config", "corrected.yaml", "--figures.enabled=false"
    resume += "--trainer.accelerator=cpu", "--trainer.max_epochs"
    folder = fgdg_run(*resume, 2, root=Path("erm")).folder
    expected = torch.tensor(stored("head_bias_after_resuming.json")["erm"])
    torch.testing.assert_close(fgdg.load_model(folder / "last.ckpt").head.bias.data, expected, atol=1e-4, rtol=0)

    # Its checkpoint now has every setting of this release, and it can stop and go on once more.
    assert "--model.nesterov is False, and was True" in refused(*resume, 3)
    settings = fgdg_run(*resume[:3], *resume[5:], 3, root=Path("erm")).results["settings"]
    assert settings["model"]["arguments"]["nesterov"] is True
    assert settings["data"]["arguments"]["squash"] is True


@pytest.mark.slow
def test_a_checkpoint_scores_as_it_did(fgdg_run):
    then = stored("erm/version_0/results.json")["targets"]["c"]
    now = fgdg_run("test", "--ckpt_path", "erm/version_0/best.ckpt").results["targets"]["c"]
    assert {key: now[key] for key in then} == then


@pytest.mark.slow
def test_a_checkpoint_exports():
    main(["export", "erm/version_0/best.ckpt", "--output", "model.onnx"])
    then = pd.read_csv("erm.csv")
    image = fgdg.data.read_image(then["path"][0]).resize((32, 32), 2)
    images = np.asarray(image, dtype=np.float32).transpose(2, 0, 1)[None] / 255
    (probabilities,) = onnxruntime.InferenceSession("model.onnx").run(["probabilities"], {"images": images})
    assert probabilities.max() == pytest.approx(then["probability"][0], abs=1e-4)


def test_a_sweep_is_finished_and_gives_its_table(capsys):
    methods = "{ERM: {model: ERM}, HSSH: {model: HSSH, model.new_style: rotate}}"  # The changelog's step.
    Path("sweep.yaml").write_text(Path("sweep.yaml").read_text().replace("[ERM, HSSH]", methods))
    main(["sweep", "sweep.yaml", "--output", "sweep", "--dry_run", "true"])
    assert "4 finished" in capsys.readouterr().out
    main(["report", "sweep", "--format", "csv"])
    then, now = pd.read_csv("report.csv"), pd.read_csv(io.StringIO(capsys.readouterr().out))
    pd.testing.assert_frame_equal(now[then.columns], then)


@pytest.mark.slow
def test_a_saved_config_repeats_its_run_which_shares_a_row_with_the_old_ones(fgdg_run, capsys):
    old = Path("sweep/HSSH/c/seed_1/version_0")
    new = fgdg_run("fit", "--config", old / "config.yaml", root=Path("mixed/new"))
    assert stored(new.folder / "split.json") == stored(old / "split.json")
    assert new.results["targets"]["c"]["top1"] == stored(old / "results.json")["targets"]["c"]["top1"]

    shutil.copytree("sweep/HSSH/c/seed_0", "mixed/old")
    results = stored("mixed/old/version_0/results.json")
    results["settings"]["data"]["arguments"]["root"] = str(Path("photos").absolute())
    Path("mixed/old/version_0/results.json").write_text(json.dumps(results))
    capsys.readouterr()
    main(["report", "mixed"])
    assert sum(line.startswith("| HSSH") for line in capsys.readouterr().out.splitlines()) == 1


@pytest.mark.slow
def test_weights_keep_their_names_shapes_and_order():
    task = Task(["a", "b"], {"coarse": ["x", "y"]}, "coarse", ["p", "q"], 32)

    def built(name):
        is_method = name[0].isupper()
        return getattr(fgdg.methods, name)(task=task, backbone="convnet") if is_method else create_backbone(name)

    then = stored("weight_names.json")
    assert {name: weight_digest(built(name)) for name in then} == then
