"""Using a trained model."""

from fgdg.inference.checkpoints import load_model

__all__ = ["load_model"]
