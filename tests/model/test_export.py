import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

import fgdg
from fgdg.cli import main
from fgdg.model import export
from fgdg.ops.scan import ScanInputs, cross_orders, selective_scan
from tests.methods.support import METHODS, batch_of, build


@pytest.fixture(scope="module")
def resnet(fgdg_run, on_moths):
    return fgdg_run("fit", *on_moths, "--model.backbone", "test_resnet", "--data.test_crop", 0.75)


@pytest.mark.slow
@pytest.mark.parametrize(("run", "scans"), [("resnet", 0), ("trained", 5)])
def test_the_file_alone_gives_the_models_answers(request, tmp_path, moths, run, scans):
    run, file = request.getfixturevalue(run), tmp_path / "new" / "model.onnx"
    main(["export", str(run.best), "--output", str(file)])
    assert set(file.parent.iterdir()) == {file, file.with_suffix(".json")}
    onnx.checker.check_model(file, full_check=True)
    nodes = onnx.load(file).graph.node
    assert sum(node.op_type == "Scan" for node in nodes) == scans
    assert {node.domain for node in nodes} == {""}
    assert b".py" not in b"".join(node.SerializeToString() for node in nodes)

    session, model = onnxruntime.InferenceSession(file), fgdg.load_model(run.best)
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (metadata["format"], metadata["classes"]) == (1, run.results["classes"])
    assert json.loads(file.with_suffix(".json").read_text()) == metadata
    steps, paths = metadata["preprocessing"], sorted(moths.rglob("000.png"))[:5]

    def prepared(path):
        image, margin = Image.open(path).convert("RGB"), (1 - steps["center_crop"]) / 2
        box = np.array([margin, margin, 1 - margin, 1 - margin]) * (image.size * 2)
        return np.float32(image.resize(steps["resize"], Image.BILINEAR, tuple(box))).transpose(2, 0, 1) / 255

    images, table = np.stack([prepared(path) for path in paths]), model.predict(paths)
    for count in (1, 5):
        logits, probabilities, novelty, _ = session.run(None, {"images": images[:count]})
        np.testing.assert_allclose(novelty, table["novelty"][:count], atol=1e-3)
        np.testing.assert_allclose(logits, model(torch.from_numpy(images[:count])).detach(), atol=1e-3)
        np.testing.assert_allclose(probabilities.max(1), table["probability"][:count], atol=1e-5)


@pytest.mark.slow
def test_the_scan_is_one_loop_for_any_length_states_and_batch():
    k, e, n, r, orders = 4, 6, 3, 2, cross_orders(20, 15, torch.device("cpu"))
    weights = torch.randn(k, e, r), torch.randn(k, e), -torch.rand(k, e, n), torch.randn(k, e)

    class Scan(torch.nn.Module):
        def forward(self, u):
            dt, B, C = (u[:, :, None, :size] * torch.arange(1.0, k + 1)[:, None] / k for size in (r, n, n))
            y = selective_scan(ScanInputs(u, dt, *weights[:3], B, C.flip(3), weights[3]), orders)
            return y, -y

    u = torch.randn(5, 300, e)
    graph = export._traced(Scan().eval(), u[:2], ["y", "opposite"])
    assert len(graph.graph.node) < 100
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for count in (1, 5):
        found = session.run(None, {"images": u[:count].numpy()})[0]
        np.testing.assert_allclose(found, Scan()(u[:count])[0], rtol=1e-4, atol=1e-3)


@pytest.mark.slow
def test_a_graph_that_disagrees_is_not_written(resnet, refused, tmp_path, monkeypatch):
    traced = export._traced

    def off_by_a_little(classifier, *arguments):
        classifier.model.head.bias.data += 0.002
        return traced(classifier, *arguments)

    monkeypatch.setattr(export, "_traced", off_by_a_little)
    (tmp_path / "model.onnx").write_text("earlier")
    assert "differs from torch by 2.0e-03" in refused("export", resnet.best)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_checkpoint_cannot_be_the_output(trained, refused):
    assert "ends in .onnx" in refused("export", trained.best, "--output", trained.best)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ARM", "GMoE"])
def test_a_model_whose_shapes_follow_its_batch_is_exported(name, tmp_path):
    """ARM's groups depend on the number of images, and GMoE's experts get as many tokens as choose them."""
    model = build(METHODS[name], **{"ARM": {"arm_group": 3}, "GMoE": {"gmoe_experts": 2}}[name]).eval()
    session, images = onnxruntime.InferenceSession(fgdg.export(model, tmp_path / "a.onnx").file), batch_of().images
    np.testing.assert_allclose(session.run(None, {"images": images.numpy()})[0], model(images).detach(), atol=1e-4)
