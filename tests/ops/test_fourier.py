import numpy as np
import pytest
import torch

from fgdg.ops.fourier import mix_amplitudes
from tests.ops.fourier_oracle import numpy_mix


@pytest.mark.parametrize("size", [(32, 32), (17, 9), (8, 15), (1, 1)])
def test_equals_numpy_on_each_image(size):
    images, partners, share = torch.rand(4, 3, *size), torch.rand(4, 3, *size) ** 3, torch.rand(4)
    rows = zip(images.double().numpy(), partners.double().numpy(), share.tolist(), strict=True)
    expected = np.stack([numpy_mix(*row)[0] for row in rows])
    np.testing.assert_allclose(mix_amplitudes(images, partners, share), expected, atol=1e-4)


@pytest.mark.parametrize("rows", [[1, 0, 3, 2, 0], [4, 3, 2, 1, 0], [0, 0, -1, -2, 4]])
def test_row_numbers_stand_for_images_however_the_batch_is_cut_up(monkeypatch, rows):
    images, rows, share = torch.rand(5, 3, 12, 12), torch.tensor(rows), torch.rand(5)
    before, expected = images.clone(), mix_amplitudes(images, images[rows], share)
    for values in (2**20, 1):
        monkeypatch.setattr("fgdg.ops.fourier._CPU_VALUES", values)
        torch.testing.assert_close(mix_amplitudes(images, rows, share), expected)
        torch.testing.assert_close(mix_amplitudes(images, images[rows], share), expected)
        torch.testing.assert_close(
            mix_amplitudes(images, None, share), mix_amplitudes(images, images[[1, 0, 3, 2, 0]], share)
        )
    assert torch.equal(images, before)


def test_no_share_changes_nothing():
    images = torch.rand(2, 3, 16, 16)
    torch.testing.assert_close(mix_amplitudes(images, images.flip(0), 0.0), images)


@pytest.mark.parametrize("level", [0.0, 1.0])
def test_a_blank_image_takes_the_phase_zero(level):
    blank, partner = torch.full((1, 3, 16, 16), level), torch.rand(1, 3, 16, 16)
    expected = numpy_mix(blank[0].double().numpy(), partner[0].double().numpy(), 0.5)[0]
    np.testing.assert_allclose(mix_amplitudes(blank, partner, 0.5)[0], expected, atol=1e-5)


def test_stays_float32_under_autocast():
    images = torch.rand(2, 3, 12, 12).bfloat16()
    with torch.autocast("cpu"):
        mixed = mix_amplitudes(images, images.flip(0), 0.7)
    assert torch.equal(mixed, mix_amplitudes(images.float(), images.flip(0).float(), 0.7))
