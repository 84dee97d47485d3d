import pytest
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch.nn.functional import cross_entropy

from fgdg.analysis import grad_cam
from fgdg.data import Task
from fgdg.errors import FgdgError
from fgdg.methods import ERM

SIDE, PATCH = 96, 32


def build(backbone):
    return ERM(task=Task(["red", "blue"], image_size=SIDE), backbone=backbone, pretrained=False)


def planted(count):
    """Noise with one square whose colour is the class, the classes, and the squares' masks."""
    images, classes = 0.3 + 0.4 * torch.rand(count, 3, SIDE, SIDE), torch.arange(count) % 2
    masks = torch.zeros(count, SIDE, SIDE, dtype=torch.bool)
    for image, mask, label in zip(images, masks, classes, strict=True):
        top, left = (PATCH * torch.randint(SIDE // PATCH, (2,))).tolist()
        mask[top : top + PATCH, left : left + PATCH] = True
        image[:, mask] = torch.eye(3)[2 * label, :, None]
    return images, classes, masks


@pytest.mark.slow
@pytest.mark.parametrize("stage", [2, 3, 4])
def test_agrees_with_the_grad_cam_package(stage):
    model, (images, classes, _) = build("resnet18").eval(), planted(4)
    with GradCAM(model, [getattr(model.backbone.model, f"layer{stage}")]) as peer:
        expected = torch.from_numpy(peer(images, [ClassifierOutputTarget(int(label)) for label in classes]))
    assert expected.max() > 0.99
    torch.testing.assert_close(grad_cam(model, images, classes, stage=stage), expected, atol=2e-3, rtol=0)


# By VMamba's last stage, the scans have carried some of the patch to every position.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "least"), [("test_resnet", {4: 17}), ("test_vit", {4: 17}), ("vmamba_mini", {3: 19, 4: 13})]
)
def test_finds_a_planted_patch(backbone, least):
    model = build(backbone)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(25):
        images, classes, _ = planted(8)
        optimizer.zero_grad()
        cross_entropy(model(images), classes).backward()
        optimizer.step()
    images, classes, masks = planted(20)
    for stage, count in least.items():
        peaks = grad_cam(model, images, classes, stage=stage).flatten(1).argmax(1, keepdim=True)
        assert masks.flatten(1).gather(1, peaks).sum() >= count  # A ninth would be inside by chance.


def test_works_in_inference_mode_and_leaves_the_model_as_it_was():
    model, (images, _, _) = build("test_resnet").train(), planted(3)
    before, expected = {name: value.clone() for name, value in model.state_dict().items()}, grad_cam(model, images)
    with torch.inference_mode():
        torch.testing.assert_close(grad_cam(model, images.clone()), expected)
    assert model.training
    assert all(parameter.grad is None for parameter in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    with pytest.raises(FgdgError, match="from 1 to 4"):
        grad_cam(model, images, stage=5)
