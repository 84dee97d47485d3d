"""Random draws that depend on a seed alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators of the CPU and of `device`, which dropout uses, and put them back afterwards."""
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if others:
            torch.get_device_module(device).manual_seed(seed)
        yield


def uniform_on(device: torch.device, shape: Sequence[int], generator: torch.Generator) -> Tensor:
    """Draws from [0, 1) that a CPU generator decides. A GPU makes them itself from a seed, so nothing is copied."""
    if device.type in ("cuda", "mps"):
        generator = torch.Generator(device).manual_seed(int(torch.randint(2**62, (), generator=generator)))
    return torch.rand(shape, generator=generator, device=device)


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Send a CPU generator's draws to `device`. CUDA copies pinned memory without making the host wait."""
    return (values.pin_memory() if device.type == "cuda" else values).to(device, non_blocking=device.type != "mps")


def symmetric_beta(uniform: Tensor, alpha: float) -> Tensor:
    """Turn draws from [0, 1) into draws from Beta(alpha, alpha), since torch's distributions take no generator."""
    from scipy.special import betaincinv

    return (
        torch.from_numpy(betaincinv(alpha, alpha, uniform.cpu().double().numpy())).to(uniform.dtype).to(uniform.device)
    )
