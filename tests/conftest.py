import gc
import json
import logging
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from fgdg.cli import main
from fgdg.data.benchmarks.demo import draw_demo


def pytest_collection_finish():
    """What has been imported stays, so the garbage collector need not walk it again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep cached features out of the user's cache. Downloaded weights stay where they are."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FGDG_TEST_DATA"):
        pytest.skip("FGDG_TEST_DATA does not name the folder of real images")
    return Path(os.environ["FGDG_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def oracle(real_data):
    return real_data.parent / "vmamba_oracle"


@pytest.fixture(scope="session")
def moths(tmp_path_factory):
    """A `Folder` tree of 4 styles x 12 classes x 2 images. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("demo") / "moths_2"
    draw_demo(folder, 2)
    return folder


@pytest.fixture(scope="session")
def quick():
    """Flags that cut any config down to two small steps on the CPU."""
    return [
        *("--model.backbone", "vmamba_mini", "--model.pretrained", "false"),
        *("--data.image_size", "32", "--data.batch_size", "8", "--data.num_workers", "0"),
        *("--trainer.max_epochs", "1", "--trainer.limit_train_batches", "2"),
        *("--trainer.accelerator", "cpu", "--trainer.enable_progress_bar", "false"),
        *("--figures.enabled", "false"),
    ]


@pytest.fixture(scope="session")
def on_moths(moths, quick):
    """The flags of a quick `fit` on the moths, with woodcuts as the target."""
    recipe = "--config", "folder.yaml", "--config", "resnet18.yaml"
    return [*recipe, "--data.root", str(moths), "--data.targets", "[woodcut]", *quick]


@pytest.fixture(scope="session")
def fgdg_run(tmp_path_factory):
    """Run `fit`, `validate` or `test` through the real command line, and give its folder and results."""

    def run(*args, root=None):
        root = root or tmp_path_factory.mktemp("runs")
        main([*map(str, args), "--trainer.default_root_dir", str(root)])
        file = max(root.rglob("results.json"), key=lambda path: path.stat().st_mtime_ns)
        return SimpleNamespace(folder=file.parent, results=json.loads(file.read_text()), best=file.parent / "best.ckpt")

    return run


@pytest.fixture(scope="session")
def trained(fgdg_run, on_moths):
    """A finished HSSH run on the moths. Do not change its folder."""
    return fgdg_run("fit", *on_moths, "--trainer.max_epochs", 2)


@pytest.fixture
def refused(capsys, tmp_path, monkeypatch):
    """Run a command that must fail with one short message, and give that message."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        assert stop.value.code == 1
        before, _, message = capsys.readouterr().err.partition("error: ")
        assert "Traceback" not in before + message
        assert 2 <= len(message.splitlines()) <= 8, message
        return message

    return run


@pytest.fixture(scope="session")
def place_images():
    """Write a small image at each of some paths below a root. The comment keeps two JPEGs from being copies."""

    def place(root, paths):
        for number, path in enumerate(paths):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (16, 12), (number % 256, number // 256 % 256, 99)).save(root / path, comment=str(number))
        return root

    return place


@pytest.fixture
def warned(caplog, monkeypatch):
    """Gives what fgdg has logged so far, at a level or above."""
    monkeypatch.setattr(logging.getLogger("fgdg"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("fgdg"), "propagate", False)
    caplog.set_level(logging.INFO, "fgdg")
    return lambda level=logging.WARNING: "\n".join(r.getMessage() for r in caplog.records if r.levelno >= level)
