"""The fused CPU kernels of the scan.

A task is one sample's block of channels, through all K orders. No two tasks write to the same place, and the blocks
depend on the shapes alone, so results are the same bit for bit on any number of threads.

Arrays are C-contiguous, with E a multiple of LANES:

    u, y          (batch, L, E)
    dt            (K, batch, L, E), Δ before its bias and softplus
    dt_bias, D    (K, E)
    A             (K, N, E)
    B, C          (batch, L, K, N)
    orders        (K, L)
    starts        (batch, K, ceil(L / CHUNK), N, E), the state before each chunk of steps
    tasks         (tasks, 4): sample, block, first channel, channels
"""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy import ndarray

from fgdg.ops.scan.simd import LANES, add_to, exp, load, softplus, splat, store, total

__all__ = ["BLOCK", "CHUNK", "backward", "forward"]

BLOCK = 128
"""The most channels in a task."""
CHUNK = 32
"""Steps between two saved states."""


def _kernel(function: Callable[..., None]) -> Callable[..., None]:
    try:
        return njit(nogil=True, cache=True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
        return njit(nogil=True)(function)


@_kernel
def forward(
    tasks: ndarray,
    orders: ndarray,
    u: ndarray,
    dt: ndarray,
    dt_bias: ndarray,
    A: ndarray,
    B: ndarray,
    C: ndarray,
    D: ndarray,
    starts: ndarray,
    y: ndarray,
) -> None:
    """Add the scans to `y`, and fill `starts`."""
    K, N, _ = A.shape
    h = np.empty((N, BLOCK), np.float32)
    for task in range(len(tasks)):
        b, first, width = tasks[task, 0], tasks[task, 2], tasks[task, 3]
        for k in range(K):
            h.fill(0)
            for s in range(orders.shape[1]):
                p = orders[k, s]
                if s % CHUNK == 0:
                    for n in range(N):
                        for i in range(0, width, LANES):
                            store(starts, (b, k, s // CHUNK, n, first + i), load(h, (n, i)))
                for i in range(0, width, LANES):
                    e = first + i
                    x = load(u, (b, p, e))
                    delta, _ = softplus(load(dt, (k, b, p, e)) + load(dt_bias, (k, e)))
                    out = load(D, (k, e)) * x
                    for n in range(N):
                        state = exp(delta * load(A, (k, n, e))) * load(h, (n, i)) + delta * x * B[b, p, k, n]
                        store(h, (n, i), state)
                        out += state * C[b, p, k, n]
                    add_to(y, (b, p, e), out)


@_kernel
def backward(
    tasks: ndarray,
    orders: ndarray,
    u: ndarray,
    dt: ndarray,
    dt_bias: ndarray,
    A: ndarray,
    B: ndarray,
    C: ndarray,
    D: ndarray,
    starts: ndarray,
    grad_y: ndarray,
    grad_u: ndarray,
    grad_bias: ndarray,
    grad_A: ndarray,
    grad_B: ndarray,
    grad_C: ndarray,
    grad_D: ndarray,
) -> None:
    """Overwrite `dt` with its gradient, and add the other gradients to arrays of zeros.

    Sums across tasks are left to the caller: `grad_bias`, `grad_A` and `grad_D` have a leading axis of samples, and
    `grad_B` and `grad_C` one of blocks.
    """
    K, N, _ = A.shape
    L = orders.shape[1]
    deltas = np.empty((CHUNK, BLOCK), np.float32)
    slopes = np.empty((CHUNK, BLOCK), np.float32)
    decays = np.empty((CHUNK, N, BLOCK), np.float32)
    h = np.empty((CHUNK + 1, N, BLOCK), np.float32)
    from_later = np.empty((N, BLOCK), np.float32)  # The gradient that reaches a state through the next one.
    lanes_B = np.zeros((N, LANES), np.float32)
    lanes_C = np.zeros((N, LANES), np.float32)
    for task in range(len(tasks)):
        b, block, first, width = tasks[task, 0], tasks[task, 1], tasks[task, 2], tasks[task, 3]
        for k in range(K):
            from_later.fill(0)
            for chunk in range(starts.shape[2] - 1, -1, -1):
                steps = min(CHUNK, L - chunk * CHUNK)

                # Run the chunk forwards again from its saved state.
                for n in range(N):
                    for i in range(0, width, LANES):
                        store(h, (0, n, i), load(starts, (b, k, chunk, n, first + i)))
                for s in range(steps):
                    p = orders[k, chunk * CHUNK + s]
                    for i in range(0, width, LANES):
                        e = first + i
                        delta, slope = softplus(load(dt, (k, b, p, e)) + load(dt_bias, (k, e)))
                        store(deltas, (s, i), delta)
                        store(slopes, (s, i), slope)
                        drive = delta * load(u, (b, p, e))
                        for n in range(N):
                            decay = exp(delta * load(A, (k, n, e)))
                            store(decays, (s, n, i), decay)
                            store(h, (s + 1, n, i), decay * load(h, (s, n, i)) + drive * B[b, p, k, n])

                # Then carry the gradient back through it.
                for s in range(steps - 1, -1, -1):
                    p = orders[k, chunk * CHUNK + s]
                    for i in range(0, width, LANES):
                        e = first + i
                        x, delta, g_y = load(u, (b, p, e)), load(deltas, (s, i)), load(grad_y, (b, p, e))
                        g_drive, g_delta = splat(0), splat(0)
                        for n in range(N):
                            g_state = g_y * C[b, p, k, n] + load(from_later, (n, i))
                            g_before = g_state * load(decays, (s, n, i))
                            g_exponent = g_before * load(h, (s, n, i))
                            g_drive += g_state * B[b, p, k, n]
                            g_delta += g_exponent * load(A, (k, n, e))
                            store(from_later, (n, i), g_before)
                            add_to(grad_A, (b, k, n, e), g_exponent * delta)
                            add_to(lanes_B, (n, 0), g_state * (delta * x))
                            add_to(lanes_C, (n, 0), g_y * load(h, (s + 1, n, i)))
                        g_dt = (g_delta + g_drive * x) * load(slopes, (s, i))
                        store(dt, (k, b, p, e), g_dt)
                        add_to(grad_bias, (b, k, e), g_dt)
                        add_to(grad_D, (b, k, e), g_y * x)
                        add_to(grad_u, (b, p, e), g_drive * delta + g_y * load(D, (k, e)))
                    for n in range(N):
                        grad_B[block, b, p, k, n] = total(load(lanes_B, (n, 0)))
                        grad_C[block, b, p, k, n] = total(load(lanes_C, (n, 0)))
                        store(lanes_B, (n, 0), splat(0))
                        store(lanes_C, (n, 0), splat(0))
