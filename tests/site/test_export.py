import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

import fgdg
from fgdg.cli import main
from fgdg.evaluation.answers import STATUSES, Answerer, Thresholds
from fgdg.evaluation.outputs import Head, Outputs
from fgdg.formats.reference import Reference
from fgdg.images.task import Task
from fgdg.images.views import Views
from fgdg.model import export
from fgdg.model.export_graph import Answers
from fgdg.site.opening import open_site
from fgdg.site.store import RANDOM

pytestmark = pytest.mark.usefixtures("here")

WITHOUT_TORCH = "import sys; sys.modules['torch'] = sys.modules['fgdg'] = None\n"


def run_the_manual(paths):
    """What the manual's program says of the files, with model.onnx in the current folder."""
    page = (Path(__file__).parents[2] / "docs" / "using.md").read_text(encoding="utf-8")
    program = re.search(r"(?s)## ONNX.*?```python\n(.*?)```", page)[1]
    words = [sys.executable, "-X", "utf8", "-c", WITHOUT_TORCH + program, *paths]
    lines = subprocess.run(words, check=True, capture_output=True, encoding="utf-8").stdout.splitlines()
    return pd.DataFrame([line.split("\t") for line in lines], columns=["path", "label", "status"])


def run_the_file(model, paths, file="model.onnx"):
    images = torch.stack([Views.for_task(model.task).evaluation(path) for path in paths]) / 255
    return onnxruntime.InferenceSession(file).run(None, {"images": images.numpy()})


@pytest.mark.parametrize("excluded", [[], [0], [0, 2, 3]])
@pytest.mark.parametrize("sets_aside", [False, True])
def test_the_layer_answers_as_the_answerer_does(excluded, sets_aside):
    task = Task(list("abcdef"), {"genus": list("xxyyyz")}, "genus")
    head = Head(torch.randn(6, 12), torch.randn(6))
    fine = torch.arange(120) % 6
    sources = head.weight[fine] + torch.randn(120, 12)
    reference = Reference.sample(sources, fine, torch.arange(120), head(sources))
    reference = replace(reference, aside=torch.randn(13) if sets_aside else None)
    mask = torch.isin(torch.arange(6), torch.tensor(excluded)) if excluded else None
    answerer = Answerer(task, reference, 2.0, 0.05, mask)
    thresholds = Thresholds(likely=0.55, sure=0.9, group=0.8, novelty=0.75)
    features = torch.randn(2000, 12)
    outputs = Outputs(pd.DataFrame(index=range(2000)), features, head, mask)
    expected = answerer.answers(answerer.evidence(outputs), thresholds)

    logits, _, novelty, status = Answers(answerer, thresholds)(features, head(features))
    assert expected["status"].nunique() == (4 if len(excluded) == 3 else 5)
    assert [STATUSES[place] for place in status] == expected["status"].tolist()
    np.testing.assert_allclose(novelty, expected["novelty"], atol=1e-5)
    assert torch.equal(logits, outputs.logits())


@pytest.mark.slow
def test_the_manuals_program_agrees_with_predict(sites):
    main(["export", str(sites.ckpt)])
    paths = [*sorted(sites.alike.iterdir())[::10], *sorted(sites.novel.iterdir())[:3]]
    exif = Image.Exif()
    exif[0x0112] = 6
    for number, path in enumerate(paths[:15:3]):
        Image.open(path).resize((800, 600)).save(f"large{number}.jpg", quality=95, exif=exif)
    clear = Image.open(paths[0])
    clear.putalpha(0)
    clear.putpixel((0, 0), (0, 0, 0, 255))
    clear.save("clear.png")
    table = fgdg.predict(sites.ckpt, [*paths, *Path().glob("large*"), "clear.png"], bursts="off")
    assert {"likely", "unknown"} <= set(table["status"])
    assert run_the_manual(table["path"]).to_numpy().tolist() == table[["path", "label", "status"]].to_numpy().tolist()


@pytest.mark.slow
def test_the_file_holds_what_an_audit_earns(sites):
    listed = ["<b>", "=1+1", "héron", "yellow warbler", "blue jay"]
    options = {"classes": listed, "max_error": 0.2, "bursts": "off"}
    fgdg.assess(sites.model, sites.alike, output="site", audit=80, **options)
    sites.fill("site/audit.csv")
    flags = "--classes", json.dumps(listed), "--max_error", "0.2", "--bursts", "off"
    main(["export", str(sites.ckpt), "--labels", "site", "--images", str(sites.alike), *flags])
    table = fgdg.predict(sites.model, sites.alike, labels="site", **options).query("status != 'labelled'")
    _, probabilities, novelty, status = run_the_file(sites.model, table["path"])
    about = json.loads(Path("model.json").read_text())
    assert about["thresholds"] == fgdg.assess(sites.model, sites.alike, labels="site", **options)["thresholds"]
    assert {"sure", "unknown"} <= set(table["status"])
    assert [about["statuses"][place] for place in status] == table["status"].tolist()
    assert [about["classes"][place] for place in probabilities.argmax(1)] == table["label"].tolist()
    np.testing.assert_allclose(novelty, table["novelty"], atol=1e-3)


