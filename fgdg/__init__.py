"""Fine-grained domain generalization with PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fgdg.errors import FgdgError
from fgdg.version import __version__

if TYPE_CHECKING:
    from fgdg.api import check, fit, load_model, load_run
    from fgdg.labelling.label import label
    from fgdg.model.zero_shot import zero_shot
    from fgdg.reports.report import report
    from fgdg.site.adapt import adapt
    from fgdg.site.assess import assess
    from fgdg.site.export import export
    from fgdg.site.predict import predict
    from fgdg.sweeps.sweep import sweep
    from fgdg.training.calibrate import calibrate
    from fgdg.training.evaluate import evaluate
    from fgdg.training.explain import explain
    from fgdg.training.run import Run

__all__ = [
    "FgdgError",
    "Run",
    "__version__",
    "adapt",
    "assess",
    "calibrate",
    "check",
    "evaluate",
    "explain",
    "export",
    "fit",
    "label",
    "load_model",
    "load_run",
    "predict",
    "report",
    "sweep",
    "zero_shot",
]


def __getattr__(name: str) -> Any:
    """Import only what is used, so that `import fgdg` and `fgdg --help` are instant."""
    if name == "Run":
        return import_module("fgdg.training.run").Run
    if name in __all__:
        return getattr(import_module("fgdg.api"), name)
    if name in ("analysis", "backbones", "callbacks", "data", "losses", "methods", "ops"):
        return import_module(f"fgdg.{name}")
    raise AttributeError(f"module 'fgdg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
