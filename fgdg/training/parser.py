"""jsonargparse's check of types, with short errors."""

import re
from collections.abc import Mapping
from typing import Any, NoReturn

import jsonargparse

from fgdg.errors import FgdgError, as_text, require, setting, typing_flags
from fgdg.formats.settings import flatten

_IN_WORDS = {
    "<class 'NoneType'>": "",
    "<class 'bool'>": "true or false",
    "<class 'dict'>": "a mapping",
    "<class 'float'>": "a number",
    "<class 'int'>": "a whole number",
    "<class 'list'>": "a list, as in '[a, b]'",
    "<class 'str'>": "text",
    "<class 'tuple'>": "a list, as in '[1, 2]'",
}
_FRAME = ("Parser key", "Does not validate", "Subtypes:", "Errors:", "Given value", "Problem with", "Expected a <")
"""The lines of jsonargparse's messages that give no reason."""


class Parser(jsonargparse.ArgumentParser):
    """Raises FgdgError, where argparse would print pages of usage."""

    def check(self, settings: Mapping[str, Any]) -> jsonargparse.Namespace:
        """Settings under dotted names, each turned into its type, with the defaults of the others."""
        self.given = settings
        known = set(self.get_defaults().keys()) - {"config"}
        groups = {name.rpartition(".")[0] for name in known}
        for name, value in settings.items():
            require(name not in groups or isinstance(value, dict), name, as_text(value), "a group of settings")
            for option in flatten(value, name) if name in groups else [name]:
                if option not in known:
                    self.refuse_option(option)
        # jsonargparse lets None through whatever the type, but checks the word for it.
        checked = self.parse_object({name: "null" if value is None else value for name, value in settings.items()})
        for name, value in settings.items():
            require(value is not None or checked[name] != "null", name, "null", "text")
        return checked

    def refuse_option(self, name: str) -> NoReturn:
        """Say that there is no such setting."""
        raise FgdgError(f"unknown option {setting(name)}", self._where_to_look(name))

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        """Name the setting and what it takes. jsonargparse's own message lists every type that it tried."""
        if not self.exit_on_error:  # An inner parser, whose message reaches the outer one.
            super().error(message, ex)
        name = ".".join(re.findall(r'Parser key "(.+?)"', message)[:1])
        value = getattr(self, "given", {})
        value = {**value, **flatten(value)}.get(name)
        first = [f"{setting(name)} cannot be {as_text(value)}"] if name else []
        raise FgdgError(*first, *reasons(message), self._where_to_look(name))

    def _where_to_look(self, name: str) -> str:
        section = name.partition(".")[0]
        if not typing_flags():
            return "help(fgdg.fit) lists the arguments, and the help of a method or data module its own"
        if "trainer" not in (self.groups or ()):
            return f"`{self.prog} {setting('help')}` lists the options"
        flag = setting(f"{section}.help", "NAME") if section in ("model", "data") else setting("help_all")
        return f"`{self.prog} {flag}` lists the options"


def reasons(message: str) -> list[str]:
    """The few lines of a message that say why a value was refused, or else the types that it may have."""
    lines = [line.strip(" -").partition(". Got value")[0] for line in message.splitlines()]
    own = dict.fromkeys(line for line in lines if line and not line.startswith((*_FRAME, "Expected a typing.")))
    if own:
        return list(own)[:3]
    kinds = [line.removeprefix("Expected a ") for line in lines if line.startswith("Expected a ")]
    return [f"it must be {' or '.join(dict.fromkeys(filter(None, map(_in_words, kinds))))}"]


def _in_words(kind: str) -> str:
    if kind.startswith("typing.Literal["):
        return "one of " + kind.partition("[")[2].strip("]").replace("'", "")
    return _IN_WORDS.get(kind, kind)
