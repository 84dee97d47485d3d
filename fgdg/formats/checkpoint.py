"""`best.ckpt` and `last.ckpt`: Lightning's checkpoint with a section `fgdg`. Nothing in one is imported or run."""

import io
import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from fgdg.errors import FgdgError, setting
from fgdg.formats.adapters import adapted_weights
from fgdg.formats.destinations import new_output
from fgdg.formats.earlier_runs import arguments_then
from fgdg.formats.files import FORMATS, check_format, replacing
from fgdg.formats.hub_files import local_file
from fgdg.formats.private_folders import hide_folders, restore_folders
from fgdg.formats.reference import Reference
from fgdg.version import __version__

_REMEDY = "give the best.ckpt or last.ckpt of a run"
_PLAIN_IN_FORMAT_1 = {
    *("CORAL", "DANN", "DGviaER", "EISNet", "ERM", "FACT", "FACTDML", "GroupDRO", "HSSH", "JiGen", "LinearProbe"),
    *("MIRO", "MixStyle", "Mixup", "RSC", "SAGM"),
}
"""Methods that predict by a backbone and a head alone, though their files of format 1 may not say so."""


@dataclass(frozen=True)
class Checkpoint:
    """The one place that knows where things lie in a checkpoint.

    Args:
        content: As Lightning saves it.
        path: The file that it came from, for messages.
    """

    content: dict[str, Any]
    path: Path = Path("the checkpoint")

    @classmethod
    def begin(
        cls,
        method: Mapping[str, Any],
        seed: int,
        data: Mapping[str, Any] | None = None,
        val: Mapping[str, Any] | None = None,
        content: dict[str, Any] | None = None,
    ) -> Self:
        """One that says how a model was made, and waits for `hold_model`. `content` is a Trainer's, if one was used."""
        if content is None:
            content = {"epoch": 0, "global_step": 0, "pytorch-lightning_version": version("lightning")}
        content["fgdg"] = {"seed": seed, "method": method, "data": data, "val": val}
        return cls(content)

    def hold_model(self, weights: Mapping[str, Tensor], reference: Reference | None, **described: Any) -> None:
        """Take a model's weights and what `Model.put_into` says of it. Layers that only training uses stay."""
        stored = self.content.get("state_dict", {})
        apart = adapted_weights(stored)  # A loaded model has merged these with their adapters, and never changes them.
        self.content["state_dict"] = stored | {key: value for key, value in weights.items() if key not in apart}
        self.record.update(described, format=FORMATS["checkpoint"], version=__version__)
        self.record["reference"] = None if reference is None else reference.as_dict()
        # What Lightning's `load_from_checkpoint` reads. It must download nothing.
        self.content["hyper_parameters"] = self.method["arguments"] | {"task": self.task, "pretrained": False}

    def hold_run(self, data_state: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        """Take what a Trainer would have saved of the data module and of the run's settings."""
        assert self.data is not None
        self.content[self.data["name"].rpartition(".")[2]] = data_state
        self.content["callbacks"] = {"Checkpoints": {"settings": settings}}

    def set_val(self, val: Mapping[str, Any] | None) -> None:
        """Take the validation scores of its weights."""
        self.record["val"] = val

    def mark_adapted(self, taught: str = "", **counts: Any) -> None:
        """Say that the head was fitted to a site, with the labels of the files `taught`, as `learnt` has them.

        The run's validation scores are those of the old head, and go.
        """
        counts["by_tent"] = self.is_by_tent or counts.get("method") == "tent"
        self.record.update(adaptation=counts, taught=self.record.get("taught", "") + taught, val=None)

    @classmethod
    def read(cls, file: str | Path) -> Self:
        """Open a file of this release or an earlier one on the CPU, from the disk or by an `hf-hub:` name."""
        if not isinstance(file, str | os.PathLike):
            raise FgdgError(f"{file!r:.60} is not a checkpoint's path", f"{_REMEDY}, such as `run.checkpoint`")
        path = local_file(file)
        if not path.is_file():
            raise FgdgError(f"no checkpoint at {path}", _REMEDY)
        try:
            with zipfile.ZipFile(path) as archive:  # torch writes checksums, and does not look at them.
                damaged = archive.testzip()
            with warnings.catch_warnings(action="ignore"):
                content = None if damaged else torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # Arbitrary bytes make an unpickler raise nearly anything.
            raise FgdgError(f"{path} is not an fgdg checkpoint, or is cut short", _REMEDY) from error
        if damaged:
            raise FgdgError(
                f"{path} is damaged: its content does not match its checksums",
                "copy it again from where it came from, or use the run's other checkpoint",
            )
        if not (isinstance(content, dict) and "fgdg" in content):
            raise FgdgError(
                f"{path} is not an fgdg checkpoint",
                f"{_REMEDY}; a backbone's weights go in {setting('model.pretrained')}",
            )
        return cls.upgraded(content, path)

    @classmethod
    def upgraded(cls, content: dict[str, Any], path: Path = Path("the checkpoint")) -> Self:
        """Bring the content of a file to today's format."""
        check_format("checkpoint", content["fgdg"]["format"], path)
        if content["fgdg"]["format"] == 1:
            _upgrade_format_1(content["fgdg"])
        content.update(restore_folders(content, path))
        return cls(content, path)

    def write(self, path: Path, of_run: bool = False) -> None:
        """Save it whole or not at all. Another checkpoint there is kept, unless a run is replacing its own."""
        saved = io.BytesIO()  # On a full disk, torch would hide the cause behind an error of its own.
        torch.save(hide_folders(self.content, path), saved)
        with replacing(path) if of_run else new_output(path, replaceable=False) as partial:
            partial.write_bytes(saved.getbuffer())

    def drop_training_state(self) -> None:
        """Leave out what is as large as the weights and serves only to go on training."""
        self.content.pop("optimizer_states", None)
        self.content.get("callbacks", {}).pop("WeightAverage", None)

    @property
    def record(self) -> dict[str, Any]:
        """The section `fgdg`."""
        return self.content["fgdg"]

    @property
    def is_by_tent(self) -> bool:
        """Whether adapting has ever changed its backbone."""
        return self.record.get("adaptation", {}).get("by_tent", False)

    @property
    def weights(self) -> dict[str, Tensor]:
        """The method's state dict."""
        return self.content["state_dict"]

    @property
    def method(self) -> dict[str, Any]:
        """The `name` and the `arguments` of the method."""
        return self.record["method"]

    @property
    def data(self) -> dict[str, Any] | None:
        """The `name` and the `arguments` of the data module. None if the model was trained on a user's loader."""
        return self.record["data"]

    @property
    def task(self) -> dict[str, Any]:
        """The fields of `Task`."""
        return self.record["task"]

    @property
    def seed(self) -> int:
        """The run's seed."""
        return self.record["seed"]

    @property
    def val(self) -> dict[str, Any] | None:
        """The validation scores of these weights, if they were validated."""
        return self.record["val"]

    @property
    def reference(self) -> Reference | None:
        """The sample of the sources that new images are compared with, if it holds one."""
        return Reference.from_dict(self.record.get("reference"))

    @property
    def data_state(self) -> dict[str, Any]:
        """The data module's state, which Lightning keeps under the name of its class."""
        name = self.data["name"].rpartition(".")[2] if self.data else None
        return next((value for key, value in self.content.items() if key.rpartition(".")[2] == name), {})

    @property
    def learnt(self) -> str:
        """The packed digests of the files whose labels its model has learnt, as far as it holds them."""
        state = {} if self.method["arguments"].get("class_names") == "only" else self.data_state
        return state.get("trained", "") + state.get("inherited", "") + self.record.get("taught", "")

    @property
    def split(self) -> dict[str, Any]:
        """The content of the run's `split.json`."""
        return self.data_state["split"]

    @property
    def source_rows(self) -> dict[str, list[str]]:
        """The columns `domain`, `path`, `box`, `label` and `split` of the source images, if it holds them."""
        packed = self.data_state.get("rows")
        return {} if packed is None else json.loads(zlib.decompress(packed.numpy().tobytes()))

    @property
    def epochs(self) -> int:
        """How many epochs have begun."""
        return self.content["epoch"] + 1

    @property
    def steps(self) -> int:
        """How many optimiser steps Lightning has counted."""
        return self.content["global_step"]

    @property
    def has_optimiser(self) -> bool:
        """Whether training can go on exactly. `best.ckpt` holds the weights alone."""
        return "optimizer_states" in self.content

    @property
    def settings(self) -> dict[str, Any]:
        """The run's `trainer` settings and `init_from`. Empty if a plain Trainer made it."""
        return self._keeper.get("settings", {})

    @property
    def own_score(self) -> float | None:
        """The validation score of these weights, in the metric that the run chooses by."""
        metric = self.data["arguments"].get("selection_metric", "top1") if self.data else "top1"
        return (self.val or {}).get(metric)

    @property
    def best_score(self) -> float | None:
        """The run's best validation score so far."""
        return self._keeper.get("best_score")

    @property
    def mid_epoch(self) -> bool:
        """Whether it was saved inside an epoch."""
        return self._keeper.get("mid_epoch", False)

    @property
    def _keeper(self) -> dict[str, Any]:
        return self.content.get("callbacks", {}).get("Checkpoints", {})


def _upgrade_format_1(record: dict[str, Any]) -> None:
    """Format 1 leaves part of the model to the method's class and arguments, and its oldest files lack some keys."""
    name, arguments = record["method"]["name"], record["method"]["arguments"]
    record["format"] = FORMATS["checkpoint"]
    record["plain_classifier"] = record.get("plain_classifier", False) or name in _PLAIN_IN_FORMAT_1
    record["method"]["arguments"] = arguments_then(name, arguments)
    record["look"] = 1.0
    is_probe = {"strength", "precision", "class_names"} <= arguments.keys()
    record["feature_length"] = 10 if is_probe and arguments["class_names"] == "only" else None
    record["precision"] = arguments["precision"] if is_probe else "float32"
    record["temperature"] = (record["val"] or {}).get("temperature")
    record.setdefault("blueprint", None)