@pytest.mark.slow
def test_int8_is_small_and_says_what_it_changes(sites, capsys):
    main(["export", str(sites.ckpt), "--precision", "int8", "--images", str(sites.alike)])
    onnx.checker.check_model("model.onnx", full_check=True)
    stored = sum(
        len(tensor.raw_data) for tensor in onnx.load("model.onnx").graph.initializer if "backbone" in tensor.name
    )
    assert 0.25 < stored / sum(4 * weight.numel() for weight in sites.model.backbone.parameters()) < 0.5
    table = sites.model.predict(sites.alike)
    probabilities = run_the_file(sites.model, table["path"])[1]
    assert 1e-5 < np.abs(probabilities.max(1) - table["probability"]).mean() < 0.05
    changed = np.mean(np.array(sites.model.task.classes)[probabilities.argmax(1)] != table["label"])
    loss = json.loads(Path("model.json").read_text())["changed_by_int8"]
    assert (loss["size"], loss["labels"]) == (150, pytest.approx(changed))
    assert f"int8 changes {changed:.1%} of the labels" in capsys.readouterr().err


def test_without_images_the_loss_is_estimated_on_stored_features(sites, monkeypatch):
    monkeypatch.setattr("fgdg.site.export.write_onnx", lambda classifier, file, metadata: metadata["changed_by_int8"])
    fine = fgdg.export(sites.model, precision="int8").difference
    monkeypatch.setattr("fgdg.model.export_int8._TOP", 1)
    coarse = fgdg.export(sites.model, precision="int8").difference
    assert fine["size"] == len(sites.model.reference.features)
    assert fine["labels"] < 0.1 < coarse["labels"]


@pytest.mark.slow
def test_weights_above_the_limit_go_into_a_file_beside_it(sites, monkeypatch):
    paths = sorted(sites.alike.iterdir())[::30]
    with monkeypatch.context() as patch:
        patch.setattr(export, "_MOST_BYTES", 100_000)
        fgdg.export(sites.model)
    assert {file.name for file in Path().iterdir()} == {"model.onnx", "model.onnx.data", "model.json"}
    assert Path("model.onnx.data").stat().st_size > 5 * Path("model.onnx").stat().st_size
    found = run_the_file(sites.model, paths)[1]
    np.testing.assert_allclose(found.max(1), sites.model.predict(paths)["probability"], atol=1e-4)
    fgdg.export(sites.model)
    assert {file.name for file in Path().iterdir()} == {"model.onnx", "model.json"}


@pytest.mark.slow
def test_mistakes_are_refused_before_the_work(sites, refused):
    Path("model.json").write_text("{}")
    assert "--images" in refused("export", sites.ckpt, "--labels", "site")
    assert "int8" in refused("export", sites.ckpt, "--precision", "int4")
    assert "this command uses it" in refused("export", sites.ckpt, "--detections", "model.json")
    assert "nowhere" in refused("export", sites.ckpt, "--images", "nowhere")


def test_an_audit_of_bursts_vouches_only_for_what_single_frames_bear_out(sites, monkeypatch):
    """Here the frames of a burst put each other right, and a third of them are confidently wrong alone."""
    monkeypatch.setattr("fgdg.site.export.write_onnx", lambda classifier, file, metadata: metadata["thresholds"])
    paths = sorted(map(str, sites.alike.iterdir()))
    rows = np.arange(len(paths))
    lenders = np.where(rows % 3 == 0, (rows + 50) % len(rows), rows)

    def informed(outputs, temperature):
        return replace(outputs, features=outputs.features[lenders])

    monkeypatch.setattr("fgdg.model.pile.informed", informed)
    with open_site(sites.model, paths, folder="site", max_error=0.2) as site:
        audit = site.next_audit(100)
        site.label(audit, [sites.truth[paths[row]] for row in lenders[audit]], RANDOM)
        assert site.thresholds().sure < 1
    assert fgdg.export(sites.model, images=paths, labels="site", max_error=0.2).difference["sure"] is None
