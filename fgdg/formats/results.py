"""A run's `results.json`, and what the files beside it add to its scores."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from fgdg.errors import as_text
from fgdg.formats.earlier_runs import arguments_then, needs_then
from fgdg.formats.history import HISTORY, History
from fgdg.formats.makeup import Makeup
from fgdg.formats.predictions import FILE, RunPredictions
from fgdg.formats.run_folders import versions
from fgdg.formats.settings import decides_result, flatten
from fgdg.formats.stored_json import read_stored

if TYPE_CHECKING:
    import numpy as np

RESULTS = "results.json"
_REQUIRED = ("method", "backbone", "seed", "sources", "selection", "val", "targets")

Fingerprints = dict[str, dict[str, str]]
"""Digests of what a run was trained with: under `images` by domain, and under `code` by module of the user's."""


class Correct(NamedTuple):
    """Which of a domain's images were labelled rightly, in the order of their paths."""

    images: str
    """A digest of the paths. Two runs can be compared image by image if theirs are equal."""
    n: int
    bits: str
    """One bit an image, in Base64."""

    @classmethod
    def of(cls, images: Iterable[tuple[str, bool]]) -> Self:
        """Pack pairs of a path and whether its label was right."""
        import numpy as np

        paths, right = zip(*sorted(images, key=lambda image: image[0]), strict=True)
        digest = hashlib.sha256("\n".join(paths).encode(errors="backslashreplace")).hexdigest()[:12]
        return cls(digest, len(paths), base64.b64encode(np.packbits(right).tobytes()).decode())

    def mask(self) -> "np.ndarray":
        """(n), 1 where the label was right and 0 where it was wrong."""
        import numpy as np

        return np.unpackbits(np.frombuffer(base64.b64decode(self.bits), np.uint8), count=self.n).astype(float)


@dataclass(frozen=True)
class Results:
    """The one place that knows which keys an earlier release left out.

    Args:
        content: The file's content. In a ledger it also has `correct` and `history`.
        folder: The run's folder, if it is at hand.
    """

    content: dict[str, Any]
    folder: Path | None = None

    @classmethod
    def read(cls, file: str | Path) -> Self:
        """Open a file of this release or an earlier one."""
        path = Path(file).expanduser()
        return cls(read_stored(path, "results", _REQUIRED, "move it out of this folder"), path.parent)

    @classmethod
    def of_fit(cls, root: Path) -> Self | None:
        """Those of the newest training that has finished in `root`, if one has."""
        files = (folder / RESULTS for folder in reversed(versions(root)))
        found = (cls.read(file) for file in files if file.is_file())
        return next((results for results in found if results.command == "fit"), None)

    def __getitem__(self, key: str) -> Any:
        return self.content[key]

    @property
    def command(self) -> str:
        """`fit`, `validate` or `test`."""
        return self.content.get("command", "fit")

    @property
    def protocol(self) -> str:
        """`generalization`; `unlabelled_targets` if training saw the targets' images; or `adapted` if it came later."""
        return self.content.get("protocol", "generalization")

    @property
    def fingerprints(self) -> Fingerprints:
        """Empty for a run of release 0.2 or earlier."""
        return self.content.get("fingerprints", {})

    @property
    def selection_metric(self) -> str:
        """The score that checkpoints are chosen by."""
        return self.settings.get("data.selection_metric", "top1")

    @cached_property
    def settings(self) -> dict[str, str]:
        """Those that decided the result, as text, apart from the seed, the method and the domains."""
        sections = dict(self.content.get("settings", {}))
        for name in ("model", "data"):
            sections[name] = (sections.get(name) or {}).get("arguments", {})
        sections["model"] = {"tune": "all"} | arguments_then(self._model.get("name", ""), sections["model"])
        flat = flatten(sections) | {"model.backbone": self["backbone"], "data.selection": self["selection"]}
        return {
            name: as_text(value)
            for name, value in flat.items()
            if decides_result(name) and name not in ("data.sources", "data.targets")
        }

    @property
    def needs(self) -> Makeup | None:
        """What the method asked of its batches. None for a user's method whose file does not record it."""
        if "needs" in self.content:
            return Makeup(**self["needs"])
        name = self._model.get("name", self["method"])
        return None if "." in name else needs_then(name, self._model.get("arguments", {}))

    @property
    def _model(self) -> dict[str, Any]:
        return self.content.get("settings", {}).get("model") or {}

    def is_default(self, name: str) -> bool:
        """Whether an argument of the model, the data or the trainer was left at its default, as far as is recorded."""
        changed = self.content.get("non_default", [])
        return "." in name and not any(f"{name}.".startswith(f"{other}.") for other in changed)

    @property
    def predictions(self) -> RunPredictions | None:
        """What the model said of each test image, if the run's folder has that."""
        return RunPredictions.read(self.folder / FILE) if self.folder and (self.folder / FILE).is_file() else None

    @cached_property
    def correct(self) -> dict[str, Correct]:
        """For each target, which images were right. Empty for a run of release 0.1."""
        if self.folder is None:
            return {name: Correct(*packed) for name, packed in self.content.get("correct", {}).items()}
        if not (rows := self.predictions):
            return {}
        images = defaultdict(list)
        for path, domain, label, predicted in zip(rows.path, rows.domain, rows.label, rows.predicted, strict=True):
            images[domain].append((path, label == predicted))
        return {name: Correct.of(images[name]) for name in self["targets"] if name in images}

    @cached_property
    def history(self) -> History:
        """The scores at each validation. Empty unless the run was asked to keep them."""
        if self.folder and (self.folder / HISTORY).is_file():
            return History.read(self.folder / HISTORY)
        return History(self.content.get("history", []))
