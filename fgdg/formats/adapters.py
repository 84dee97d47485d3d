"""Low-rank adapters in a state dict, under the names that peft gives them. Reading them needs no peft."""

from collections.abc import Collection, Mapping

from torch import Tensor

ALPHA = 32
"""An adapter of rank r adds ALPHA / r times the product of its two matrices to its layer's weight."""
_BASE = ".base_layer"
_DOWN = ".lora_A.default.weight"
_UP = ".lora_B.default.weight"


def plain_name(key: str) -> str:
    """What a weight is called in the network without adapters."""
    return key.replace(f"{_BASE}.", ".")


def merged(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights of a network without adapters that computes the same."""
    plain = {plain_name(key): value for key, value in weights.items() if not key.endswith((_DOWN, _UP))}
    for layer in (key.removesuffix(_DOWN) for key in weights if key.endswith(_DOWN)):
        down, up = weights[layer + _DOWN], weights[layer + _UP]
        plain[f"{layer}.weight"] = plain[f"{layer}.weight"].addmm(up, down, alpha=ALPHA / len(down))
    return plain


def behind_adapters(plain: Mapping[str, Tensor], built: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`plain` for a network whose state is `built`. Any adapters that it has stay as they are."""
    names = {plain_name(key): key for key in built}
    adapters = {key: value for key, value in built.items() if key.endswith((_DOWN, _UP))}
    return adapters | {names.get(key, key): value for key, value in plain.items()}


def adapted_weights(keys: Collection[str]) -> set[str]:
    """The plain names of those that lie behind an adapter."""
    return {plain_name(key) for key in keys if f"{_BASE}." in key}
