"""FACT's Fourier augmentation: amplitude carries style, and phase carries shape."""

import torch
from torch import Tensor

__all__ = ["mix_amplitudes"]


@torch.no_grad()
def mix_amplitudes(images: Tensor, partners: Tensor, share: Tensor | float) -> Tensor:
    """Keep each image's phase, and move its amplitude spectrum towards its partner's, channel by channel.

    Args:
        images: (B, C, H, W) in [0, 1].
        partners: Images of the same shape, or row numbers (B) into `images`, which saves their transform.
        share: The partner's share of the amplitude, for each image (B) or for all.

    Returns:
        Float32 images (B, C, H, W), clipped to [0, 1].
    """
    spectrum, own = _spectrum(images)
    other = own[partners] if partners.ndim == 1 else _spectrum(partners)[1]
    share = torch.as_tensor(share, dtype=torch.float32, device=images.device).view(-1, 1, 1, 1)
    # Scaling by new amplitude / own amplitude keeps the phase without ever computing an angle.
    spectrum *= other.sub_(own).mul_(share).div_(own).add_(1)
    return torch.fft.irfft2(spectrum, images.shape[2:]).clamp_(0, 1)


def _spectrum(images: Tensor) -> tuple[Tensor, Tensor]:
    """The half spectrum and its amplitude."""
    spectrum = torch.fft.rfft2(images.float())
    spectrum += 1e-15  # A frequency that the image lacks gets the phase 0, and an amplitude that can be divided by.
    real, imaginary = spectrum.real, spectrum.imag
    return spectrum, (real * real).addcmul_(imaginary, imaginary).sqrt_()
