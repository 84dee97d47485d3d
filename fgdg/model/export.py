"""Writing a model as ONNX, with a JSON file that says how to use it."""

import json
import logging
import math
import warnings
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx.external_data_helper import set_external_data
from torch import Tensor, nn

from fgdg.errors import FgdgError
from fgdg.evaluation.answers import STATUSES
from fgdg.formats.destinations import new_output, remove_output, write_output
from fgdg.formats.files import FORMATS, plain
from fgdg.images.rendering import Rendering
from fgdg.model.export_graph import Classifier
from fgdg.model.export_int8 import pack_rounded
from fgdg.ops.scan.onnx_form import insert_loops
from fgdg.version import __version__

_TOLERANCE = 1e-3
_OPSET = 18
_MOST_BYTES = 1_900_000_000
"""Of the weights in one file. Protocol buffers end at 2 GiB."""
_LEAST_APART = 1024
"""The bytes from which a tensor may lie outside the graph. Runtimes need the small ones to work out shapes."""


def write_onnx(classifier: Classifier, file: Path, metadata: dict[str, Any]) -> float:
    """Write the graph and its description, if ONNX Runtime gives torch's results. Give their largest difference."""
    side = classifier.model.task.image_size
    images = torch.rand(5, 3, side, side, generator=torch.Generator().manual_seed(0))
    # This comes first: tables that a backbone caches must be made of real tensors, not of the tracer's.
    with torch.no_grad():
        expected = {count: classifier(images[:count]) for count in (1, len(images))}
    graph = _traced(classifier, images[:2], classifier.output_names)
    if metadata["precision"] == "int8":
        pack_rounded(graph.graph)
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    weights = file.with_name(f"{file.name}.data")
    is_large = sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > _MOST_BYTES
    with new_output(file) as partial, TemporaryDirectory(prefix=".", dir=file.parent) as folder:
        trial = Path(folder, file.name)
        if is_large:
            _move_weights_out(graph.graph, trial.with_name(weights.name))
        trial.write_bytes(graph.SerializeToString())
        difference = _largest_difference(trial, images, expected)
        if not difference <= _TOLERANCE:
            raise FgdgError(
                f"ONNX Runtime differs from torch by {difference:.1e}, so {file} was not written",
                "upgrade onnxruntime, or use the checkpoint itself",
            )
        if is_large:
            with new_output(weights) as partial_weights:
                trial.with_name(weights.name).replace(partial_weights)
        trial.replace(partial)
    if not is_large:
        remove_output(weights)
    write_output(file.with_suffix(".json"), json.dumps(metadata, indent=1) + "\n")
    return difference


def describe(classifier: Classifier) -> dict[str, Any]:
    """What a program needs beside the graph. A threshold of None is one that no image can pass."""
    model = classifier.model
    task = model.task
    answers = classifier.answers
    described = {
        "format": FORMATS["onnx"],
        "fgdg_version": __version__,
        "method": model.method_name,
        "backbone": model.backbone.name,
        "classes": task.classes,
        "coarse": task.levels[task.coarse_level] if task.coarse_level else None,
        "temperature": model.temperature,
        "adapted_to": task.adapted_to,
        "look": model.look,
        "preprocessing": {
            "exif_transpose": True,
            "channels": "RGB",
            "transparency": "over white",
            "colour_profile": "ignored",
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
    if answers is None:
        return described
    thresholds = {name: None if cut == math.inf else cut for name, cut in answers.thresholds._asdict().items()}
    return described | {"statuses": list(STATUSES), "max_error": answers.max_error, "thresholds": thresholds}


def _traced(classifier: nn.Module, images: Tensor, output_names: list[str]) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), ExitStack() as levels:
        for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir")):
            levels.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        program = torch.onnx.export(
            classifier,
            (images,),
            input_names=["images"],
            output_names=output_names,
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


def _move_weights_out(graph: onnx.GraphProto, file: Path) -> None:
    """onnx's own function for this refuses a name that is taken in the current folder, as by the last export."""
    with file.open("wb") as stream:
        for tensor in graph.initializer:
            content = tensor.raw_data
            if len(content) >= _LEAST_APART:
                set_external_data(tensor, file.name, stream.tell(), len(content))
                stream.write(content)
                tensor.ClearField("raw_data")


def _largest_difference(file: Path, images: Tensor, expected: dict[int, tuple[Tensor, ...]]) -> float:
    """Over the outputs that are real numbers: rounding may take a status across its threshold."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    differences = []
    for count, outputs in expected.items():
        for found, wanted in zip(session.run(None, {"images": images[:count].numpy()}), outputs, strict=True):
            if wanted.is_floating_point():
                unequal = found != wanted.numpy()  # An excluded class has the logit −∞.
                differences.append(np.abs(found[unequal] - wanted.numpy()[unequal]).max(initial=0))
    return float(np.max(differences))
