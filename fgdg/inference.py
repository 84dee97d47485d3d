"""Opening finished runs for the figures of `fgdg.analysis`."""

from fgdg.training.explain import load_studies

__all__ = ["load_studies"]
