"""A checkpoint does not name the user's folders, and still finds its data."""

import json
import shutil
import zlib
from pathlib import Path

import pytest
import torch

import fgdg
from fgdg.formats.checkpoint import Checkpoint


def packed(paths):
    return torch.frombuffer(bytearray(zlib.compress(json.dumps({"path": paths}).encode())), dtype=torch.uint8)


def unpacked(rows):
    return zlib.decompress(rows.numpy().tobytes())


def test_every_kind_of_path_is_hidden_and_comes_back(tmp_path):
    images = ["/home/ann/rhino/a/1.jpg", "/home/ann/rhino/b/2.jpg", "D:/rhino/3.jpg", "own/4.jpg"]
    arguments = {"root": "rhino", "manifest": "/home/ann/rhino/list.csv", "layout": "domain/class"}
    content = {
        "fgdg": {"format": 2, "task": {"classes": ["/"]}, "data": {"arguments": arguments}},
        "hyper_parameters": {"pretrained": "C:\\Users\\ann\\rhino\\weights.pth", "cache": "~/rhino"},
        "callbacks": {"ModelCheckpoint": {"best_k_models": {"/home/ann/rhino/1.ckpt": 1.0}}},
        "Manifest": {"split": {"val": images}, "rows": packed(images)},
    }
    Checkpoint(content).write(tmp_path / "a.ckpt")
    assert b"rhino" not in (tmp_path / "a.ckpt").read_bytes()
    assert b"rhino" not in unpacked(torch.load(tmp_path / "a.ckpt")["Manifest"]["rows"])
    read = Checkpoint.read(tmp_path / "a.ckpt").content
    assert unpacked(read["Manifest"].pop("rows")) == unpacked(content["Manifest"].pop("rows"))
    assert read == content


def test_a_run_finds_its_data_from_its_folder_or_for_its_user(trained, moths, tmp_path, monkeypatch):
    def root_of(file):
        return Checkpoint.read(file).data["arguments"]["root"]

    for name in ("best.ckpt", "last.ckpt"):
        assert moths.parent.name.encode() + b"/" not in (trained.folder / name).read_bytes()
        assert moths.name.encode() not in (trained.folder / name).read_bytes()
    copy = shutil.copy(trained.best, tmp_path)
    assert root_of(copy) == str(moths)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert root_of(trained.best) == str(moths)
    assert root_of(copy).startswith("private-folder-")


@pytest.mark.slow
def test_another_user_is_asked_where_the_data_is(trained, moths, tmp_path, monkeypatch, refused, fgdg_run):
    copy = shutil.copy(trained.best, tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert "--data.root" in refused("test", "--ckpt_path", copy)
    assert fgdg_run("test", "--ckpt_path", copy, "--data.root", moths).results["targets"] == trained.results["targets"]


@pytest.mark.slow
def test_the_onnx_file_names_no_folder(moths, tmp_path):
    run = fgdg.fit(moths, backbone="convnet", data={"image_size": 32}, figures=False, output=tmp_path)
    written = fgdg.export(run.checkpoint, tmp_path / "model.onnx").file.read_bytes()
    for folder in (moths, tmp_path, Path(fgdg.__file__).parent, Path(torch.__file__).parent):
        assert str(folder.parent).encode() not in written
