"""A backbone's forward and backward pass on the Triton scan, against its peers. `benchmarks.gpu` runs this."""

from collections.abc import Callable
from importlib.util import find_spec

import torch

from benchmarks.measure import Ratio, best_times, peak_bytes, table
from benchmarks.scan import Scan, identity_scan, mambapy_scan, on_backend, training_pass
from fgdg.backbones import create_backbone
from fgdg.ops.scan.backends import try_backend

# The targets are for the two VMamba-T models that have them. The others show the kernels with 16 states.
BACKBONES = {"vmamba_tiny_s2l5": True, "vmamba_tiny_s1l8": True, "vmamba_vanilla_tiny": False, "vim_tiny": False}
_SPEED_UPS = {"mamba": 1.3, "mambapy": 5.0}


def _peers(device: str) -> dict[str, Scan]:
    """mamba-ssm, or mambapy where that does not work."""
    problem = try_backend("mamba", torch.device(device)).problem
    if not problem:
        return {"mamba": on_backend("mamba")}
    if find_spec("mambapy"):
        print(f"The peer is mambapy, not mamba-ssm: {problem}")
        return {"mambapy": mambapy_scan}
    print(f"There is no peer: mambapy is not installed, and {problem}")
    return {}


def _ratios(name: str, jobs: dict[str, Callable[[], None]], ours: str, device: str) -> list[Ratio]:
    memory = {}
    for scan, job in jobs.items():
        try:
            job()  # Compiles, and runs the trial.
            memory[scan] = peak_bytes(job, device) / 2**20
        except torch.OutOfMemoryError:
            print(f"{name} does not fit in memory on {scan}")
    if ours not in memory:
        return []
    times = best_times({scan: jobs[scan] for scan in memory}, rounds=10, device=device)
    ms, ratios = {scan: seconds * 1000 for scan, seconds in times.items()}, []

    def target(value: float) -> float | None:
        return value if BACKBONES[name] else None

    for other in [scan for scan in memory if scan != ours]:
        share = f"`{name}`: {ours} / {other}"
        if other == "floor":
            ratios.append(Ratio(share, ms[ours], ms[other], "ms", at_most=target(1.3)))
        else:
            speed_up = target(_SPEED_UPS[other])
            ratios.append(Ratio(f"`{name}`: {other} / {ours}", ms[other], ms[ours], "ms", at_least=speed_up))
        bound = None if other == "floor" else target(1.0)
        ratios.append(Ratio(f"{share}, peak memory", memory[ours], memory[other], "MiB", at_most=bound))
    return ratios


def _profile(job: Callable[[], None], device: str) -> str:
    with torch.profiler.profile() as profile:
        job()
        torch.get_device_module(device).synchronize()
    return profile.key_averages().table("self_device_time_total", row_limit=20, max_name_column_width=50)


def main(ours: str = "triton", device: str = "cuda", batch: int = 64, size: int = 224) -> None:
    """Print a table for each backbone as soon as it is measured, and where the time of the first one goes."""
    torch.manual_seed(0)
    print(f"Forward and backward under bfloat16 autocast, batch {batch} at {size} pixels, best of 10.")
    scans = {ours: on_backend(ours), "floor": identity_scan} | _peers(device)
    images = torch.rand(batch, 3, size, size, device=device)
    for index, name in enumerate(BACKBONES):
        model = create_backbone(name, image_size=size).to(device)
        # With 16 states mambapy would need hundreds of gigabytes.
        names = [scan for scan in scans if BACKBONES[name] or scan != "mambapy"]
        jobs = {scan: training_pass(model, images, scans[scan], torch.bfloat16) for scan in names}
        ratios = _ratios(name, jobs, ours, device)
        print(f"\n{table(ratios, device)}")
        if ratios and index == 0:
            print(f"\n{_profile(jobs[ours], device)}")


if __name__ == "__main__":
    main()
