"""Writes `documented.json`: the names, arguments, flags and configs that the user docs of commit 82d499a show.

PYTHONPATH=CHECKOUT_OF_82d499a python tests/released/make_documented.py
"""

import json
import re
import runpy
from pathlib import Path
from pkgutil import resolve_name

import fgdg
from fgdg.cli.dispatch import COMMANDS

HERE = Path(__file__).parent.absolute()
SIGNATURES = runpy.run_path(str(HERE / "signatures.py"))
ROOT = Path(fgdg.__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
DOCS = "\n".join(page.read_text(encoding="utf-8") for page in PAGES if page.name != "architecture.md")

# Beside those of api.md. Of these, only the arguments that the docs name are pinned.
SHOWN = [
    "fgdg.callbacks.Figures",
    "fgdg.callbacks.TargetHistory",
    "fgdg.ops.ranks.gather",
    "fgdg.ops.scan.selective_scan",
    "fgdg.ops.scan.use_backend",
    "fgdg.ops.style.style_of",
    "fgdg.ops.style.slope",
    "fgdg.ops.style.widen",
    "fgdg.ops.style.rotate",
    "fgdg.analysis.tsne",
    "fgdg.analysis.grad_cam_grid",
    "fgdg.analysis.confusion_matrix",
    "fgdg.analysis.confused_pairs",
    "fgdg.analysis.style_space",
    "fgdg.analysis.poincare_disk",
    "fgdg.analysis.fourier_mixes",
    "fgdg.analysis.isda_neighbours",
    "fgdg.analysis.isda_generated",
]


def shown(word, text=DOCS):
    return re.search(rf"(?<![\w-]){re.escape(word)}(?!\w)", text) is not None


def names():
    found = {"fgdg.analysis.Study": {"arguments": {}}}
    for name in re.findall(r"(?m)^### `(.+)`", (ROOT / "docs/api.md").read_text(encoding="utf-8")):
        value = resolve_name(name)
        found[name] = {"arguments": SIGNATURES["arguments"](value), "positional": SIGNATURES["positional"](value)}
    classes = [f"fgdg.methods.{name}" for name in fgdg.methods.Method.registry if shown(name)]
    classes += [f"fgdg.data.{name}" for name in fgdg.data.DomainData.registry if shown(name) and name != "Table"]
    shared = found["fgdg.methods.Method"]["arguments"] | found["fgdg.data.DomainData"]["arguments"]
    for name in {*SHOWN, *classes} - set(found):
        every = SIGNATURES["arguments"](resolve_name(name))
        named = {key: default for key, default in every.items() if f"`{key}" in DOCS or f".{key}" in DOCS}
        optional = {key: default for key, default in named.items() if default != "required" and key not in shared}
        found[name] = {"arguments": optional}
    return found


def flags():
    """The flags with a dot are arguments of classes, and are pinned with those."""
    families = {"--help", "--archive", "--data", "--model", "--trainer", "--figures"}
    listed = {command: SIGNATURES["flags"](command) - families for command in COMMANDS}
    return {command: sorted(flag for flag in own if shown(flag) and "." not in flag) for command, own in listed.items()}


def configs():
    files = [file.relative_to(ROOT / "configs") for file in (ROOT / "configs").rglob("*.yaml")]
    return sorted(file.as_posix() for file in files if shown(file.name))


def lines(content):
    """A line for each name, so that a change is easy to review."""
    return "{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(content[name])}" for name in sorted(content)) + "\n}"


if __name__ == "__main__":
    text = f'{{"names": {lines(names())},\n"flags": {lines(flags())},\n"configs": {json.dumps(configs())}}}\n'
    (HERE / "documented.json").write_text(text)
