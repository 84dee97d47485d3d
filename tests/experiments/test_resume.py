"""Runs that are killed, run out of disk, or are asked to go on with other settings."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import fgdg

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
        saves.extend(Path(sys.argv[1]).rglob(".last.ckpt.partial"))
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


def test_a_disk_that_fills_during_a_save_keeps_the_checkpoints(last, refused, quick):
    before = {path: path.read_bytes() for path in last.parent.glob("*.ckpt")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (last.stat().st_size // 2, limits[1]))
    try:
        message = refused("fit", "--ckpt_path", last, *quick, "--trainer.max_epochs", 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "could not write" in message
    assert {path: path.read_bytes() for path in last.parent.glob("*.ckpt*")} == before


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


def test_the_best_score_so_far_is_kept(last, fgdg_run, quick):
    checkpoint = torch.load(last, weights_only=True)
    checkpoint["callbacks"]["Checkpoints"]["best_score"] = 1.0
    torch.save(checkpoint, last)
    before = json.loads(last.with_name("results.json").read_text())
    run = fgdg_run("fit", "--ckpt_path", last, *quick, "--trainer.max_epochs", 3, root=last.parent)
    assert (run.results["epoch"], run.results["targets"]) == (before["epoch"], before["targets"])


def test_last_with_nothing_to_resume_starts_a_new_run(fgdg_run, on_moths):
    assert fgdg_run("fit", *on_moths, "--ckpt_path", "last").results["epoch"] == 1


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
