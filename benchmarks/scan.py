"""VMamba's forward and backward pass on the CPU scan, against its peers: `python -m benchmarks.scan`."""

from collections.abc import Callable
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import softplus

from benchmarks.measure import Ratio, best_times, peak_bytes, table
from fgdg.backbones import Backbone, create_backbone
from fgdg.ops.scan import ScanInputs, selective_scan, use_backend

__all__ = ["Scan", "identity_scan", "mambapy_scan", "on_backend", "training_pass"]

Scan = Callable[[ScanInputs, Tensor], Tensor]


def on_backend(name: str) -> Scan:
    """The project's scan on one back end."""
    return use_backend(name)(selective_scan)


def mambapy_scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """The same function on mambapy's parallel scan."""
    from mambapy.pscan import pscan  # The GPU benchmark can do without it.

    x = ScanInputs(*(tensor.float() for tensor in inputs))
    y = x.u * x.D.sum(0)
    for k, order in enumerate(orders):
        u, dt, B, C = (tensor.index_select(1, order) for tensor in (x.u, x.dt[:, :, k], x.B[:, :, k], x.C[:, :, k]))
        delta = softplus(dt @ x.dt_weight[k].T + x.dt_bias[k])
        states = pscan(torch.exp(delta[..., None] * x.A[k]), (delta * u)[..., None] * B[:, :, None])
        y = y.index_add(1, order, (states * C[:, :, None]).sum(3))
    return y


def identity_scan(inputs: ScanInputs, orders: Tensor) -> Tensor:
    """The floor: `u` itself. The sums keep the projection that feeds the scan in the backward pass."""
    return inputs.u + 0 * (inputs.dt.sum() + inputs.B.sum() + inputs.C.sum())


def training_pass(
    model: Backbone, images: Tensor, scan: Scan, autocast: torch.dtype | None = None
) -> Callable[[], None]:
    """A job that runs a VMamba or Vim forwards and backwards, with `scan` in place of its own."""

    def job() -> None:
        with (
            patch("fgdg.backbones.vmamba.layers.selective_scan", scan),
            patch("fgdg.backbones.vim.layers.selective_scan", scan),
            torch.autocast(images.device.type, autocast, enabled=autocast is not None),
        ):
            loss = model(images).float().square().mean()
        loss.backward()
        model.zero_grad()

    return job


def _jobs(variant: str, batch: int, size: int, **scans: Scan) -> dict[str, Callable[[], None]]:
    model, images = create_backbone(f"vmamba_{variant}"), torch.rand(batch, 3, size, size)
    return {name: training_pass(model, images, scan) for name, scan in scans.items()}


def _vanilla(batch: int) -> list[Ratio]:
    jobs = _jobs("vanilla_tiny", batch, 224, numba=on_backend("numba"), floor=identity_scan, mambapy=mambapy_scan)
    # mambapy takes no turns: it hands gigabytes back to the system, and the next pass would pay to map them anew.
    times = best_times({"mambapy": jobs.pop("mambapy")}, rounds=2) | best_times(jobs, rounds=5)
    return [
        Ratio(f"`vanilla_tiny`, batch {batch}: mambapy / numba", times["mambapy"], times["numba"], at_least=15),
        Ratio(f"`vanilla_tiny`, batch {batch}: numba / floor", times["numba"], times["floor"]),
    ]


def main() -> None:
    """Print the table."""
    torch.manual_seed(0)
    numba, plain = on_backend("numba"), on_backend("torch")
    jobs = _jobs("tiny_s1l8", 4, 224, numba=numba, floor=identity_scan, torch=plain, mambapy=mambapy_scan)
    tiny = best_times(jobs, rounds=4)
    memory = {name: peak_bytes(jobs[name]) / 2**20 for name in ("numba", "floor")}
    mini = best_times(_jobs("mini", 32, 64, numba=numba, floor=identity_scan), rounds=10)
    ratios = [
        Ratio("`tiny_s1l8`, batch 4: mambapy / numba", tiny["mambapy"], tiny["numba"], at_least=2),
        Ratio("`tiny_s1l8`, batch 4: torch / numba", tiny["torch"], tiny["numba"]),
        Ratio("`tiny_s1l8`, batch 4: numba / floor", tiny["numba"], tiny["floor"], at_most=1.25),
        Ratio("the same, peak memory", memory["numba"], memory["floor"], "MiB", at_most=1.25),
        *_vanilla(batch=1),
        *_vanilla(batch=2),
        Ratio("`mini`, batch 32 at 64 pixels: numba / floor", mini["numba"], mini["floor"]),
    ]
    print(table(ratios))


if __name__ == "__main__":
    main()
