"""Digests of what decides a run's result besides its settings: the images with their labels, and the user's code."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fgdg import extensions
from fgdg.data import DomainData
from fgdg.formats.feature_cache import FeatureCache
from fgdg.training.recipes import as_list
from fgdg.training.settings import BASES, Settings

_ABOUT_AN_IMAGE = ["label", "coarse", "split", "group", "subgroup", "box"]


def of_images(data: DomainData) -> dict[str, str]:
    """A digest for each domain that the run uses. It goes by the files' content, so the data may move."""
    table = data.index.table
    digests = {}
    for domain in data.domain_names:
        rows = table[table["domain"] == domain]
        contents = FeatureCache().digests([data.index.root / path for path in rows["path"]])
        described = zip(contents, rows[_ABOUT_AN_IMAGE].to_numpy().tolist(), strict=True)
        digests[domain] = _digest(map(ascii, described))
    return digests


def of_code(settings: Settings) -> dict[str, str]:
    """A digest for each module of the user's that gives the run its method, data module, backbone or transform.

    It takes in the user's other files that the module imports. Comments and layout do not count.
    """
    used: list[Any] = []
    for section, cls in settings.classes.items():
        used += [each for each in cls.__mro__ if issubclass(each, BASES[section])]
        arguments = settings.arguments_of(section)
        for value in [arguments.get("backbone"), *as_list(arguments.get("transform"))]:
            used.append(extensions.imported(value) if isinstance(value, str) else value)
    digests = {}
    for name in sorted({getattr(each, "__module__", "") for each in used}):
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        # A script that calls `fgdg.fit` also holds the seed, so it changes between runs that belong together.
        if name.partition(".")[0] not in ("fgdg", "__main__") and file.suffix == ".py":
            root = file.parents[name.count(".") + (file.name == "__init__.py")]
            digests[name] = _digest(_sources(file, root))
    return digests


def _sources(first: Path, root: Path) -> list[str]:
    """The code of a file, and of those below `root` that it leads to. Of an installed package, that file's alone."""
    found: dict[Path, str] = {}
    waiting = [first]
    while waiting:
        file = waiting.pop()
        if file in found or not file.is_file():
            continue
        try:
            tree = ast.parse(file.read_bytes())
        except SyntaxError:  # It is being edited, or is never really imported.
            found[file] = ""
            continue
        found[file] = ast.unparse(tree)
        if not root.name.endswith("-packages"):
            for module in _imported_by(tree, file, root):
                waiting += [module.with_name(f"{module.name}.py"), module / "__init__.py"]
    return list(found.values())


def _imported_by(tree: ast.Module, file: Path, root: Path) -> Iterator[Path]:
    """Where each module that a file imports would lie, if it were the user's."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            start, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names):
            if parts[0] != "fgdg":
                yield from (start.joinpath(*parts[:length]) for length in range(1, len(parts) + 1))


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(sorted(texts)).encode(errors="backslashreplace")).hexdigest()[:12]
