"""The scan as one ONNX `Scan` node, so that the graph's size does not depend on the image's.

torch's exporter has no public way to write a loop. `scan` therefore leaves a placeholder in the graph, and
`insert_loops` turns each placeholder into the loop.
"""

import onnx
import torch
from onnx import helper
from torch import Tensor
from torch.nn.functional import softplus

from fgdg.ops.scan.inputs import ScanInputs

_DOMAIN = "fgdg"


def scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """See `selective_scan`. It has a meaning only while torch exports to ONNX."""
    x, (count, length) = inputs, orders.shape
    # Rows of the (L·K) pairs of position and order: each step's for every order, and the way back.
    visits = (orders.T * count + torch.arange(count)).flatten()
    places = (orders.argsort(1).T * count + torch.arange(count)).flatten()

    def reordered(values: Tensor, rows: Tensor) -> Tensor:
        return values.flatten(0, 1).index_select(0, rows).unflatten(0, (length, count))

    dt, B, C = (reordered(values.permute(1, 2, 0, 3), visits) for values in (x.dt, x.B, x.C))
    u = x.u.transpose(0, 1).index_select(0, orders.T.flatten()).unflatten(0, (length, count))
    delta = softplus(dt @ x.dt_weight.transpose(1, 2) + x.dt_bias[:, None])
    # The state is (K, batch, N, E), and everything else broadcasts to it.
    A, steps = (
        x.A.transpose(1, 2)[:, None],
        (delta[:, :, :, None], (delta * u)[:, :, :, None], B[..., None], C[..., None]),
    )
    state = torch.zeros_like(u[0, :, :, None] * A)
    y = torch.onnx.ops.symbolic(f"{_DOMAIN}::Scan", (A, state, *steps), dtype=u.dtype, shape=u.shape, version=1)
    return x.u * x.D.sum(0) + reordered(y, places).sum(1).transpose(0, 1)


def insert_loops(model: onnx.ModelProto) -> None:
    """Replace each placeholder by a `Scan` node. The model then uses standard operators only."""
    for node in model.graph.node:
        if node.domain == _DOMAIN:
            (A, *inputs), (y,) = node.input, node.output
            body = _step(A, f"{y}/")
            node.CopyFrom(helper.make_node("Scan", inputs, [f"{y}/last", y], node.name, body=body, num_scan_inputs=4))
    for opset in [opset for opset in model.opset_import if opset.domain == _DOMAIN]:
        model.opset_import.remove(opset)


def _step(A: str, prefix: str) -> onnx.GraphProto:
    """h ← exp(Δ A) h + Δ u B and y = C · h. `A` names a value of the outer graph."""

    def node(operator: str, inputs: list[str], output: str, **attributes: object) -> onnx.NodeProto:
        names = [A if name == "A" else prefix + name for name in inputs]
        return helper.make_node(operator, names, [prefix + output], None, None, None, None, **attributes)

    def values(*names: str) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(prefix + name, onnx.TensorProto.FLOAT, None) for name in names]

    nodes = [
        node("Mul", ["delta", "A"], "rate"),
        node("Exp", ["rate"], "decay"),
        node("Mul", ["decay", "h"], "kept"),
        node("Mul", ["delta_u", "B"], "drive"),
        node("Add", ["kept", "drive"], "next_h"),
        node("Mul", ["next_h", "C"], "read"),
        node("Constant", [], "state_axis", value_ints=[2]),
        node("ReduceSum", ["read", "state_axis"], "y", keepdims=0),
    ]
    return helper.make_graph(nodes, f"{prefix}step", values("h", "delta", "delta_u", "B", "C"), values("next_h", "y"))
