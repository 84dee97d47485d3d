"""Running a frozen backbone in fewer bits, where the processor has instructions for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal

import torch
from torch import Tensor, nn

Precision = Literal["float32", "bf16", "int16", "int8"]

_NARROWEST_FOR_INT16 = 128
"""In a narrower layer, rounding the tokens takes the time that the product saves."""


def precisions(device: torch.device) -> list[Precision]:
    """Those that the device runs natively, fastest first. An emulated one is slower than float32."""
    if device.type == "cuda":
        native = {"bf16": torch.cuda.is_bf16_supported(including_emulation=False)}
    elif device.type == "cpu" and torch.backends.mkldnn.is_available():
        instructions = torch.cpu.get_capabilities()
        native = {"bf16": instructions.get("avx512_bf16", False), "int8": instructions.get("avx512_vnni", False)}
        # With AVX-512, floats fill registers that are twice as wide as those which int16 is written for.
        native["int16"] = instructions.get("avx2", False) and not instructions.get("avx512_f") and _can_compile()
    else:
        native = {}
    return [*(name for name in ("bf16", "int8", "int16") if native.get(name)), "float32"]


def usable_precision(asked: Precision | Literal["fastest"], device: torch.device) -> Precision:
    """What was asked for if the device has it, and otherwise float32. `fastest` is never int8, which costs accuracy."""
    wanted = ("bf16", "int16") if asked == "fastest" else (asked,)
    return next((name for name in precisions(device) if name in wanted), "float32")


def layers_for_int16(backbone: nn.Module) -> list[nn.Linear]:
    """Those that int16 acts on."""
    from fgdg.ops.int16 import Int16Linear

    linear = (layer for layer in backbone.modules() if type(layer) is nn.Linear)
    return [layer for layer in linear if min(layer.weight.shape) >= _NARROWEST_FOR_INT16 and Int16Linear.fits(layer)]


@contextmanager
def in_precision(backbone: nn.Module, precision: Precision) -> Iterator[None]:
    """Have the backbone compute in that precision. Integers serve linear layers alone. The weights stay as they are."""
    layers = _stand_ins(backbone, precision)
    try:
        for layer, forward in layers.items():
            vars(layer)["forward"] = forward
        device = next(backbone.parameters(), torch.empty(0)).device
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
            yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)


def _stand_ins(backbone: nn.Module, precision: Precision) -> dict[nn.Linear, Callable[[Tensor], Tensor]]:
    if precision == "int16":
        from fgdg.ops.int16 import Int16Linear

        return {layer: Int16Linear(layer) for layer in layers_for_int16(backbone)}
    if precision == "int8":
        return {layer: _Int8Linear(layer) for layer in backbone.modules() if type(layer) is nn.Linear}
    return {}


@cache
def _can_compile() -> bool:
    """A hardened system lets no process run code that it has made."""
    from llvmlite import binding

    try:
        binding.check_jit_execution()
    except OSError:
        return False
    return True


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
