"""Running layers a second time, for activation checkpointing, exactly as they ran the first time."""

from contextlib import ExitStack
from typing import Any

from torch import nn

from fgdg.backbones.norms import frozen_statistics
from fgdg.errors import FgdgError, setting


class NetworkSnapshot:
    """Notes a network's tensors and modes now, and puts them back inside each `with` block.

    By the backward pass, `functional_call` or an inner loop has taken its own weights out of the layers again. Running
    them with whatever they then hold would give wrong gradients, and no error.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        layers = list(network.modules())
        tables: list[Any] = [table for layer in layers for table in (layer._parameters, layer._buffers)]
        self.entries = [(table, name, value) for table in tables for name, value in table.items()]
        self.entries += [(vars(layer), "training", layer.training) for layer in layers]
        self.versions = [(weight, weight._version) for weight in network.parameters()]

    def __enter__(self) -> None:
        if any(weight._version != version for weight, version in self.versions):
            raise FgdgError(
                "the backbone's weights changed between a forward pass and its backward pass",
                f"run the forward pass again after an update, or turn off {setting('model.activation_checkpointing')}",
            )
        self.stack = ExitStack()
        self.stack.enter_context(frozen_statistics(self.network))
        for table, name, value in self.entries:
            if table[name] is not value:
                self.stack.callback(table.__setitem__, name, table[name])
                table[name] = value

    def __exit__(self, *_: object) -> None:
        self.stack.close()
