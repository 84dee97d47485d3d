"""The functions that `import fgdg` offers. Each leaves the process as it was, and imports only what it needs."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fgdg.errors import FgdgError, setting
from fgdg.training.process import preserved, quieten, refuse_rerun_by_worker

if TYPE_CHECKING:  # Importing these takes seconds.
    from torch import nn

    from fgdg.methods import Method
    from fgdg.model.model import Model
    from fgdg.training.check import Check
    from fgdg.training.run import Run
    from fgdg.training.settings import Settings

Configs = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None

MODULES = {
    "adapt": "fgdg.site.adapt",
    "assess": "fgdg.site.assess",
    "calibrate": "fgdg.training.calibrate",
    "download": "fgdg.data.download",
    "evaluate": "fgdg.training.evaluate",
    "explain": "fgdg.training.explain",
    "export": "fgdg.site.export",
    "label": "fgdg.labelling.label",
    "predict": "fgdg.site.predict",
    "report": "fgdg.reports.report",
    "sweep": "fgdg.sweeps.sweep",
    "zero_shot": "fgdg.model.zero_shot",
}
"""Where the other functions are written. Their keyword arguments are the flags of the commands of the same names."""


def function(name: str) -> Callable[..., Any]:
    """One of those functions as it is written. A command needs no more, since its process ends with it."""
    return resolve_name(f"{MODULES[name]}:{name}")


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "report":  # It changes nothing in the process, and so need not wait for torch.
        return function(name)
    with preserved():
        return preserved()(function(name))


def fit(
    source: Any = None,
    *,
    config: Configs = None,
    method: "str | type[Method] | None" = None,
    backbone: "str | nn.Module | None" = None,
    sources: Sequence[str] | str | None = None,
    targets: Sequence[str] | str | None = None,
    seed: int | None = None,
    output: str | Path | None = None,
    model: Mapping[str, Any] | None = None,
    data: Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
    figures: bool | Mapping[str, Any] | None = None,
    ckpt_path: str | Path | None = None,
    init_from: str | Path | None = None,
    time_limit: str | float | None = None,
    detections: str | Path | None = None,
) -> "Run":
    """Train a model, and test it on the domains that it has not seen. This is `fgdg fit`.

    ```python
    run = fgdg.fit("photos", targets=["museum"])
    run = fgdg.fit("photos", method="HSSH", backbone="efficientnet_b0", model={"lr": 1e-4}, trainer={"max_epochs": 5})
    ```

    Args:
        source: A folder, a manifest, a DataFrame with a manifest's columns, a data module, a Hugging Face Dataset,
            or a dict from domain names to Datasets of (image, label). Leave it out if `config` names the data.
        config: A YAML file or the name of a packaged one, or a list of them. The other arguments overrule it.
        method: A method's name, such as "ERM", or a subclass of `Method`. Without one or a config, `source` gets the
            quick recipe; with one, the recommended recipe for fine-tuning.
        backbone: A backbone's name, or a module that turns images into features. A copy of it is trained.
        sources: The domains to train on. By default, those that are not targets.
        targets: The domains to keep unseen and test on.
        seed: Decides every random choice. 0 by default.
        output: The folder below which the run's own folder is made.
        model: Arguments of the method, such as `{"lr": 1e-4}`.
        data: Arguments of the data module, such as `{"image_size": 128}`.
        trainer: Arguments of Lightning's Trainer, such as `{"max_epochs": 5}`.
        figures: False to draw none, or arguments of `fgdg.callbacks.Figures`.
        ckpt_path: A checkpoint to go on from, or "last" for that of the newest run below `output`.
        init_from: A checkpoint whose weights a new run starts from.
        time_limit: Seconds, or a text such as "10m". The strongest quick recipe that fits into it is chosen.
        detections: MegaDetector's JSON file. Each animal's box is then an image, with the label of its file.
    """
    refuse_rerun_by_worker()
    with preserved():
        from fgdg.training import fitting

        own = {
            "model": method,
            "model.backbone": copy.deepcopy(backbone),
            "data.sources": sources,
            "data.targets": targets,
            "seed_everything": seed,
            "trainer.default_root_dir": output,
            "ckpt_path": ckpt_path,
            "init_from": init_from,
            "time_limit": time_limit,
            "data.detections": detections,
        }
        figures = {"enabled": figures} if isinstance(figures, bool) else figures
        sections = {"model": model, "data": data, "trainer": trainer, "figures": figures}
        return fitting.fit(_settings("fit", source, config, _named(sections, own)))


def load_run(folder: str | Path, *, backbone: "nn.Module | None" = None) -> "Run":
    """A finished run, of this release or an earlier one.

    Args:
        folder: The run's folder, such as `runs/mine/version_0`, or the one above it for its newest finished run.
        backbone: As for `load_model`.
    """
    from fgdg.formats.results import Results
    from fgdg.formats.run_folders import newest
    from fgdg.training.run import Run

    file = newest(Path(folder).expanduser(), "results.json")
    if file is None:
        raise FgdgError(
            f"there is no finished run in {folder}",
            "give a folder that holds results.json; a run that stopped early can be resumed, or opened by load_model",
        )
    return Run(file.parent, Results.read(file).content, backbone)


def load_model(ckpt: str | Path, *, backbone: "nn.Module | None" = None) -> "Model":
    """The model in a checkpoint, in evaluation mode on the CPU. It needs no config, data or network.

    Calling it turns RGB images (B, 3, H, W) in [0, 1] into logits for `model.task.classes`, and `model.predict` labels
    files, PIL images and arrays.

    Args:
        ckpt: The best.ckpt or last.ckpt of a run, or `hf-hub:USER/REPOSITORY` for a best.ckpt on the Hugging Face hub.
        backbone: A module like the one that was trained, if that was your own and cannot be built without arguments.
    """
    with preserved():
        from fgdg.model import loading

        return loading.load_model(ckpt, backbone=backbone)


def check(
    source: Any = None,
    *,
    config: Configs = None,
    sources: Sequence[str] | str | None = None,
    targets: Sequence[str] | str | None = None,
    seed: int | None = None,
    data: Mapping[str, Any] | None = None,
    output: str | Path | None = None,
    labels: bool = False,
    backbone: "str | nn.Module | None" = None,
    model: Mapping[str, Any] | None = None,
) -> "Check":
    """Count and decode the images that `fit` would be given, and list their faults. This is `fgdg check`.

    Printing the result gives the report. Its `refusal` is the error that `fit` would raise, or None.

    Args:
        source: As for `fit`, like `config`, `sources`, `targets`, `seed` and `data`.
        output: A folder for the report and the contact sheets. By default nothing is written.
        labels: Also list the labels that are probably wrong, and near-duplicates. This embeds each image once.
        backbone: The pretrained backbone for that, by name or as a module. By default, the quick recipe's.
        model: More arguments of that `LinearProbe`, such as `{"pretrained": "weights.pth"}`.
    """
    with preserved():
        from fgdg.training.check import check_data
        from fgdg.training.job import build_data

        named = _named({"data": data}, {"data.sources": sources, "data.targets": targets, "seed_everything": seed})
        settings = _settings("check", source, config, named)
        folder = None if output is None else Path(output).expanduser()
        given = {} if backbone is None else {"backbone": copy.deepcopy(backbone)}
        return check_data(build_data(settings), folder, labels, {**(model or {}), **given})


def _named(sections: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments by short name. In a section None is a value, and in `own` it means that none was given."""
    named: dict[str, Any] = {}
    for section, values in sections.items():
        if not isinstance(values, Mapping | None):
            other = f"; its name goes in {setting('model')}" if section == "model" else ""
            raise FgdgError(f"`{section}` cannot be {values!r}", f"it must be a dict of arguments{other}")
        named |= {f"{section}.{name}": value for name, value in (values or {}).items()}
    return named | {name: value for name, value in own.items() if value is not None}


def _settings(command: str, source: Any, config: Configs, named: dict[str, Any]) -> "Settings":
    from fgdg.data import DomainData
    from fgdg.formats.files import is_plain, plain
    from fgdg.training.recipes import Config, as_list
    from fgdg.training.settings import read_settings

    quieten()
    named = {name: plain(value) if is_plain(value) else value for name, value in named.items()}
    if isinstance(source, DomainData):
        changes = {name.removeprefix("data."): named.pop(name) for name in list(named) if name.startswith("data.")}
        source = source.replaced(**changes, seed=named.setdefault("seed_everything", source.seed))
    return read_settings(command, [*map(Config, as_list(config)), named], source)
