"""What a run writes, and the protocol that it keeps."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fgdg
from fgdg.callbacks import Checkpoints
from fgdg.data import Folder
from fgdg.methods import ERM, HSSH
from fgdg.methods.base.scoring import Scores


def weights(file):
    return torch.load(file, weights_only=True)["state_dict"]


def assert_same_weights(first, second):
    for name in ("best.ckpt", "last.ckpt"):
        torch.testing.assert_close(weights(first / name), weights(second / name), rtol=0, atol=0)


def test_a_run_writes_its_files(trained):
    assert {"config.yaml", "split.json", "best.ckpt", "last.ckpt"} < {path.name for path in trained.folder.iterdir()}
    expected = {"format": 1, "method": "HSSH", "backbone": "vmamba_mini", "seed": 0, "selection": "source_val"}
    assert {key: trained.results[key] for key in expected} == expected
    assert trained.results["sources"] == ["photo", "poster", "watercolour"]
    assert len(trained.results["classes"]) == 12
    assert trained.results["val"]["n"] == len(json.loads((trained.folder / "split.json").read_text())["val"])
    tags = set(EventAccumulator(str(trained.folder)).Reload().Tags()["scalars"])
    assert {f"loss/{term}_epoch" for term in ("cls", "cls_restyled", "hmc")} < tags
    assert {f"test/woodcut/{metric}" for metric in ("top1", "top5", "mean_class", "coarse")} < tags


@pytest.mark.slow
def test_the_saved_config_gives_the_same_run_and_overwrites_nothing(trained, fgdg_run, tmp_path):
    first = shutil.copytree(trained.folder, tmp_path / "version_0")
    before = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    again = fgdg_run("fit", "--config", first / "config.yaml", root=tmp_path)
    assert again.folder == tmp_path / "version_1"
    assert again.results == trained.results
    assert_same_weights(again.folder, first)
    assert {path: path.read_bytes() for path in first.rglob("*") if path.is_file()} == before


@pytest.mark.slow
def test_another_seed_gives_another_split_and_other_weights(trained, fgdg_run):
    other = fgdg_run("fit", "--config", trained.folder / "config.yaml", "--seed_everything", 1)
    assert other.results["split"] != trained.results["split"]
    assert not torch.equal(weights(other.best)["head.weight"], weights(trained.best)["head.weight"])


@pytest.mark.slow
def test_noise_in_place_of_the_target_changes_neither_the_weights_nor_the_choice(fgdg_run, on_moths, moths, tmp_path):
    noisy, generator = shutil.copytree(moths, tmp_path / "noisy"), np.random.default_rng(0)
    for path in noisy.glob("woodcut/*/*/*.png"):
        Image.fromarray(generator.integers(256, size=(40, 50, 3), dtype=np.uint8)).save(path)
    flags = ("fit", *on_moths, "--model.backbone", "test_resnet", "--trainer.max_epochs", 3)
    clean, noise = fgdg_run(*flags), fgdg_run(*flags, "--data.root", noisy)
    assert_same_weights(clean.folder, noise.folder)
    assert (clean.results["epoch"], clean.results["val"]) == (noise.results["epoch"], noise.results["val"])


@pytest.mark.slow
def test_the_epoch_with_the_best_validation_score_is_the_one_tested(fgdg_run, on_moths, monkeypatch):
    validate, test, tested = Scores.on_validation_epoch_end, HSSH.on_test_epoch_end, []

    def scripted(self, trainer, model):
        validate(self, trainer, model)
        self.latest.val["top1"] = [0.2, 0.7, 0.4][model.current_epoch]

    monkeypatch.setattr(Scores, "on_validation_epoch_end", scripted)
    monkeypatch.setattr(HSSH, "on_test_epoch_end", lambda self: (tested.append(self.head.weight.clone()), test(self)))
    run = fgdg_run("fit", *on_moths, "--trainer.max_epochs", 3)
    assert (run.results["epoch"], run.results["val"]["top1"]) == (2, 0.7)
    assert torch.equal(tested[0], weights(run.best)["head.weight"])
    assert not torch.equal(tested[0], weights(run.folder / "last.ckpt")["head.weight"])


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "words"), [("last", "every source image"), ("oracle", "(oracle)")])
def test_another_selection_rule_is_named_beside_the_score(fgdg_run, on_moths, capsys, rule, words):
    run = fgdg_run("fit", *on_moths, "--data.selection", rule)
    assert (run.results["selection"], run.results["val"]["n"]) == (rule, 0)
    assert json.loads((run.folder / "split.json").read_text())["train_images"] == 72
    assert words in capsys.readouterr().out


@pytest.mark.slow
def test_a_checkpoint_alone_is_enough_to_score_it(trained, fgdg_run, moths, tmp_path):
    moved = shutil.copy(trained.best, tmp_path / "moved.ckpt")
    assert fgdg_run("validate", "--ckpt_path", moved).results["val"] == trained.results["val"]
    assert fgdg_run("test", "--ckpt_path", moved).results["targets"] == trained.results["targets"]
    shutil.copytree(moths / "woodcut", tmp_path / "new" / "prints")
    elsewhere = fgdg_run("test", "--ckpt_path", moved, "--data.root", tmp_path / "new", "--data.targets", "[prints]")
    assert elsewhere.results["targets"] == {"prints": trained.results["targets"]["woodcut"]}


def test_a_flag_cannot_contradict_the_checkpoint_being_scored(trained, refused):
    assert "was vmamba_mini" in refused("test", "--ckpt_path", trained.best, "--model.backbone", "test_resnet")


def test_a_checkpoint_from_a_later_release_is_refused(trained, refused):
    checkpoint = torch.load(trained.best, weights_only=True)
    checkpoint["fgdg"]["format"] += 1
    torch.save(checkpoint, "later.ckpt")
    assert "upgrade fgdg" in refused("test", "--ckpt_path", "later.ckpt")


@pytest.mark.slow
def test_a_nan_term_is_named_and_the_last_good_checkpoint_stays(refused, on_moths, monkeypatch):
    step = HSSH.step

    def failing(self, batch):
        result = step(self, batch)
        result.terms["hmc"] = result.terms["hmc"] * (torch.nan if self.global_step == 3 else 1)
        return result

    monkeypatch.setattr(HSSH, "step", failing)
    assert "term hmc became NaN or infinite in epoch 2" in refused("fit", *on_moths, "--trainer.max_epochs", 3)
    last = torch.load(next(Path("runs").rglob("last.ckpt")), weights_only=True)
    assert last["global_step"] == 2
    assert all(value.isfinite().all() for value in last["state_dict"].values())


@pytest.mark.slow
def test_the_parts_work_under_a_plain_trainer(moths, tmp_path):
    data = Folder(root=moths, targets=["woodcut"], image_size=32, batch_size=8, num_workers=0)
    model = ERM(task=data.task, backbone="vmamba_mini")
    Trainer(max_steps=2, accelerator="cpu", logger=False, callbacks=[Checkpoints(tmp_path)]).fit(model, data)
    images = torch.rand(2, 3, 32, 32)
    for restored in (fgdg.load_model(tmp_path / "last.ckpt"), ERM.load_from_checkpoint(tmp_path / "last.ckpt")):
        torch.testing.assert_close(restored.eval()(images), model.eval()(images))


@pytest.mark.slow
def test_the_demo_trains_from_an_empty_folder(fgdg_run, quick, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run = fgdg_run("fit", "--config", "demo.yaml", "--data.count", 3, *quick, "--trainer.enable_progress_bar", "true")
    assert run.results["targets"]["woodcut"]["n"] == 36
    assert "woodcut (target)" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("flag", [[], ["--data.root"]])
def test_a_plain_folder_of_class_folders_is_tested(trained, fgdg_run, moths, tmp_path, flag, capsys):
    for folder in moths.glob("woodcut/*/*"):
        shutil.copytree(folder, tmp_path / "plain" / folder.name)
    results = fgdg_run("test", "--ckpt_path", trained.best, *flag, tmp_path / "plain").results
    assert list(results["targets"].values()) == [trained.results["targets"]["woodcut"]]
    assert capsys.readouterr().err.count("is read as") == 1


@pytest.mark.slow
def test_testing_the_demo_on_a_plain_folder_draws_nothing_into_it(fgdg_run, quick, moths, tmp_path, capsys):
    run = fgdg_run("fit", "--config", "demo.yaml", "--data.count", 2, "--data.root", moths.parent, *quick)
    assert "is read as" not in capsys.readouterr().err
    plain = shutil.copytree(moths / "woodcut" / "hawk", tmp_path / "plain")
    results = fgdg_run("test", "--ckpt_path", run.best, "--data.root", plain, "--figures.enabled", "false").results
    assert [scores["n"] for scores in results["targets"].values()] == [6]
    assert len(list(plain.iterdir())) == 3
