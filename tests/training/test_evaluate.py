import pandas as pd
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2.functional import pil_to_tensor

import fgdg
from fgdg.formats.feature_cache import FeatureCache
from fgdg.formats.predictions import RunPredictions
from fgdg.methods import ERM


@pytest.fixture(scope="module")
def model(trained):
    return fgdg.load_model(trained.best)


@pytest.mark.slow
def test_any_labelled_images_score_as_in_the_run(trained, model, moths):
    recorded, files = trained.results["targets"]["woodcut"], sorted((moths / "woodcut").rglob("*.png"))
    everything = fgdg.evaluate(model, moths)
    assert everything["n"] == 96
    assert everything["domains"]["woodcut"] == recorded
    table = pd.DataFrame({"path": files, "label": [file.parent.name for file in files]})
    assert fgdg.evaluate(trained.best, table)["macro_f1"] == recorded["macro_f1"]


def test_a_run_saves_what_it_said_of_each_test_image(trained, model, moths):
    saved = RunPredictions.read(trained.folder / "predictions.json")
    assert saved.label == [path.split("/")[-2] for path in saved.path]
    assert saved.predicted == model.predict([moths / path for path in saved.path])["label"].tolist()
    assert len(saved.path) == trained.results["targets"]["woodcut"]["n"]


def test_predict_takes_files_pictures_and_arrays(model, moths):
    file = next(moths.rglob("*.png"))
    picture = Image.open(file).convert("RGB")
    array = pil_to_tensor(picture).permute(1, 2, 0).numpy()
    table = model.predict([file, picture, array])
    assert table["path"].tolist() == [str(file), "<image 1>", "<image 2>"]
    alone = [model.predict(image)["probability"].item() for image in (file, picture, array, array[None])]
    assert [*table["probability"], *alone] == pytest.approx([alone[0]] * 7, abs=1e-5)


def test_a_method_with_its_own_forward_is_scored_by_it(model, moths):
    class Contrary(ERM, register=False):
        def forward(self, images):
            return torch.eye(12)[[5] * len(images)]

    contrary = Contrary(task=model.task, backbone="convnet")
    assert set(contrary.predict(moths / "woodcut")["label"]) == {model.task.classes[5]}
    assert fgdg.evaluate(contrary, moths / "woodcut")["top1"] == 1 / 12


@pytest.mark.slow
def test_a_trained_backbones_reference_stays_out_of_the_cache(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert fgdg.load_model(fgdg.calibrate(trained.best, output=tmp_path / "new.ckpt")).reference is not None
    assert FeatureCache().count() == 0
