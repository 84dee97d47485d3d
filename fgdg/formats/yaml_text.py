"""The YAML of configs and sweep files: bounded, without repeated keys, and with the names of domains kept as typed."""

import re
from collections import ChainMap
from pathlib import Path
from typing import Any

import yaml

from fgdg.errors import FgdgError

MOST_BYTES = 1_000_000
MOST_DEPTH = 32
MOST_VALUES = 100_000
"""With the aliases written out."""

_NAME_KEYS = ("sources", "targets")
_PATH_KEYS = ("root", "manifest", "cache", "default_root_dir", "output")
"""A domain or a folder may be called 010 or no, which YAML reads as 8 and as false."""
_TAG = "tag:yaml.org,2002:"
_TOO_DEEP = f"it is nested deeper than the limit of {MOST_DEPTH} levels"


def read_yaml(source: Path | str, name: str | None = None, *, as_text: bool = False) -> Any:
    """The dicts, lists and scalars in a file, or in a text.

    Args:
        source: The file, as a Path, or the YAML itself. A file is UTF-8, or UTF-16 with a byte-order mark.
        name: What messages call it.
        as_text: Keep every scalar but null as the text that was typed. Domain names always are.
    """
    name = name or str(source)
    try:
        if isinstance(source, Path):
            with source.open("rb") as stream:
                content: str | bytes = stream.read(MOST_BYTES + 1)
        else:
            content = source
        if len(content) > MOST_BYTES:
            raise FgdgError(f"cannot read {name}: it is larger than the limit of {MOST_BYTES:,} bytes", "shorten it")
        loader = _Loader(content)
        node = loader.get_single_node()
        return node and loader.value(node, as_text)
    except OSError as error:
        raise FgdgError(f"cannot read {name}: {error.strerror}", "give the path of a YAML file") from error
    except RecursionError:
        raise FgdgError(f"cannot read {name}: {_TOO_DEEP}", "flatten it") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {error.problem}" if mark else str(error).splitlines()[0]  # type: ignore[attr-defined]
        raise FgdgError(f"cannot read {name}: {cause}", "it must be plain YAML, saved as UTF-8") from error


def read_value(name: str, text: str) -> Any:
    """The value that was typed for a setting. A single word stays text, until the setting's type says what it is."""
    key = name.rstrip("+").rpartition(".")[2]
    if key in _NAME_KEYS:
        return read_names(text)
    if key not in _PATH_KEYS and text.strip()[:1] + text.strip()[-1:] in ("[]", "{}"):
        return read_yaml(text, f"the value of {name}")
    return None if text == "null" else text


def read_names(text: str) -> list[str] | None:
    """The names in a flag's value, as typed: a list such as `[03, no]`, one bare name, or `null` for none given."""
    if text == "null":
        return None
    if not text.lstrip().startswith("["):
        return [text]
    names = read_yaml(f"targets: {text}", f"the list {text[:80]}")["targets"]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise FgdgError(f"{text[:80]} is not a list of names", """put each name in quotes, as in '["a: 1", "b"]'""")
    return names


def write_yaml(value: Any) -> str:
    """Plain values as YAML that reads back the same."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Loader(yaml.SafeLoader):
    values = 0

    def value(self, node: yaml.Node, as_text: bool, key: str = "", depth: int = 0) -> Any:
        """What stands under `key`. Each alias gives a copy, so that changing one place changes no other."""
        self.values += 1 + len(node.value) // 100  # A long text counts for more.
        if self.values > MOST_VALUES:
            raise _fault(node, f"with its aliases written out, it has more than the limit of {MOST_VALUES:,} values")
        if depth > MOST_DEPTH:
            raise _fault(node, _TOO_DEEP)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, as_text, depth)
        if isinstance(node, yaml.SequenceNode):
            if key in _NAME_KEYS and all(isinstance(item, yaml.ScalarNode) for item in node.value):
                self.values += len(node.value)
                return [item.value for item in node.value]
            return [self.value(item, as_text, "", depth + 1) for item in node.value]
        kind = node.tag.removeprefix(_TAG)
        if kind not in ("null", "str", "int", "float", "bool", "timestamp", "value", "merge"):
            raise _fault(node, f"the tag {node.tag.replace(_TAG, '!!')} is not allowed")
        if kind == "null":
            return None
        is_name = key in _NAME_KEYS or (key in _PATH_KEYS and kind != "bool")
        if as_text or is_name or kind not in ("int", "float", "bool"):
            return node.value
        try:
            return self.construct_object(node)
        except (ValueError, LookupError):  # Such as 0x_, which only looks like a number.
            return node.value

    def _mapping(self, node: yaml.MappingNode, as_text: bool, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault(key, "a key is a list or a mapping")
            if key.value in own:
                raise _fault(key, f"{key.value} is given twice")
            value = self.value(item, as_text, key.value.rstrip("+").rpartition(".")[2], depth + 1)
            parents = value if isinstance(value, list) else [value]
            if key.tag == f"{_TAG}merge" and all(isinstance(parent, dict) for parent in parents):
                inherited |= ChainMap(*parents)
            else:
                own[key.value] = value
        return inherited | own


def _fault(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Only double quotes keep every unusual line break and control character."""
        return self.represent_scalar(f"{_TAG}str", text, None if text.isprintable() else '"')


# 1e-4 is a number to people, and text to YAML 1.1.
_EXPONENT = re.compile(r"[-+]?(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*)[eE][-+]?[0-9]+$")
_Loader.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+0123456789."))
_Dumper.add_implicit_resolver(f"{_TAG}float", _EXPONENT, list("-+0123456789."))
_Dumper.add_representer(str, _Dumper.represent_text)
