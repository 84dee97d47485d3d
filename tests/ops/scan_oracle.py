"""A naive scan, and random operands, for the tests of every back end."""

import torch
from torch.nn.functional import softplus

from fgdg.ops.scan import ScanInputs, selective_scan, use_backend


def naive_scan(x, orders):
    y = [0] * x.u.shape[1]
    for k, order in enumerate(orders.tolist()):
        h = 0
        for p in order:
            u = x.u[:, p]
            delta = softplus(x.dt[:, p, k] @ x.dt_weight[k].T + x.dt_bias[k])
            h = torch.exp(delta[..., None] * x.A[k]) * h + (delta * u)[..., None] * x.B[:, p, k, None]
            y[p] = y[p] + (h * x.C[:, p, k, None]).sum(-1) + x.D[k] * u
    return torch.stack(y, 1)


def operands(batch=2, length=6, channels=5, states=2, scans=2, rank=3, device="cpu"):
    """Step sizes reach from long memory to none, and every scan has its own random order."""
    inputs = ScanInputs(
        u=torch.randn(batch, length, channels),
        dt=torch.randn(batch, length, scans, rank),
        dt_weight=torch.randn(scans, channels, rank) / rank**0.5,
        dt_bias=torch.randn(scans, channels) * 2 - 2,
        A=-torch.randn(scans, channels, states).exp(),
        B=torch.randn(batch, length, scans, states),
        C=torch.randn(batch, length, scans, states),
        D=torch.randn(scans, channels),
    )
    orders = torch.stack([torch.randperm(length) for _ in range(scans)])
    return ScanInputs(*(tensor.to(device) for tensor in inputs)), orders.to(device)


def results(scan, inputs, orders):
    """The output and every gradient, by name."""
    leaves = ScanInputs(*(tensor.detach().requires_grad_() for tensor in inputs))
    y = scan(leaves, orders)
    weights = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    return {"y": y.detach(), **dict(zip(leaves._fields, torch.autograd.grad(y, leaves, weights), strict=True))}


def on(backend):
    return use_backend(backend)(selective_scan)


def assert_matches_naive(backend, inputs, orders, tolerance=2e-5):
    expected = results(naive_scan, ScanInputs(*(tensor.cpu().double() for tensor in inputs)), orders)
    for name, found in results(on(backend), inputs, orders).items():
        error = (found.cpu() - expected[name]).abs().max()
        assert error <= tolerance * expected[name].abs().max() + 1e-12, f"{name} is off by {error:.3g}"


def assert_nan_reaches_the_same_outputs(backend, name, device="cpu"):
    inputs, orders = operands(device=device)
    poisoned = getattr(inputs, name)
    poisoned[tuple(size // 2 for size in poisoned.shape)] = torch.nan
    expected, found = results(naive_scan, inputs, orders), results(on(backend), inputs, orders)
    assert 0 < expected["y"].isnan().sum() < expected["y"].numel()
    reached, due = found["y"].isnan(), expected["y"].isnan()
    if name == "A":  # It multiplies a zero state in the first step, which a back end may skip.
        reached, due = reached.any(1), due.any(1)
    assert torch.equal(reached, due)
    assert any(found[field].isnan().any() for field in inputs._fields)
