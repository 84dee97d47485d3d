"""Using a trained model."""

from typing import TYPE_CHECKING, Any

from fgdg.inference.checkpoints import load_model

if TYPE_CHECKING:
    from fgdg.inference.explain import load_studies

__all__ = ["load_model", "load_studies"]


def __getattr__(name: str) -> Any:
    """Import matplotlib and scikit-learn only for the figures."""
    if name == "load_studies":
        from fgdg.inference.explain import load_studies

        return load_studies
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
