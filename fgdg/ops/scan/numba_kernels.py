"""The fused CPU kernels of the scan.

A task is one sample's block of channels, through all K orders. No two tasks write to the same place, and the blocks
depend on the shapes alone, so results are the same bit for bit on any number of threads.

Arrays are C-contiguous, and their E channels are V vectors of LANES. The N states of a vector lie side by side, so
that the innermost loops read consecutive memory:

    u, y          (batch, L, E)
    dt            (batch, L, K, R)
    dt_weight     (K, V, R, LANES). Δ is made from the two a chunk at a time, and never reaches the main memory.
    dt_bias, D    (K, E)
    A             (K, V, N, LANES)
    B, C          (batch, L, K, N)
    orders        (K, L)
    starts        (batch, K, ceil(L / CHUNK), V, N, LANES), the state before each chunk of steps
    tasks         (tasks, 4): sample, block, first vector, vectors
"""

from collections.abc import Callable

from numba import njit
from numpy import ndarray, uint64

from fgdg.ops.scan.simd import LANES, add_to, exp, load, prefetch, scratch, softplus, splat, store, totals

BLOCK = 4
"""The most vectors in a task."""
CHUNK = 32
"""Steps between two saved states. A multiple of 4."""
_AHEAD = 8
"""Steps between asking for a position's memory and using it."""


def _kernel(function: Callable[..., None]) -> Callable[..., None]:
    try:
        return njit(nogil=True, cache=True)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written to.
        return njit(nogil=True)(function)


@njit(inline="always")
def _gather(factors: ndarray, dt: ndarray, visits: ndarray, b: int, k: int) -> None:
    """Copy the low-rank factors of a chunk's Δ into `factors` (CHUNK, R), in the order of its steps."""
    for s in range(len(visits)):
        p = uint64(visits[s])
        for r in range(dt.shape[3]):
            factors[s, r] = dt[b, p, k, r]


@njit(inline="always")
def _expand(raw: ndarray, factors: ndarray, weight: ndarray, bias: ndarray, steps: int, k: int, v: int) -> None:
    """Fill `raw` (CHUNK, LANES) with one vector's Δ before the softplus. Four steps share each load of a weight."""
    for s in range(0, steps, 4):
        at = uint64(s)
        first = second = third = fourth = load(bias, (k, v * LANES))
        for r in range(weight.shape[2]):
            row = load(weight, (k, v, r, 0))
            first += row * factors[at, r]
            second += row * factors[at + uint64(1), r]
            third += row * factors[at + uint64(2), r]
            fourth += row * factors[at + uint64(3), r]
        store(raw, (s, 0), first)
        store(raw, (s + 1, 0), second)
        store(raw, (s + 2, 0), third)
        store(raw, (s + 3, 0), fourth)


