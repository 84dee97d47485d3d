"""Reading command lines: packaged configs by bare name, and short errors."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jsonargparse

from fgdg.errors import FgdgError, listing

_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""A wheel holds the configs inside the package, and a checkout beside it."""


def find_config(name: str) -> Path:
    """The file of that name if there is one, otherwise the packaged config."""
    for path in (Path(name).expanduser(), CONFIGS / name, CONFIGS / f"{name}.yaml"):
        if path.exists() and not path.is_dir():
            return path
    folder = CONFIGS / Path(name).parent
    folder = folder if folder.is_dir() and folder.is_relative_to(CONFIGS) else CONFIGS
    known = sorted(f"{path.relative_to(CONFIGS)}{'/' if path.is_dir() else ''}" for path in folder.iterdir())
    raise FgdgError(f"no config called {name}", f"give the path of a YAML file, or one of: {listing(known, 30)}")


def with_config_paths(args: Sequence[str]) -> list[str]:
    """`args`, with the value of each `--config` replaced by the file that it names."""
    words = [part for word in args for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    return [
        str(find_config(word)) if before in ("-c", "--config") else word
        for before, word in zip(["", *words], words, strict=False)
    ]


class ShortErrors(jsonargparse.ArgumentParser):
    """Raises FgdgError, where argparse would print pages of usage."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """Keep the first lines of the message; the rest lists each type that was tried."""
        cause, *details = (line.strip() for line in message.splitlines() if line.strip())
        raise FgdgError(cause, *details[:4], f"`{self.prog.replace(' [options]', '')} --help` lists the options")


def call(function: Callable[..., Any], prog: str, args: Sequence[str]) -> None:
    """Run a typed function from a command line. Its docstring is the help.

    Parameters without a default are positional on the command line, unless they are keyword-only.
    """
    parser = ShortErrors(prog=prog, description=(function.__doc__ or "").partition("\n")[0])
    parameters = inspect.signature(function).parameters.values()
    flags: set[str | int] = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    parser.add_function_arguments(function, as_positional=True, as_group=False, skip={*flags})
    parser.add_function_arguments(function, as_group=False, skip={p.name for p in parameters} - flags)
    function(**parser.instantiate(parser.parse_args(list(args))).as_dict())
