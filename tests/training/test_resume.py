"""Runs that are killed, run out of disk, or are asked to go on with other settings."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException

import fgdg
from fgdg.methods import Method

KILLED = """
import os, signal, sys
from pathlib import Path
from fgdg.cli import main
from fgdg.methods import Method

def die():
    os.killpg(0, signal.SIGKILL)

def in_mid_epoch():
    Method.on_train_batch_start = lambda self, batch, index: die() if (self.current_epoch, index) == (1, 3) else None

def in_mid_save():
    fsync, saves = os.fsync, []
    def cut_short(descriptor):
        saves.extend(Path(sys.argv[1]).rglob(".last.ckpt.*.partial"))
        if len(saves) == 2:
            os.ftruncate(descriptor, 1000)
            die()
        fsync(descriptor)
    os.fsync = cut_short

root, moment, *flags = sys.argv[1:]
globals()[moment]()
main([*flags, "--trainer.default_root_dir", root])
"""


def state(folder, name="last.ckpt"):
    return torch.load(folder / name, weights_only=True)["state_dict"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it kills a group of processes")
@pytest.mark.parametrize(
    ("moment", "flags"),
    [
        ("in_mid_epoch", "--model HSSH --model.backbone test_resnet"),
        ("in_mid_epoch", "--model FACTDML --model.backbone convnet --data.num_workers 1"),
        ("in_mid_save", "--model ERM --model.backbone convnet"),
    ],
)
def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(fgdg_run, on_moths, tmp_path, moment, flags):
    length = "--trainer.max_epochs 3 --trainer.limit_train_batches 4 --trainer.accumulate_grad_batches 2"
    command = ["fit", *on_moths, *flags.split(), *length.split()]
    killed = subprocess.run([sys.executable, "-c", KILLED, tmp_path, moment, *command], start_new_session=True)
    assert killed.returncode == -signal.SIGKILL
    assert torch.load(tmp_path / "version_0" / "last.ckpt", weights_only=True)["global_step"] == 2

    resumed, unbroken = fgdg_run("fit", "--ckpt_path", "last", *on_moths[-4:], root=tmp_path), fgdg_run(*command)
    assert resumed.folder == tmp_path / "version_0"
    assert resumed.results == unbroken.results
    for name in ("best.ckpt", "last.ckpt"):
        torch.testing.assert_close(state(resumed.folder, name), state(unbroken.folder, name), rtol=0, atol=0)


@pytest.fixture
def last(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "runs" / "version_0") / "last.ckpt"


@pytest.mark.slow
def test_a_disk_that_fills_during_a_save_keeps_the_checkpoints(last, refused, quick):
    resource = pytest.importorskip("resource")
    before = {path: path.read_bytes() for path in last.parent.glob("*.ckpt")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (last.stat().st_size // 2, limits[1]))
    try:
        message = refused("fit", "--ckpt_path", last, *quick, "--trainer.max_epochs", 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "could not write" in message
    assert {path: path.read_bytes() for path in last.parent.glob("*.ckpt*")} == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--model.lr 0.5", "--model.lr is 0.5"),
        ("--model ERM", "--model is ERM, and was HSSH"),
        ("--data.batch_size 4", "--data.batch_size is 4, and was 8"),
        ("--seed_everything 1", "--seed_everything is 1"),
        ("--trainer.precision bf16-mixed", "--trainer.precision is bf16-mixed"),
        ("--config dml/plugin.yaml", "--model.plugin is set"),
    ],
)
def test_a_flag_that_conflicts_with_the_checkpoint_is_refused(last, refused, flags, expected):
    assert expected in refused("fit", "--ckpt_path", last, *flags.split())


@pytest.mark.slow
def test_the_data_may_move_but_not_change(last, refused, fgdg_run, moths, quick):
    root = shutil.copytree(moths, Path("moved"))
    flags = "fit", "--ckpt_path", last, *quick, "--data.root", root, "--trainer.max_epochs", 3
    fgdg_run(*flags, root=last.parent)
    assert torch.load(last, weights_only=True)["global_step"] == 6
    next(root.glob("photo/*/*/001.png")).unlink()
    assert "source images" in refused(*flags)
    for folder in root.glob("*/hawk/eyed hawk"):
        folder.rename(folder.with_name("poplar hawk"))
    assert "the classes have changed since the checkpoint was saved: eyed hawk, poplar hawk" in refused(*flags)


@pytest.mark.slow
def test_the_best_score_so_far_is_kept(last, fgdg_run, quick):
    checkpoint = torch.load(last, weights_only=True)
    checkpoint["callbacks"]["Checkpoints"]["best_score"] = 1.0
    torch.save(checkpoint, last)
    before = json.loads(last.with_name("results.json").read_text())
    run = fgdg_run("fit", "--ckpt_path", last, *quick, "--trainer.max_epochs", 3, root=last.parent)
    assert (run.results["epoch"], run.results["targets"]) == (before["epoch"], before["targets"])


@pytest.mark.slow
def test_last_with_nothing_to_resume_starts_a_new_run(fgdg_run, on_moths):
    assert fgdg_run("fit", *on_moths, "--ckpt_path", "last").results["epoch"] == 1


@pytest.mark.slow
def test_init_from_takes_the_backbone_and_the_shared_classes(trained, fgdg_run, on_moths, moths, tmp_path):
    root = shutil.copytree(moths, tmp_path / "new")
    for folder in root.glob("*/emperor/banded emperor"):
        folder.rename(folder.with_name("zebra emperor"))
    run = fgdg_run("fit", *on_moths, "--data.root", root, "--model.lr", 1e-12, "--init_from", trained.best)
    old, new = fgdg.load_model(trained.best), fgdg.load_model(run.best)
    torch.testing.assert_close(new.backbone.state_dict(), old.backbone.state_dict())
    assert new.task.classes == [*old.task.classes[1:], "zebra emperor"]
    torch.testing.assert_close(new.head.weight[:-1], old.head.weight[1:])
    assert not torch.allclose(new.head.weight[-1], old.head.weight[0])


@pytest.mark.slow
def test_init_from_is_recorded_and_a_target_that_it_saw_is_named(trained, fgdg_run, on_moths, quick, capsys):
    run = fgdg_run("fit", *on_moths, "--init_from", trained.best, "--data.targets", "[photo]")
    assert "photo, so that target is not unseen" in capsys.readouterr().err
    flags = "--trainer.max_epochs", 2, "--model.pretrained", "nothing.pth"
    run = fgdg_run("fit", "--ckpt_path", run.folder / "last.ckpt", *quick, *flags, root=run.folder.parent)
    assert run.results["settings"]["init_from"] == str(trained.best)
    assert run.results["settings"]["model"]["arguments"]["pretrained"] is False
    assert str(trained.best) in (run.folder / "config.yaml").read_text()


@pytest.mark.slow
def test_last_does_not_take_an_older_run_for_one_that_died_in_its_first_epoch(last, fgdg_run, on_moths):
    root = last.parent.parent
    (root / "version_1").mkdir()
    shutil.copy(last.with_name("split.json"), root / "version_1")
    assert fgdg_run("fit", *on_moths, "--ckpt_path", "last", root=root).folder.name == "version_2"


def test_fewer_epochs_than_are_done_are_refused(last, refused):
    assert "2 epochs behind it" in refused("fit", "--ckpt_path", last, "--trainer.max_epochs", 1)


@pytest.mark.slow
def test_a_run_that_stops_early_goes_on_from_its_last_whole_epoch(fgdg_run, on_moths, monkeypatch):
    command = "fit", *on_moths, "--model.backbone", "convnet", "--trainer.max_epochs", 3
    unbroken = fgdg_run(*command)
    with monkeypatch.context() as patch:  # As `max_time` does.
        patch.setattr(Method, "after_step", lambda self, done: setattr(self.trainer, "should_stop", done == 3))
        stopped = fgdg_run(*command)
    assert torch.load(stopped.folder / "last.ckpt", weights_only=True)["global_step"] == 2
    resumed = fgdg_run(*command, "--ckpt_path", "last", root=stopped.folder.parent)
    torch.testing.assert_close(state(resumed.folder), state(unbroken.folder), rtol=0, atol=0)


@pytest.mark.slow
def test_a_run_goes_on_from_its_best_checkpoint(trained, fgdg_run, quick):
    run = fgdg_run("fit", "--ckpt_path", trained.best, *quick, "--trainer.max_epochs", 3)
    assert torch.load(run.folder / "last.ckpt", weights_only=True)["global_step"] == 6


@pytest.mark.slow
def test_the_last_step_in_mid_epoch_is_validated_and_cannot_be_extended(fgdg_run, on_moths, refused):
    command = "fit", *on_moths, "--trainer.max_epochs", -1, "--trainer.max_steps", 3
    run = fgdg_run(*command)
    checkpoint = torch.load(run.folder / "last.ckpt", weights_only=True)
    assert (checkpoint["global_step"], checkpoint["fgdg"]["val"]["n"]) == (3, 9)
    assert fgdg_run(*command, "--ckpt_path", "last", root=run.folder.parent).results == run.results
    assert "mid-epoch" in refused("fit", "--ckpt_path", run.folder / "last.ckpt", "--trainer.max_steps", 8)


@pytest.mark.slow
def test_sigterm_is_a_failure(refused, on_moths, monkeypatch):
    def terminated(self, done):
        raise SIGTERMException

    monkeypatch.setattr(Method, "after_step", terminated)
    assert "--ckpt_path last" in refused("fit", *on_moths)


@pytest.mark.slow
def test_a_new_slurm_job_does_not_load_a_requeued_one(trained, fgdg_run, on_moths, monkeypatch, tmp_path):
    shutil.copy(trained.folder / "last.ckpt", tmp_path / "hpc_ckpt_1.ckpt")
    monkeypatch.setattr(
        "lightning.pytorch.trainer.connectors.checkpoint_connector.SLURMEnvironment.detect", lambda: True
    )
    monkeypatch.setattr("lightning.pytorch.trainer.connectors.accelerator_connector.SLURMEnvironment", Undetected)
    assert fgdg_run("fit", *on_moths, "--model.backbone", "convnet", root=tmp_path).results["epoch"] == 1


class Undetected:
    @staticmethod
    def detect():
        return False


@pytest.mark.slow
def test_a_saved_config_leaves_the_checkpoint_flag_alone(trained, fgdg_run):
    run = fgdg_run("test", "--ckpt_path", trained.best, "--config", trained.folder / "config.yaml")
    assert run.results["targets"] == trained.results["targets"]
