"""Running a network without teaching its BatchNorm layers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm


def batch_norms(module: nn.Module) -> list[BatchNorm]:
    """Every BatchNorm layer in `module`."""
    return [layer for layer in module.modules() if isinstance(layer, BatchNorm)]


@contextmanager
def in_evaluation_mode(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each layer has the mode that it had before."""
    modes = {layer: layer.training for layer in module.modules()}
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes.items():
            layer.training = training


@contextmanager
def frozen_statistics(module: nn.Module) -> Iterator[None]:
    """Inside the block, BatchNorm still normalises by the batch, but its running mean and variance stay as they are."""
    momenta = {norm: norm.momentum for norm in batch_norms(module)}
    for norm in momenta:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
