"""FACT's Fourier augmentation: amplitude carries style, and phase carries shape."""

import torch
from torch import Tensor

_CPU_VALUES = 2**18
"""How many pixel values one CPU thread transforms at a time."""


@torch.no_grad()
def mix_amplitudes(images: Tensor, partners: Tensor | None, share: Tensor | float) -> Tensor:
    """Keep each image's phase, and move its amplitude spectrum towards its partner's, channel by channel.

    Args:
        images: (B, C, H, W) in [0, 1].
        partners: Images of the same shape, or row numbers (B) into `images`. None pairs rows 0 and 1, 2 and 3 and so
            on, which saves a transform; an odd row out takes row 0.
        share: The partner's share of the amplitude, for each image (B) or for all.

    Returns:
        Float32 images (B, C, H, W), clipped to [0, 1].
    """
    mixed = torch.empty_like(images, dtype=torch.float32)
    shares = torch.as_tensor(share, dtype=torch.float32, device=images.device).expand(len(images))
    # A CPU is fastest on a few pairs at a time, which stay in its cache.
    size = 2 * max(1, _CPU_VALUES * torch.get_num_threads() // images[:2].numel()) if images.is_cpu else len(images)
    neighbours = (torch.arange(len(images), device=images.device) ^ 1) % len(images)
    for start in range(0, len(images), size):
        rows = slice(start, start + size)
        spectrum, own = _spectrum(images[rows])
        wanted = neighbours[rows] if partners is None else partners[rows]
        if wanted.ndim == 1 and (len(own) == len(images) or (partners is None and len(own) % 2 == 0)):
            other = own.index_select(0, (wanted.to(own.device) - start) % len(own))
        else:
            other = _spectrum(images[wanted] if wanted.ndim == 1 else wanted)[1]
        # Scaling by new amplitude / own amplitude keeps the phase without ever computing an angle.
        spectrum *= other.sub_(own).mul_(shares[rows, None, None, None]).div_(own).add_(1)
        torch.clamp(torch.fft.irfft2(spectrum, images.shape[2:]), 0, 1, out=mixed[rows])
    return mixed


def _spectrum(images: Tensor) -> tuple[Tensor, Tensor]:
    """The half spectrum and its amplitude."""
    spectrum = torch.fft.rfft2(images.float())
    spectrum += 1e-15  # A frequency that the image lacks gets the phase 0, and an amplitude that can be divided by.
    real, imaginary = spectrum.real, spectrum.imag
    return spectrum, (real * real).addcmul_(imaginary, imaginary).sqrt_()
