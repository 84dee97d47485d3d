import copy

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import fgdg
from fgdg.cli import main
from fgdg.evaluation.outputs import Head
from fgdg.evaluation.t3a import prototypes
from fgdg.images.views import Views
from fgdg.methods import ERM
from fgdg.model.tent import minimise_entropy
from tests.methods.support import build


def entropy(logits):
    return torch.distributions.Categorical(logits=logits).entropy()


@pytest.mark.parametrize("supports", [1, 3, 100])
def test_t3a_ends_as_it_does_image_by_image(supports):
    head, features = Head(torch.randn(4, 6), torch.randn(4)), torch.randn(30, 6)
    kept = [[] for _ in range(4)]
    for point in [*head.weight, *features]:
        own = kept[head(point[None]).argmax()]
        own[:] = sorted([*own, point], key=lambda each: entropy(head(each[None])))[:supports]
    expected = normalize(torch.stack([sum((each / each.norm() for each in own), torch.zeros(6)) for own in kept]))
    torch.testing.assert_close(tuple(prototypes(head, features, supports)), (expected, torch.zeros(4)))


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_tent_steps_the_norms_down_the_entropy(monkeypatch, backbone):
    monkeypatch.setattr("fgdg.model.tent.images_at_once", lambda *_: 4)
    model = build(ERM, backbone=backbone).bare().eval()
    model.temperature = 0.5
    twin = copy.deepcopy(model)
    draws = np.random.default_rng(0)
    images = list(draws.integers(256, size=(12, 32, 32, 3), dtype=np.uint8))
    assert minimise_entropy(model, images, 6) == 12

    norms = [layer for layer in twin.modules() if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.LayerNorm)]
    for norm in norms:
        norm.train().momentum = None
    optimiser = torch.optim.Adam(torch.nn.ModuleList(norms).parameters(), 1e-3)
    shown = torch.stack([Views.for_task(twin.task).evaluation(image) for image in images]) / 255
    for batch in shown[np.random.default_rng(0).permutation(12)].split(6):
        optimiser.zero_grad()
        entropy(twin(batch) / 0.5).mean().backward()
        optimiser.step()
    # A step moves a weight by 1e-3, and Adam magnifies the rounding of a gradient that is near 0.
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=4e-4, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "part"), [("tent", {"backbone", "head"}), ("t3a", {"head"})])
def test_the_command_writes_a_model_that_says_it_is_adapted(trained, moths, tmp_path, refused, method, part):
    words = ["adapt", str(trained.best), str(moths / "woodcut"), "--method", method, "--output", "site.ckpt"]
    main(words)
    before, after = fgdg.load_model(trained.best), fgdg.load_model(tmp_path / "site.ckpt")
    changed = {
        key.partition(".")[0] for key, old in before.state_dict().items() if not old.equal(after.state_dict()[key])
    }
    assert (changed, after.task.adapted_to) == (part, ["woodcut"])
    assert ("status" in after.predict(moths / "woodcut")) == (method == "t3a")
    assert "no use for labels" in refused(*words, "--labels", "labels.csv")
    if method == "tent":
        fgdg.adapt(fgdg.calibrate("site.ckpt", output="calibrated.ckpt"), moths / "woodcut", output="twice.ckpt")
        flags = "--model.backbone", "vmamba_mini", "--data.image_size", 32, "--data.targets", "[woodcut]"
        assert "could take for unseen" in refused("fit", moths, "--init_from", "twice.ckpt", *flags)
