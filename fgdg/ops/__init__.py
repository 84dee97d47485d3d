"""Tensor functions, free of Lightning."""

from fgdg.ops import poincare, style

__all__ = ["poincare", "style"]
