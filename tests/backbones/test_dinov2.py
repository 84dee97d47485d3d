import pytest
import torch
from safetensors.torch import save_file

from fgdg import FgdgError
from fgdg.backbones import create_backbone

NAME = "facebook/dinov2-small"


@pytest.mark.slow
@pytest.mark.parametrize("size", [56, 224])
def test_the_released_weights_give_the_outputs_of_transformers(real_data, size):
    from transformers import Dinov2Model

    ours, theirs = create_backbone(NAME, True, size).eval(), Dinov2Model.from_pretrained(NAME).eval()
    images = torch.rand(2, 3, size, size)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        tokens = theirs((images - mean) / std).last_hidden_state
        expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        torch.testing.assert_close(ours(images), expected, atol=1e-3, rtol=1e-3)


def test_a_side_that_the_patch_does_not_divide_is_padded():
    assert create_backbone(NAME, False, 32).trace(torch.rand(1, 3, 32, 32))[-1].map.shape == (1, 384, 3, 3)


@pytest.mark.slow
def test_a_wrong_file_and_a_failed_download_give_the_address(tmp_path, monkeypatch):
    def offline(*args):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    save_file({"layernorm.weight": torch.ones(384)}, tmp_path / "part.safetensors")
    for pretrained in (True, str(tmp_path / "part.safetensors")):
        with pytest.raises(FgdgError, match=f"https://huggingface.co/{NAME}"):
            create_backbone(NAME, pretrained, 28)
