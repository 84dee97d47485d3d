"""Reading what layers inside a backbone give, such as a transformer's blocks."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn

from fgdg.errors import FgdgError, setting


@contextmanager
def outputs_of_layers(layers: Iterable[nn.Module]) -> Iterator[list[Any]]:
    """A list that takes each output of the layers inside the block, in the order in which they run."""
    outputs: list[Any] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output: outputs.append(output)))
        yield outputs


def refuse_compiling(name: str, compile: bool) -> None:
    """A compiled stage does not notice the hooks that come and go."""
    if compile:
        raise FgdgError(
            f"{name} reads layers inside the backbone's stages, which compiling hides",
            f"leave out {setting('model.compile')}",
        )
