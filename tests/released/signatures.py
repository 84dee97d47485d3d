"""How a function, a class or a command can be called."""

import contextlib
import inspect
import io
import re

from fgdg.cli import main


def arguments(function):
    """The default of each argument, as text. A class also has those that it hands on to its bases."""
    parameters = list(inspect.signature(function).parameters.values())
    for base in function.__mro__[1:] if inspect.isclass(function) else ():
        if not parameters or parameters[-1].kind is not inspect.Parameter.VAR_KEYWORD or base is object:
            break
        parameters += inspect.signature(base.__init__).parameters.values()
    found = {}
    for parameter in parameters:
        if parameter.name != "self" and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found.setdefault(parameter.name, _default(parameter.default))
    return found


def positional(function):
    """The first arguments, which a program may give without their names."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD and p.name != "self"][:5]


def flags(command):
    """Those that the command's help lists."""
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([command, "--help"])
    return set(re.findall(r"--[a-z_]+(?:\.[a-z_]+)*", text.getvalue()))


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, bool | int | float | str | tuple | None) else "some"
