"""Finding classes by name, among them a user's own.

Only `import_named` imports a user's file, and it is given only what the user typed. A name that comes from a
checkpoint is looked up among the modules that are imported already and the installed entry points.
"""

import logging
import sys
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from fgdg.errors import FgdgError, listing, setting, typing_flags

log = logging.getLogger(__name__)


def import_named(name: str) -> None:
    """Import a module, which may lie in the current folder, or a `.py` file."""
    file = Path(name).expanduser().absolute()
    folder, module = (file.parent, file.stem) if file.suffix == ".py" else (Path.cwd(), name)
    sys.path.insert(0, str(folder))
    invalidate_caches()
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # The user's file is there, and lacks one of its own imports.
            raise
        raise FgdgError(f"there is no module {module}", f"put {module}.py in {folder}, or install it") from error
    finally:
        sys.path.remove(str(folder))


@cache
def installed(group: str) -> dict[str, Any]:
    """What packages offer under the entry points `fgdg.methods`, `fgdg.data` or `fgdg.backbones`."""
    return {point.name: point.load() for point in entry_points(group=f"fgdg.{group}")}


def imported(path: str) -> Any:
    """What a path such as `mine.Net` names, if its module has been imported, or else None."""
    parts = path.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        if module := sys.modules.get(".".join(parts[:cut])):
            found: Any = module
            for name in parts[cut:]:  # Not getattr, which makes a lazy package import whatever the name says.
                found = getattr(found, "__dict__", {}).get(name)
            return found
    return None


def is_stock(cls: type) -> bool:
    """Whether the class is part of fgdg."""
    return cls.__module__.partition(".")[0] == "fgdg"


def class_name(cls: type) -> str:
    """The name in stored files. fgdg's own classes go without their module, so that they may move."""
    return cls.__name__ if is_stock(cls) else f"{cls.__module__}.{cls.__name__}"


class Registry(dict[str, Any]):
    """The methods, or the data modules, by name. A user's class never replaces one of fgdg's.

    Args:
        group: The entry points that add to it.
    """

    def __init__(self, group: str) -> None:
        self.group = group
        self._by_path: dict[str, type] = {}

    def add(self, cls: type) -> None:
        """Register a class. A notebook may define it again."""
        name = cls.__name__
        self._by_path[class_name(cls)] = cls
        if name in self and is_stock(self[name]) and not is_stock(cls):
            log.warning("fgdg has its own %s, so yours goes by %s", name, class_name(cls))
        else:
            self[name] = cls

    def shown(self, name: str) -> str:
        """A `class_name` as results give it: without its module, unless it would then pass for one of fgdg's."""
        module, _, bare = name.rpartition(".")
        own = module.partition(".")[0] not in ("", "fgdg")
        return name if own and bare in self and is_stock(self[bare]) else bare

    def find(self, name: str) -> Any:
        """The class of a bare name or of a `class_name`, or None. A user's class may have moved to another module."""
        import_module(f"fgdg.{self.group}")  # Like an installed package's, fgdg's own register when they are imported.
        installed(self.group)
        module, _, bare = name.rpartition(".")
        found = self._by_path.get(name) or self.get(bare)
        meant_own = module and module.partition(".")[0] != "fgdg"
        return None if found and meant_own and is_stock(found) else found

    def require(self, name: str) -> Any:
        """The class that a checkpoint names."""
        found = self.find(name)
        if found is not None:
            return found
        module = name.rpartition(".")[0]
        if not module:
            raise FgdgError(
                f"the checkpoint was made with {name}, which is not one of {listing(sorted(self), 20)}",
                f"import the module that defines it first{' with ' + setting('import') if typing_flags() else ''}, "
                "or upgrade fgdg",
            )
        module = "the_module_that_defines_it" if module == "__main__" else module
        remedy = f"add {setting('import', module)}" if typing_flags() else f"run `import {module}` first"
        raise FgdgError(
            f"the checkpoint was made with {name}, which is not imported", f"if you trust that code, {remedy}"
        )


METHODS = Registry("methods")
