"""The `fgdg` command. It imports nothing heavy until it knows which command to run."""

import io
import logging
import sys
from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name

from fgdg.cli.ranks import once
from fgdg.errors import FgdgError, at_command_line
from fgdg.version import __version__

COMMANDS = {
    "fit": "train, then test the chosen checkpoint on the targets",
    "validate": "score a checkpoint on its validation images",
    "test": "score a checkpoint on unseen images",
    "check": "look at the data without training",
    "download": "fetch and unpack a benchmark",
    "sweep": "train every method on every task with every seed",
    "report": "make a table of finished runs",
    "explain": "draw every figure for a finished run, or for two",
    "label": "teach, check and correct a model in the browser, and count the classes",
    "predict": "label new images",
    "assess": "say how far to trust a model on new images",
    "adapt": "fit a model to the images of one site",
    "calibrate": "make an older checkpoint fit for assess and adapt",
    "export": "write a model as ONNX",
    "zero_shot": "make a model from class names alone",
    "cache": "show the size of the feature cache, or clear it",
    "doctor": "show versions and devices, and try the scan back ends",
}


@at_command_line()
def main(args: Sequence[str] | None = None) -> None:
    """Run a command. A mistake of the user's ends in a short message and exit status 1."""
    name, *rest = (sys.argv[1:] if args is None else args) or ["--help"]
    _write_utf_8()
    _log_to_stderr()
    try:
        if name in ("-h", "--help"):
            print(_usage())
        elif name == "--version":
            print(f"fgdg {__version__}")
        elif name not in COMMANDS:
            raise FgdgError(f"unknown command {name}", f"choose from: {', '.join(COMMANDS)}")
        elif name in ("fit", "validate", "test", "check"):
            resolve_name("fgdg.cli.training:run")(name, rest)
        else:
            call = partial(resolve_name("fgdg.cli.functions:call"), resolve_name(f"fgdg.cli.commands:{name}"), rest)
            if name in ("predict", "assess", "adapt", "calibrate"):
                once(call, [name, *rest])
            else:
                call()
    except KeyboardInterrupt as stop:
        print("\n  ".join(["\nstopped", *filter(None, stop.args)]), file=sys.stderr)
        sys.exit(130)
    except FgdgError as error:
        # A loader's worker puts its traceback before the message.
        print(f"error: {str(error).rpartition(f'{type(error).__name__}: ')[2].rstrip()}", file=sys.stderr)
        sys.exit(1)


def _usage() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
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


def _write_utf_8() -> None:
    """Windows writes to a file or a pipe in an old code page, which lacks Δ and most names."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _log_to_stderr() -> None:
    log = logging.getLogger("fgdg")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Stderr()], False
