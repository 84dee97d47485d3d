"""An ONNX file of a quarter the size: the backbone's weights in 8 bits, and what that costs.

Only the storage is in 8 bits. A runtime widens the weights as it loads them, so every processor gives the same answers.
"""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn.functional import interpolate

from fgdg.errors import FgdgError
from fgdg.evaluation.outputs import random_rows
from fgdg.model.export_graph import Classifier
from fgdg.model.model import Model

_TOP = 127
_SHORTEST_ROW = 64
"""Shorter ones, as of a first or a depthwise convolution, take little room and bear rounding badly."""
_MOST_IMAGES = 200
_PATTERNS = 16


class Loss(NamedTuple):
    """What rounding changes.

    Args:
        basis: What it was measured on, in words.
        size: How many of those.
        labels: The share whose label changes.
        statuses: Likewise. None if the model gives none.
    """

    basis: str
    size: int
    labels: float
    statuses: float | None

    def __str__(self) -> str:
        statuses = "" if self.statuses is None else f" and {self.statuses:.1%} of the statuses"
        return f"int8 changes {self.labels:.1%} of the labels{statuses} of {self.size:,} {self.basis}"


def rounded(model: Model) -> Model:
    """A copy in which each row of the backbone's larger weights is a whole multiple of its own step."""
    model = copy.deepcopy(model)
    for layer in model.backbone.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.MultiheadAttention):
            weight = layer.in_proj_weight if isinstance(layer, nn.MultiheadAttention) else layer.weight
            if weight is not None and weight[0].numel() >= _SHORTEST_ROW:
                whole, steps = _in_steps(weight.detach().numpy(), 0)
                weight.data = torch.from_numpy(whole * steps)
    return model


def pack_rounded(graph: onnx.GraphProto) -> None:
    """Store each weight that `rounded` has made as its whole numbers and steps. Tracing may have transposed it."""
    nodes = []
    for tensor in list(graph.initializer):
        if tensor.data_type != onnx.TensorProto.FLOAT or len(tensor.dims) < 2:
            continue
        name = tensor.name
        values = numpy_helper.to_array(tensor)
        for axis in (0, values.ndim - 1):
            whole, steps = _in_steps(values, axis)
            if values.size >= _SHORTEST_ROW * steps.size and np.allclose(whole * steps, values, rtol=1e-5, atol=0):
                tensor.CopyFrom(numpy_helper.from_array(whole, f"{name}/whole"))
                graph.initializer.append(numpy_helper.from_array(steps, f"{name}/steps"))
                # In place of DequantizeLinear, which a runtime may take as leave to round the activations too.
                nodes.append(helper.make_node("Cast", [f"{name}/whole"], [f"{name}/wide"], to=onnx.TensorProto.FLOAT))
                nodes.append(helper.make_node("Mul", [f"{name}/wide", f"{name}/steps"], [name]))
                break
    for node in reversed(nodes):
        graph.node.insert(0, node)


def measure_loss(exact: Model, small: Classifier, images: Sequence[Any]) -> Loss:
    """Compare the two on a sample of the images.

    Without any, they are compared on patterns, and those errors are added to the model's stored source features.
    """
    sample = [images[place] for place in random_rows(len(images), _MOST_IMAGES)] or _patterns(exact.task.image_size)
    before, after = (model.embed(sample, store=False) for model in (exact, small.model))
    if not before.readable.any():
        raise FgdgError("none of the images could be read", next(iter(before.problems.values())))
    basis = "images" if images else "random patterns"
    features = before.features
    errors = after.features - before.features
    if not images and exact.reference is not None:
        basis = "stored source features, given the errors that it makes on patterns"
        features = exact.reference.features
        errors = errors[torch.arange(len(features)) % len(errors)]
    with torch.no_grad():
        old, new = (small.from_features(each) for each in (features, features + errors))
    statuses = None if small.answers is None else _share_changed(old[3], new[3])
    return Loss(basis, len(features), _share_changed(old[0].argmax(1), new[0].argmax(1)), statuses)


def _in_steps(values: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and a step for each place along that axis."""
    others = tuple(other for other in range(values.ndim) if other != axis)
    steps = np.abs(values).max(others, keepdims=True, initial=0) / np.float32(_TOP)
    with np.errstate(invalid="ignore"):  # A row of zeros, or a mask of infinities.
        return np.nan_to_num(np.rint(values / steps)).astype(np.int8), steps


def _patterns(side: int) -> list[Tensor]:
    """Images (3, side, side) with detail at every scale, as photographs have."""
    generator = torch.Generator().manual_seed(0)
    layers = [torch.randn(_PATTERNS, 3, 2**level, 2**level, generator=generator) for level in range(1, 8)]
    noise = torch.stack([interpolate(layer, side, mode="bilinear") for layer in layers]).sum(0)
    return list((255 * (noise / 2).sigmoid()).byte())


def _share_changed(old: Tensor, new: Tensor) -> float:
    return float((old != new).double().mean())
