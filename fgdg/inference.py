"""The import path that these two had in release 0.1."""

from fgdg.model.loading import load_model
from fgdg.training.explain import load_studies

__all__ = ["load_model", "load_studies"]
