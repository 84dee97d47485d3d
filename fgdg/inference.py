"""The import path that these two had in release 0.1."""

from fgdg.training.explain import load_studies
from fgdg.model.loading import load_model

__all__ = ["load_model", "load_studies"]
