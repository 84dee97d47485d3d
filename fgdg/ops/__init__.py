"""Tensor functions, free of Lightning."""

from fgdg.ops import fourier, poincare, style
