"""Tensor functions, free of Lightning."""
