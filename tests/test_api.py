"""Training, checking and scoring from Python."""

import logging
import os
import random
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torchvision.datasets import ImageFolder

import fgdg
from fgdg.data import Folder
from fgdg.methods import ERM

SMALL = {"image_size": 32, "batch_size": 8, "num_workers": 0}
SHORT = {"max_epochs": 1, "limit_train_batches": 2, "accelerator": "cpu", "enable_progress_bar": False}


@pytest.fixture
def fit(tmp_path):
    def run(source, *, trainer=None, **arguments):
        usual = {"method": "ERM", "backbone": "convnet", "data": SMALL, "figures": False, "output": tmp_path / "runs"}
        return fgdg.fit(source, trainer=SHORT | (trainer or {}), **usual | arguments)

    return run


@pytest.fixture(scope="module")
def table(moths):
    paths = sorted(moths.rglob("*.png"))
    rows = [(str(path), path.relative_to(moths).parts[0], path.parent.name) for path in paths]
    return pd.DataFrame(rows, columns=["path", "domain", "label"])


@pytest.mark.slow
def test_python_and_the_command_line_give_the_same_weights(trained, moths, tmp_path):
    run = fgdg.fit(
        moths,
        config=["folder.yaml", "resnet18.yaml"],
        backbone="vmamba_mini",
        targets=["woodcut"],
        output=tmp_path,
        model={"pretrained": False},
        data=SMALL,
        trainer=SHORT | {"max_epochs": 2},
        figures=False,
    )
    assert (run.folder, run.results) == (tmp_path / "version_0", trained.results)
    torch.testing.assert_close(run.model.state_dict(), fgdg.load_model(trained.best).state_dict(), rtol=0, atol=0)
    assert fgdg.load_run(tmp_path) == fgdg.load_run(run.folder) == run
    assert f"woodcut {run.results['targets']['woodcut']['top1']:.1%}" in repr(run)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["manifest", "frame", "module", "datasets"])
def test_every_kind_of_source_trains(fit, moths, table, tmp_path, kind):
    table.to_csv(tmp_path / "images.csv", index=False)
    datasets = {name: ImageFolder(moths / name / "hawk") for name in ("photo", "poster", "woodcut")}
    source = {"manifest": tmp_path / "images.csv", "frame": table, "module": Folder(moths), "datasets": datasets}[kind]
    run = fit(source, targets=["woodcut"], data=SMALL | {"val_fraction": 0.5})
    classes = len(datasets["photo"].classes) if kind == "datasets" else 12
    assert (len(run.results["classes"]), run.results["targets"]["woodcut"]["n"]) == (classes, 2 * classes)
    assert run.model(torch.rand(1, 3, 32, 32)).shape == (1, classes)


