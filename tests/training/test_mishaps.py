"""What happens to files while they are in use: they are lost, damaged, moved, or wanted by two runs."""

import shutil
import signal
from pathlib import Path

import pytest
import torch
from PIL import Image

from fgdg.cli import main
from fgdg.methods import Method

SMALL = "--model.backbone", "convnet", "--model.pretrained", "false", "--data.image_size", "32"
SKIP = "--data.unreadable", "skip"


@pytest.fixture
def photos(tmp_path, place_images, monkeypatch):
    """Class folders, and a manifest with full paths that deals their images out to two sites."""
    monkeypatch.chdir(tmp_path)
    paths = [f"{label}/{number}.png" for label in "12" for number in range(12)]
    root = place_images(tmp_path / "photos", paths)
    rows = (f"{root / path},{path[0]},{'b' if place % 3 == 0 else 'a'}\n" for place, path in enumerate(paths))
    (root / "list.csv").write_text("".join(["path,label,domain\n", *rows]))
    return root


@pytest.fixture
def command(photos, quick):
    flags = "--model", "ERM", "--data.targets", "b", "--trainer.max_epochs", "2", "--data.batch_size", "7"
    return "fit", str(photos / "list.csv"), *quick, *SMALL, *flags


def at_step(monkeypatch, step, action):
    """Do something once, in the middle of a run."""
    waiting = [action]
    monkeypatch.setattr(Method, "after_step", lambda self, done: done == step and waiting and waiting.pop()())


@pytest.mark.slow
def test_images_lost_in_a_run_are_counted_and_the_run_can_go_on(photos, command, fgdg_run, monkeypatch, capsys):
    def lose():
        (photos / "1/1.png").unlink()
        (photos / "1/0.png").write_bytes((photos / "1/0.png").read_bytes()[:50])

    at_step(monkeypatch, 1, lose)
    run = fgdg_run(*command, *SKIP)
    assert (run.results["skipped"], run.results["targets"]["b"]["n"]) == ({"unreadable": {"a": 1, "b": 1}}, 7)
    assert "limit let only" not in capsys.readouterr().err
    resumed = fgdg_run(*command, *SKIP, "--ckpt_path", "last", "--trainer.max_epochs", 3, root=run.folder.parent)
    assert (resumed.folder, resumed.results["skipped"]) == (run.folder, run.results["skipped"])


@pytest.mark.slow
def test_ctrl_c_says_how_to_go_on_and_only_one_run_may(command, fgdg_run, refused, monkeypatch, capsys):
    at_step(monkeypatch, 3, lambda: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(SystemExit, match="130"):
        fgdg_run(*command, root=Path("runs"))
    assert capsys.readouterr().err.endswith("stopped\n  go on with the same command and --ckpt_path last\n")
    messages, again = [], (*command, "--ckpt_path", "last")
    at_step(monkeypatch, 3, lambda: messages.append(refused(*again, "--trainer.default_root_dir", "runs")))
    run = fgdg_run(*again, root=Path("runs"))
    assert "another process is training in runs/version_0" in messages[0]
    assert torch.load(run.folder / "last.ckpt", weights_only=True)["global_step"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", [lambda whole: whole[:90_000] + bytes(4096) + whole[94_096:], lambda whole: whole[:90_000]]
)
def test_a_damaged_best_checkpoint_is_refused_before_any_work(trained, moths, refused, monkeypatch, damage):
    folder = shutil.copytree(trained.folder, Path("runs/version_0"))
    last = torch.load(folder / "last.ckpt", weights_only=True)
    last["callbacks"]["Checkpoints"]["best_score"] = 1.0
    torch.save(last, folder / "last.ckpt")
    (best := folder / "best.ckpt").write_bytes(damage(best.read_bytes()))
    monkeypatch.setattr(Method, "training_step", lambda *_: pytest.fail("it trained"))
    assert f"{best} is " in refused("test", "--ckpt_path", best)
    assert f"{best} is " in refused("predict", best, moths, "--output", "labels.csv")
    assert "best epoch" in refused("fit", "--ckpt_path", folder / "last.ckpt", "--trainer.max_epochs", 3)


@pytest.mark.slow
@pytest.mark.parametrize("flag", [("--data.root", "010"), ("--data.manifest", "010/list.csv")])
def test_a_run_follows_a_manifest_that_moved_with_its_images(photos, command, fgdg_run, refused, flag):
    run = fgdg_run(*command)
    photos.rename("010")
    assert "set --data.manifest" in refused("test", "--ckpt_path", run.best)
    again = fgdg_run("test", "--ckpt_path", run.best, *flag, "--figures.enabled", "false")
    assert again.results["targets"] == run.results["targets"]


@pytest.mark.slow
def test_a_later_table_may_add_decimals_and_a_cached_black_image_is_still_warned_of(photos, fgdg_run, capsys):
    run = fgdg_run("fit", photos / "list.csv", *SMALL, "--data.targets", "b", "--figures.enabled", "false")
    rows = (f"{label}/{number}.png,{label}.0,b\n" for label in "12" for number in range(0, 12, 3))
    (photos / "later.csv").write_text("".join(["path,label,domain\n", *rows]))
    again = fgdg_run("test", photos / "later.csv", "--ckpt_path", run.best, "--figures.enabled", "false")
    assert again.results["targets"] == run.results["targets"]
    Image.new("RGB", (9, 9)).save("night.png")
    for _ in range(2):
        main(["predict", str(run.best), "night.png", "--output", "labels.csv"])
        assert "night.png is black" in capsys.readouterr().err
