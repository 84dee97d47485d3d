"""VMamba's forward and backward pass on the CPU scan, against its peers: `python -m benchmarks.scan`."""

import argparse
from collections.abc import Callable
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import softplus

from benchmarks.measure import Ratio, best_times, peak_bytes, table
from fgdg.backbones import Backbone, create_backbone
from fgdg.ops.scan import ScanInputs, selective_scan, use_backend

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
        Ratio(f"`vanilla_tiny`, batch {batch}: mambapy / numba", times["mambapy"], times["numba"], at_least=20),
        Ratio(f"`vanilla_tiny`, batch {batch}: numba / floor", times["numba"], times["floor"]),
    ]


def _tiny(variant: str) -> list[Ratio]:
    scans = {
        "numba": on_backend("numba"),
        "floor": identity_scan,
        "torch": on_backend("torch"),
        "mambapy": mambapy_scan,
    }
    jobs, name = _jobs(variant, 4, 224, **scans), f"`{variant}`, batch 4"
    times = best_times(jobs, rounds=4)
    memory = {scan: peak_bytes(jobs[scan]) / 2**20 for scan in ("numba", "floor")}
    return [
        Ratio(f"{name}: mambapy / numba", times["mambapy"], times["numba"], at_least=2.3),
        Ratio(f"{name}: torch / numba", times["torch"], times["numba"]),
        Ratio(f"{name}: numba / floor", times["numba"], times["floor"], at_most=1.25),
        Ratio("the same, peak memory", memory["numba"], memory["floor"], "MiB", at_most=1.25),
    ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", nargs="*", type=int, default=[1, 2, 4], help="Of the 16-state variant.")
    batches = parser.parse_args().batches
    torch.manual_seed(0)
    ratios = [*_tiny("tiny_s2l5"), *_tiny("tiny_s1l8")]
    mini = best_times(_jobs("mini", 32, 64, numba=on_backend("numba"), floor=identity_scan), rounds=10)
    ratios.append(Ratio("`mini`, batch 32 at 64 pixels: numba / floor", mini["numba"], mini["floor"]))
    print(table(ratios + [ratio for batch in batches for ratio in _vanilla(batch)]))


if __name__ == "__main__":
    main()
