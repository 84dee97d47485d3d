"""Running a frozen backbone in fewer bits, where the processor has instructions for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from torch import Tensor, nn

Precision = Literal["float32", "bf16", "int8"]


def precisions(device: torch.device) -> list[Precision]:
    """Those that the device runs natively, fastest first. An emulated one is slower than float32."""
    if device.type == "cuda":
        native = {"bf16": torch.cuda.is_bf16_supported(including_emulation=False)}
    elif device.type == "cpu" and torch.backends.mkldnn.is_available():
        instructions = torch.cpu.get_capabilities()
        native = {"bf16": instructions.get("avx512_bf16", False), "int8": instructions.get("avx512_vnni", False)}
    else:
        native = {}
    return [*(name for name in ("bf16", "int8") if native.get(name)), "float32"]


def usable_precision(asked: Precision | Literal["fastest"], device: torch.device) -> Precision:
    """What was asked for if the device has it, and otherwise float32. `fastest` is never int8, which costs accuracy."""
    wanted: Precision = "bf16" if asked == "fastest" else asked
    return wanted if wanted in precisions(device) else "float32"


@contextmanager
def in_precision(backbone: nn.Module, precision: Precision) -> Iterator[None]:
    """Have the backbone compute in that precision. int8 acts on linear layers alone. The weights stay as they are."""
    layers = [layer for layer in backbone.modules() if type(layer) is nn.Linear and precision == "int8"]
    try:
        for layer in layers:
            layer.forward = _Int8Linear(layer)  # type: ignore[method-assign, assignment]
        device = next(backbone.parameters(), torch.empty(0)).device
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


class _Int8Linear:
    """Each row of the weights and each token has its own scale.

    One scale for a whole batch, as in torch's dynamic quantisation, would be set by a ViT's few very large tokens, and
    would make an image's feature depend on the other images.
    """

    def __init__(self, layer: nn.Linear) -> None:
        weight = layer.weight.detach()
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()
        self.scales, self.zeros = _scales(weight)[:, 0], torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)

    def __call__(self, inputs: Tensor) -> Tensor:
        tokens = inputs.reshape(-1, inputs.shape[-1])
        scales = _scales(tokens)
        # The kernel takes unsigned bytes, with 128 for 0. The half makes the cast round.
        unsigned = torch.addcdiv(torch.tensor(128.5), tokens, scales).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, product, scales, out=product).view(*inputs.shape[:-1], -1)


def _scales(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-12) / 127
