from functools import partial

import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d, interpolate
from torch.utils._python_dispatch import TorchDispatchMode

from fgdg.backbones import create_backbone
from fgdg.backbones.resampling import resized
from fgdg.backbones.vim.model import Vim


@pytest.mark.parametrize("size", [(2, 2), (9, 4), (5, 12)])
@pytest.mark.parametrize(
    "resize",
    [adaptive_avg_pool2d, partial(interpolate, mode="bicubic"), partial(interpolate, mode="bicubic", antialias=True)],
)
def test_the_products_give_what_torch_does(resize, size):
    maps = torch.randn(2, 3, 5, 7, dtype=torch.float64)
    torch.testing.assert_close(resized(maps, size, resize), resize(maps, size))


def test_a_vit_resamples_its_positions_as_timm_does():
    backbone, images = create_backbone("test_vit", image_size=40).eval(), torch.rand(2, 3, 40, 72)
    expected = backbone.model((images - backbone.mean) / backbone.std)
    torch.testing.assert_close(backbone(images)[:, : expected.shape[1]], expected)


@pytest.mark.parametrize("name", ["convnet", "test_vit", "vim"])
def test_no_backward_pass_is_one_that_cuda_cannot_repeat(name):
    class Calls(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            calls.append(str(func))
            return func(*args, **kwargs or {})

    backbone, calls = Vim(8, image_size=32, depth=4) if name == "vim" else create_backbone(name, image_size=56), []
    loss = backbone(torch.rand(2, 3, 56, 56)).sum()
    with Calls():
        loss.backward()
    assert calls
    assert not [call for call in calls if "upsample" in call or "adaptive" in call]
