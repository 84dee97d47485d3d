import pytest
import torch
from torch import nn

from fgdg import FgdgError
from fgdg.backbones import create_backbone, has_released_weights


def test_equals_the_published_layer_order():
    model, images = create_backbone("convnet", image_size=32), torch.rand(3, 3, 32, 32)
    published = nn.Sequential(*(part for conv in model.layers for part in (conv, nn.ReLU(), nn.MaxPool2d(2))))
    torch.testing.assert_close(model(images), published(2 * images - 1).flatten(1))
    assert sum(p.numel() for p in model.parameters()) == (3 * 9 + 1) * 64 + 3 * (64 * 9 + 1) * 64


@pytest.mark.parametrize("size", [16, 28, 50])
def test_other_sizes_give_the_same_width(size):
    assert create_backbone("convnet", image_size=size)(torch.rand(2, 3, size, size)).shape == (2, 256)


def test_weights_come_only_from_a_file(tmp_path):
    saved, file = create_backbone("convnet").state_dict(), str(tmp_path / "weights.pth")
    torch.save(saved, file)
    torch.testing.assert_close(create_backbone("convnet", file).state_dict(), saved)
    assert not has_released_weights("convnet")
    torch.save({"other": torch.zeros(1)}, file)
    for arguments, message in [([True], "no released"), ([file], "does not fit"), ([False, 15], "at least 16")]:
        with pytest.raises(FgdgError, match=message):
            create_backbone("convnet", *arguments)
