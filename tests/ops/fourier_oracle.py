import numpy as np


def numpy_mix(first, second, share):
    """Both mixes of two images (3, H, W), by amplitude and angle, as the papers write them."""
    spectra = np.fft.fft2(first), np.fft.fft2(second)
    amplitudes = [np.abs(spectrum) for spectrum in spectra]
    return [
        np.fft.ifft2(((1 - share) * own + share * other) * np.exp(1j * np.angle(spectrum))).real.clip(0, 1)
        for spectrum, own, other in zip(spectra, amplitudes, amplitudes[::-1], strict=True)
    ]
