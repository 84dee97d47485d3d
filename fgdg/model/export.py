"""Writing a model as ONNX."""

import copy
import json
import logging
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from fgdg.errors import FgdgError
from fgdg.formats.destinations import new_output, output_file
from fgdg.formats.files import FORMATS, plain
from fgdg.images.rendering import Rendering
from fgdg.model.loading import load_model
from fgdg.model.model import Model
from fgdg.ops.scan.onnx_form import insert_loops
from fgdg.version import __version__

log = logging.getLogger(__name__)

_TOLERANCE = 1e-3
_OPSET = 18


class Exported(NamedTuple):
    """An ONNX file, and the largest difference between its outputs and torch's."""

    file: Path
    difference: float


def export(model: Model | str | Path, output: str | Path = "model.onnx") -> Exported:
    """Write a model or a checkpoint as ONNX, after checking that ONNX Runtime gives torch's results.

    Args:
        model: A model, or its checkpoint.
        output: The ONNX file to write.
    """
    # Tracing may leave its own tensors in a backbone's caches, so a model that the caller holds is copied.
    model = copy.deepcopy(model).cpu() if isinstance(model, Model) else load_model(model)
    file = output_file(output, ".onnx")
    if model.temperature is None:
        log.warning("these weights were not validated on source images, so the probabilities are not calibrated")
    classifier, side = _Classifier(model).eval(), model.task.image_size
    images = torch.rand(5, 3, side, side, generator=torch.Generator().manual_seed(0))
    # This comes first: tables that a backbone caches must be made of real tensors, not of the tracer's.
    with torch.no_grad():
        expected = {count: classifier(images[:count]) for count in (1, len(images))}
    graph = _traced(classifier, images[:2])
    onnx.helper.set_model_props(graph, _metadata(model))
    with new_output(file) as partial:
        partial.write_bytes(graph.SerializeToString())
        difference = _largest_difference(partial, images, expected)
        if not difference <= _TOLERANCE:
            raise FgdgError(
                f"ONNX Runtime differs from torch by {difference:.1e}, so {file} was not written",
                "upgrade onnxruntime, or use the checkpoint itself",
            )
    return Exported(file, difference)


class _Classifier(nn.Module):
    """The backbone and the head, without what only training uses."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model, self.temperature = model, model.temperature or 1.0

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model(images)
        return logits, (logits / self.temperature).softmax(1)


def _traced(classifier: nn.Module, images: Tensor) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), ExitStack() as levels:
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            levels.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        program = torch.onnx.export(
            classifier,
            (images,),
            input_names=["images"],
            output_names=["logits", "probabilities"],
            dynamic_shapes=({0: "batch"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    insert_loops(graph)
    for node in graph.graph.node:  # Stack traces, with the paths of this machine.
        del node.metadata_props[:]
    return graph


def _metadata(model: Model) -> dict[str, str]:
    """Every value is JSON."""
    task = model.task
    values = {
        "format": FORMATS["onnx"],
        "fgdg_version": __version__,
        "method": model.method_name,
        "backbone": model.backbone.name,
        "classes": task.classes,
        "coarse": task.levels[task.coarse_level] if task.coarse_level else None,
        "temperature": model.temperature,
        "adapted_to": task.adapted_to,
        "preprocessing": {
            "exif_transpose": True,
            "channels": "RGB",
            "transparency": "over white",
            "center_crop": task.test_crop,
            "resize": [task.image_size, task.image_size],
            "interpolation": "bilinear",
            "antialias": True,
            "range": [0, 1],
            "layout": "NCHW",
            "normalization_in_graph": True,
            "rendering": plain(Rendering.stored(task.rendering)),
        },
    }
    return {key: json.dumps(value) for key, value in values.items()}


def _largest_difference(file: Path, images: Tensor, expected: dict[int, tuple[Tensor, Tensor]]) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    differences = [
        (torch.from_numpy(found) - wanted).abs().max()
        for count, outputs in expected.items()
        for found, wanted in zip(session.run(None, {"images": images[:count].numpy()}), outputs, strict=True)
    ]
    return float(torch.stack(differences).max())
