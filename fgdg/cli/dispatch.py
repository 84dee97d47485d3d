"""The `fgdg` command. It imports nothing heavy until it knows which command to run."""

import logging
import shlex
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NamedTuple

from fgdg.errors import NO_VALUE, FgdgError, spelled
from fgdg.formats.settings import as_text
from fgdg.version import __version__


class _Command(NamedTuple):
    summary: str
    function: str
    """`module:name` of a typed function, whose arguments become the flags."""
    own_parser: bool = False
    """Whether the function takes the words of the command line as one list."""


COMMANDS = {
    "fit": _Command("train, then test the chosen checkpoint on the targets", "fgdg.cli.training:fit", own_parser=True),
    "validate": _Command("score a checkpoint on its validation images", "fgdg.cli.training:validate", own_parser=True),
    "test": _Command("score a checkpoint on unseen images", "fgdg.cli.training:test", own_parser=True),
    "check": _Command("look at the data without training", "fgdg.cli.check:check", own_parser=True),
    "download": _Command("fetch and unpack a benchmark", "fgdg.cli.download:download"),
    "sweep": _Command("train every method on every task with every seed", "fgdg.cli.sweep:main", own_parser=True),
    "report": _Command("make a table of finished runs", "fgdg.cli.report:report"),
    "explain": _Command("draw every figure for a finished run, or for two", "fgdg.cli.explain:explain"),
    "predict": _Command("label new images", "fgdg.cli.predict:predict"),
    "assess": _Command("say how far to trust a model on new images", "fgdg.cli.assess:assess"),
    "adapt": _Command("fit a model to the images of one site", "fgdg.cli.adapt:adapt"),
    "calibrate": _Command("make an older checkpoint fit for assess and adapt", "fgdg.cli.calibrate:calibrate"),
    "export": _Command("write a model as ONNX", "fgdg.cli.export:export"),
    "zero_shot": _Command("make a model from class names alone", "fgdg.cli.zero_shot:zero_shot"),
    "cache": _Command("show the size of the feature cache, or clear it", "fgdg.cli.cache:cache"),
    "doctor": _Command("show versions and devices, and try the scan back ends", "fgdg.cli.doctor:doctor"),
}


def _as_flag(name: str, value: Any) -> str:
    if value is NO_VALUE:
        return f"--{name}"
    return f"--{name} {shlex.quote(as_text(value))}"


@spelled(_as_flag)
def main(args: Sequence[str] | None = None) -> None:
    """Run a command. A mistake of the user's ends in a short message and exit status 1."""
    name, *rest = (sys.argv[1:] if args is None else args) or ["--help"]
    _log_to_stderr()
    try:
        if name in ("-h", "--help"):
            print(_usage())
        elif name == "--version":
            print(f"fgdg {__version__}")
        elif name not in COMMANDS:
            raise FgdgError(f"unknown command {name}", f"choose from: {', '.join(COMMANDS)}")
        elif COMMANDS[name].own_parser:
            resolve_name(COMMANDS[name].function)(rest)
        else:
            import_module("fgdg.cli.functions").call(resolve_name(COMMANDS[name].function), f"fgdg {name}", rest)
    except KeyboardInterrupt as stop:
        print("\n  ".join(["\nstopped", *filter(None, stop.args)]), file=sys.stderr)
        sys.exit(130)
    except FgdgError as error:
        # A loader's worker puts its traceback before the message.
        print(f"error: {str(error).rpartition(f'{type(error).__name__}: ')[2].rstrip()}", file=sys.stderr)
        sys.exit(1)


def _usage() -> str:
    commands = "\n".join(f"  {name:<10}{command.summary}" for name, command in COMMANDS.items())
    return (
        "usage: fgdg COMMAND [options]\n\n"
        "Fine-grained domain generalization: train on one image source, tell look-alike classes apart on another.\n\n"
        f"commands:\n{commands}\n\n"
        "Start with `fgdg fit --config demo.yaml`. `fgdg COMMAND --help` lists a command's options."
    )


class _Stderr(logging.Handler):
    """Looks `sys.stderr` up for each line, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def _log_to_stderr() -> None:
    log = logging.getLogger("fgdg")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Stderr()], False