@_kernel
def scan_forward(
    tasks: ndarray,
    orders: ndarray,
    u: ndarray,
    dt: ndarray,
    dt_weight: ndarray,
    dt_bias: ndarray,
    A: ndarray,
    B: ndarray,
    C: ndarray,
    D: ndarray,
    starts: ndarray,
    y: ndarray,
) -> None:
    """Add the scans to `y`, and fill `starts`."""
    (K, L), N = orders.shape, A.shape[2]
    h, raw, factors = scratch((BLOCK, N, LANES)), scratch((BLOCK, CHUNK + 1, LANES)), scratch((CHUNK, dt.shape[3]))
    for task in range(len(tasks)):
        b, first, count = tasks[task, 0], tasks[task, 2], tasks[task, 3]
        for k in range(K):
            h.fill(0)
            for s in range(L):
                p, soon = orders[k, s], orders[k, min(s + _AHEAD, L - 1)]
                if s % CHUNK == 0:
                    visits = orders[k, s : s + CHUNK]
                    _gather(factors, dt, visits, b, k)
                    for i in range(count):
                        _expand(raw[i], factors, dt_weight, dt_bias, len(visits), k, first + i)
                        for n in range(N):
                            store(starts, (b, k, s // CHUNK, first + i, n, 0), load(h, (i, n, 0)))
                for i in range(count):
                    v, e = first + i, (first + i) * LANES
                    prefetch(u, (b, soon, e))
                    prefetch(y, (b, soon, e))
                    x = load(u, (b, p, e))
                    delta, _ = softplus(load(raw, (i, s % CHUNK, 0)))
                    out = load(D, (k, e)) * x
                    for n in range(N):
                        state = exp(delta, load(A, (k, v, n, 0))) * load(h, (i, n, 0)) + delta * x * B[b, p, k, n]
                        store(h, (i, n, 0), state)
                        out += state * C[b, p, k, n]
                    add_to(y, (b, p, e), out)


@_kernel
def scan_backward(
    tasks: ndarray,
    orders: ndarray,
    u: ndarray,
    dt: ndarray,
    dt_weight: ndarray,
    dt_bias: ndarray,
    A: ndarray,
    B: ndarray,
    C: ndarray,
    D: ndarray,
    starts: ndarray,
    grad_y: ndarray,
    grad_u: ndarray,
    grad_dt: ndarray,
    grad_weight: ndarray,
    grad_bias: ndarray,
    grad_A: ndarray,
    grad_B: ndarray,
    grad_C: ndarray,
    grad_D: ndarray,
) -> None:
    """Add the gradients to arrays of zeros.

    Sums across tasks are left to the caller: `grad_weight`, `grad_bias`, `grad_A` and `grad_D` have a leading axis of
    samples, and `grad_dt`, `grad_B` and `grad_C` one of blocks.
    """
    K, N, R = len(orders), A.shape[2], dt.shape[3]
    # One vector's values at each step of a chunk: together they fit in the first-level cache.
    work = scratch((8, CHUNK + 1, LANES))  # The spare row keeps the eight out of each other's cache sets.
    deltas, slopes, drives, decays = work[0], work[1], work[2], work[3]
    befores, g_ys, g_deltas, g_drives = work[4], work[5], work[6], work[7]
    # The chunk's B and C and their gradients, by state and step, so that the innermost loops follow no order.
    narrow = scratch((N, CHUNK, 4))
    factors, g_raw = scratch((CHUNK, R)), scratch((BLOCK, CHUNK + 1, LANES))
    from_later = scratch((BLOCK, N, LANES))  # The gradient that reaches a state through the next chunk.
    for task in range(len(tasks)):
        b, block, first, count = tasks[task, 0], tasks[task, 1], tasks[task, 2], tasks[task, 3]
        for k in range(K):
            from_later.fill(0)
            for chunk in range(starts.shape[2] - 1, -1, -1):
                visits = orders[k, chunk * CHUNK : (chunk + 1) * CHUNK]
                steps = len(visits)
                _gather(factors, dt, visits, b, k)
                for s in range(steps):
                    p = uint64(visits[s])
                    for n in range(N):
                        narrow[n, s, 0], narrow[n, s, 1] = B[b, p, k, n], C[b, p, k, n]
                        narrow[n, s, 2] = narrow[n, s, 3] = 0
                for i in range(count):
                    v, e = first + i, (first + i) * LANES
                    _expand(deltas, factors, dt_weight, dt_bias, steps, k, v)
                    for s in range(steps):
                        p, soon = visits[s], orders[k, max((chunk - 1) * CHUNK + s, 0)]
                        prefetch(u, (b, soon, e))
                        prefetch(grad_y, (b, soon, e))
                        prefetch(grad_u, (b, soon, e))
                        delta, slope = softplus(load(deltas, (s, 0)))
                        store(deltas, (s, 0), delta)
                        store(slopes, (s, 0), slope)
                        store(drives, (s, 0), delta * load(u, (b, p, e)))
                        store(g_ys, (s, 0), load(grad_y, (b, p, e)))
                        store(g_deltas, (s, 0), splat(0))
                        store(g_drives, (s, 0), splat(0))

                    for n in range(N):
                        # Run the chunk forwards again from its saved state, then carry the gradient back through it.
                        rate, state = load(A, (k, v, n, 0)), load(starts, (b, k, chunk, v, n, 0))
                        for s in range(steps):
                            decay = exp(rate, load(deltas, (s, 0)))
                            store(decays, (s, 0), decay)
                            store(befores, (s, 0), state)
                            state = decay * state + load(drives, (s, 0)) * narrow[n, s, 0]
                        g_state, g_rate = load(from_later, (i, n, 0)), splat(0)
                        for s in range(steps - 1, -1, -1):
                            at, g_y = uint64(s), load(g_ys, (s, 0))
                            g_state += g_y * narrow[n, at, 1]
                            g_B, g_C = totals(g_state * load(drives, (s, 0)), g_y * state)
                            narrow[n, at, 2] += g_B
                            narrow[n, at, 3] += g_C
                            add_to(g_drives, (s, 0), g_state * narrow[n, at, 0])
                            state, g_state = load(befores, (s, 0)), g_state * load(decays, (s, 0))
                            add_to(g_deltas, (s, 0), g_state * state * rate)
                            g_rate += g_state * state * load(deltas, (s, 0))
                        store(from_later, (i, n, 0), g_state)
                        add_to(grad_A, (b, k, v, n, 0), g_rate)

                    g_bias, g_skip = splat(0), splat(0)
                    for s in range(steps):
                        p = visits[s]
                        x, g_y, g_drive = load(u, (b, p, e)), load(g_ys, (s, 0)), load(g_drives, (s, 0))
                        g_dt = (load(g_deltas, (s, 0)) + g_drive * x) * load(slopes, (s, 0))
                        store(g_raw, (i, s, 0), g_dt)
                        add_to(grad_u, (b, p, e), g_drive * load(deltas, (s, 0)) + g_y * load(D, (k, e)))
                        g_bias += g_dt
                        g_skip += g_y * x
                    add_to(grad_bias, (b, k, e), g_bias)
                    add_to(grad_D, (b, k, e), g_skip)

                    # Two ranks at a time, here and below. If R is odd, the last is computed twice.
                    for r in range(0, R, 2):
                        one, two = uint64(r), uint64(min(r + 1, R - 1))
                        g_one, g_two = load(grad_weight, (b, k, v, one, 0)), load(grad_weight, (b, k, v, two, 0))
                        for s in range(steps):
                            g_dt = load(g_raw, (i, s, 0))
                            g_one += g_dt * factors[s, one]
                            g_two += g_dt * factors[s, two]
                        store(grad_weight, (b, k, v, one, 0), g_one)
                        store(grad_weight, (b, k, v, two, 0), g_two)
                for s in range(steps):
                    p = uint64(visits[s])
                    for r in range(0, R, 2):
                        one, two = uint64(r), uint64(min(r + 1, R - 1))
                        g_one, g_two = splat(0), splat(0)
                        for i in range(count):
                            g_dt = load(g_raw, (i, s, 0))
                            g_one += g_dt * load(dt_weight, (k, first + i, one, 0))
                            g_two += g_dt * load(dt_weight, (k, first + i, two, 0))
                        grad_dt[block, b, p, k, one], grad_dt[block, b, p, k, two] = totals(g_one, g_two)
                    for n in range(N):
                        grad_B[block, b, p, k, n] += narrow[n, s, 2]
                        grad_C[block, b, p, k, n] += narrow[n, s, 3]
