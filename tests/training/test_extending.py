"""A user's own method, data module and backbone, in files beside their work or in an installed package."""

import json
import shutil
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pandas as pd
import pytest
import torch
from lightning_utilities.core.imports import RequirementCache

import fgdg
from fgdg import extensions
from fgdg.cli import main
from fgdg.data import DomainData
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods import ERM, Method
from fgdg.methods.base.loading import restore_method

OUTSIDE = Path(__file__).parents[1] / "outside"
MINE = """
from pathlib import Path
from torch import nn
from fgdg.data import Folder
from fgdg.formats.checkpoint import Checkpoint
from fgdg.methods.base.loading import restore_method
from fgdg.methods import ERM as Stock

Path("imported").touch()

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())

class Tree(Folder):
    pass

class ERM(Stock):
    def forward(self, images):
        return 2 * super().forward(images)
"""


@pytest.fixture
def forget(tmp_path, monkeypatch):
    """Work beside mine.py and adversary.py. Calling it makes the process as if it had imported neither."""
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE)
    shutil.copy(OUTSIDE / "adversary.py", ".")

    def forget():
        for name in ("mine", "adversary"):
            sys.modules.pop(name, None)
        Path("imported").unlink(missing_ok=True)
        for registry in (Method.registry, DomainData.registry):
            for names in (registry, registry._by_path):
                for name in [name for name, cls in names.items() if not extensions.is_stock(cls)]:
                    monkeypatch.delitem(names, name, raising=False) if name in before else names.pop(name)

    before = {name for each in (Method.registry, DomainData.registry) for name in (*each, *each._by_path)}
    yield forget
    forget()


@pytest.mark.slow
def test_a_two_optimiser_method_trains_resumes_and_predicts_without_its_file(forget, fgdg_run, on_moths, moths):
    command = (
        "fit",
        *on_moths,
        "--model",
        "adversary.Adversary",
        "--model.backbone",
        "convnet",
        "--model.confusion",
        0.2,
    )
    command += "--model.schedule", "constant", "--trainer.gradient_clip_val", 1
    whole, run = fgdg_run(*command, "--trainer.max_epochs", 2), fgdg_run(*command)
    run = fgdg_run(*command, "--trainer.max_epochs", 2, "--ckpt_path", "last", root=run.folder.parent)
    resumed, unbroken = (fgdg.load_model(each.folder / "last.ckpt").state_dict() for each in (run, whole))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)

    expected = fgdg.load_model(run.best).predict(moths / "woodcut")
    forget()
    Path("adversary.py").unlink()
    main(["predict", str(run.best), str(moths / "woodcut"), "--output", "labels.csv"])
    assert pd.read_csv("labels.csv")["probability"].tolist() == pytest.approx(
        expected["probability"].tolist(), abs=1e-5
    )
    assert fgdg_run("test", "--ckpt_path", run.best).results["targets"] == run.results["targets"]


@pytest.mark.slow
def test_a_checkpoint_imports_only_what_the_user_names(forget, fgdg_run, on_moths, trained, moths, refused):
    own = "--model", "mine.ERM", "--data", "mine.Tree", "--model.backbone", "mine.Net"
    run = fgdg_run("fit", *on_moths, *own)
    stock = fgdg_run("fit", *on_moths, "--model", "ERM", "--model.backbone", "mine.Net")
    assert type(restore_method(Checkpoint.read(stock.best))) is ERM
    assert (stock.results["method"], run.results["method"]) == ("ERM", "mine.ERM")
    assert type(restore_method(Checkpoint.read(run.best))).__module__ == "mine"

    forget()
    for command in (["predict", run.best, moths], ["test", "--ckpt_path", run.best], ["export", run.best]):
        assert "--import mine" in refused(*command)
    assert "--import mine" in refused("predict", stock.best, moths)
    assert not Path("imported").exists()
    main(["export", str(run.best), "--import", "mine"])
    assert Path("model.onnx").is_file()
    assert fgdg_run("test", "--ckpt_path", run.best, "--import", "mine.py").results["targets"] == run.results["targets"]


def test_other_images_are_scored_at_the_model_s_size_without_its_data_module(forget, trained, fgdg_run, moths):
    checkpoint = torch.load(trained.best, weights_only=True)
    checkpoint["fgdg"]["data"]["name"] = "mine.Tree"
    checkpoint["Tree"] = checkpoint.pop("Folder")
    torch.save(checkpoint, "own.ckpt")
    results = fgdg_run(
        "test", moths / "woodcut" / "hawk", "--ckpt_path", "own.ckpt", "--figures.enabled", "false"
    ).results
    assert results["settings"]["data"]["arguments"]["image_size"] == 32


def test_a_checkpoint_cannot_name_a_class_among_its_settings(forget, trained, refused, monkeypatch):
    monkeypatch.syspath_prepend(".")
    for value in ({"class_path": "mine.Net"}, "mine.Net"):
        checkpoint = torch.load(trained.best, weights_only=True)
        checkpoint["fgdg"]["method"]["arguments"]["backbone"] = value
        torch.save(checkpoint, "crafted.ckpt")
        refused("test", "--ckpt_path", "crafted.ckpt")
        assert not Path("imported").exists()


@pytest.mark.slow
def test_an_installed_method_goes_by_its_name(forget, fgdg_run, on_moths, monkeypatch):
    point = EntryPoint("Adversary", "adversary:Adversary", "fgdg.methods")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(extensions, "entry_points", lambda group: [point] * (group == point.group))
    monkeypatch.setattr(extensions, "installed", extensions.installed.__wrapped__)
    run = fgdg_run("fit", *on_moths, "--model", "Adversary", "--model.backbone", "convnet")
    assert run.results["settings"]["model"]["name"] == "adversary.Adversary"


@pytest.mark.slow
def test_a_sweep_finds_the_user_s_file(forget, moths, quick):
    sweep = {"flags": {"config": "folder.yaml", "data.root": str(moths)}, "methods": ["adversary.Adversary"]}
    flags = [*quick, "--model.backbone", "mine.Net"]
    Path("own.yaml").write_text(json.dumps(sweep | {"tasks": ["woodcut"], "seeds": [0]}))
    main(["sweep", "own.yaml", *flags])
    (file,) = Path("runs/own").rglob("results.json")
    assert [json.loads(file.read_text())[key] for key in ("method", "backbone")] == ["Adversary", "mine.Net"]


def test_a_logger_that_is_not_installed_is_one_line(on_moths, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lightning.pytorch.loggers.wandb._WANDB_AVAILABLE", RequirementCache("wandb>=999"))
    with pytest.raises(SystemExit):
        main(["fit", *on_moths, "--trainer.logger", "WandbLogger"])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: a logger or callback cannot be used: Requirement 'wandb")
    assert "pip install" in line