@pytest.mark.slow
def test_a_call_leaves_the_process_as_it_was(fit, moths, monkeypatch, capsys):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        levels = [logging.getLogger(name).level for name in ("lightning.pytorch", "fgdg")]
        return (
            dict(os.environ),
            list(warnings.filters),
            generators,
            levels,
            torch.are_deterministic_algorithms_enabled(),
        )

    monkeypatch.delenv("PL_GLOBAL_SEED")
    before = state()
    run = fit(moths, seed=5, trainer={"deterministic": True})
    fgdg.check(moths)
    fgdg.evaluate(run.model, moths / "woodcut" / "hawk")
    assert state() == before
    assert run.results["seed"] == 5
    assert capsys.readouterr().out == ""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"model": {"lr": -1}}, "model['lr'] cannot be -1"),
        ({"model": {"lr": "fast"}}, "model['lr'] cannot be fast"),
        ({"model": {"lrr": 1}}, "model['lrr']"),
        ({"model": "HSSH"}, "`method`"),
        ({"method": "Hssh"}, "`method`"),
        ({"backbone": "resnet81"}, "`backbone`"),
        ({"targets": ["wodcut"]}, "`targets`"),
        ({"data": {"batch_size": 0}}, "data['batch_size'] cannot be 0"),
        ({"trainer": {"max_epoch": 3}}, "unknown option trainer['max_epoch']"),
        ({"trainer": {"callback": [Callback()]}}, "unknown option trainer['callback']"),
        ({"trainer": {"logger": "CSVLogger"}}, "required: save_dir"),
        ({"data": {"transforms": print}}, "unknown option data['transforms']"),
        ({"model": {"optimizer": torch.optim.SGD}}, "model['optimizer'] cannot be"),
        ({"method": nn.Identity()}, "`method` cannot be an instance"),
        ({"seed": -1}, "`seed` cannot be -1"),
    ],
)
def test_an_error_names_the_python_argument(fit, moths, tmp_path, arguments, expected):
    with pytest.raises(fgdg.FgdgError) as raised:
        fit(moths, **arguments)
    assert expected in str(raised.value)
    assert "--" not in str(raised.value)
    assert "Parser key" not in str(raised.value)
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_numpy_values_are_stored_as_plain_ones(fit, moths, table):
    run = fit(moths, seed=np.int64(3), targets=table["domain"].unique()[-1:], model={"lr": np.float32(0.5)})
    assert (run.results["seed"], list(run.results["targets"])) == (3, ["woodcut"])
    assert run.results["settings"]["model"]["arguments"]["lr"] == 0.5
    with pytest.raises(fgdg.FgdgError, match=r"run\.checkpoint"):
        fgdg.evaluate(run, moths)


def test_normalised_tensors_are_refused(fit):
    images = torch.utils.data.TensorDataset(torch.randn(8, 3, 8, 8).clamp(-2, 2), torch.arange(8) % 2)
    with pytest.raises(fgdg.FgdgError, match="leave out Normalize"):
        fit({"lab": images})


@pytest.mark.slow
def test_a_backbone_that_kept_its_classifier_is_warned_of(fit, moths, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("fgdg"), "propagate", True)
    net = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 1000))
    with pytest.raises(fgdg.FgdgError, match="no training step"):
        fit(moths, backbone=net, trainer={"max_epochs": 0})
    assert "ImageNet's logits" in caplog.text


@pytest.mark.slow
def test_a_notebook_s_own_method_backbone_transform_callback_and_logger(fit, moths, tmp_path):
    seen = []

    class Halved(ERM):
        def __init__(self, share=0.5, **kwargs):
            super().__init__(**kwargs)
            self.share = share

        def step(self, batch):
            seen.append(self.share)
            return super().step(batch)

    class Counting(Callback):
        def on_train_epoch_end(self, *_):
            seen.append("epoch")

    def transform(image):
        seen.append("image")
        return image

    net = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    first = net[0].weight.detach().clone()
    run = fit(
        moths,
        method=Halved,
        backbone=net,
        model={"share": 0.25, "lr": 0.1},
        data=SMALL | {"transform": transform},
        trainer={"callbacks": [Counting()], "logger": CSVLogger(tmp_path / "csv")},
    )
    assert {0.25, "epoch", "image"} == set(seen)
    assert run.model.method_name == "Halved"
    assert torch.equal(net[0].weight, first)
    assert not torch.equal(next(run.model.backbone.parameters()), first)
    assert "val/top1" in pd.read_csv(next((tmp_path / "csv").rglob("metrics.csv")))
    assert list(run.folder.glob("events.*"))
    again = fgdg.load_model(run.checkpoint, backbone=net)
    torch.testing.assert_close(again.state_dict(), run.model.state_dict())
    assert torch.equal(net[0].weight, first)


@pytest.mark.slow
def test_check_and_report_return_values(trained, moths, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fgdg.check(moths, targets=["woodcut"]).refusal is None
    next(shutil.copytree(moths, tmp_path / "cut").rglob("001.png")).write_bytes(b"")
    assert "001.png" in str(fgdg.check(tmp_path / "cut").refusal)
    assert [path.name for path in tmp_path.iterdir()] == ["cut"]
    expected = 100 * trained.results["targets"]["woodcut"]["top1"]
    assert fgdg.report(trained.folder.parent).frame["Avg mean"][0] == pytest.approx(expected, abs=0.01)
