"""The scan's GPU kernels.

A program is one warp. It follows one order of one sample, with a channel on each thread, so every access to a map is
one coalesced row, wherever the order leads. It takes CHUNK steps at a time, unrolled into tuples of registers: all of a
chunk's loads are under way together, and the recurrence itself costs one multiply-add a step. The states are an inner
loop, so they do not compete for registers, and they pass from chunk to chunk through memory.

Every array is contiguous. S is L rounded up to whole chunks, and an axis of that size runs in the order of the steps.

    orders            (K, S), int32
    u, grad_y         (batch, L, E)
    raw               (batch, K, S, E): Δ before its bias and softplus. `backward` overwrites it with its gradient.
    bias, D           (K, E)
    A                 (K, N, E)
    BC                (batch, K, S, 2N)
    starts            (batch, K, S / CHUNK + 1, N, E): the state before each chunk
    y, grad_u         (copies, batch, L, E), zeroed
    grad_BC           (copies, batch, K, 2N, S), zeroed
    grad_weights      (batch, K, N + 2, E), zeroed: each sample's gradients of A, bias and D
    ends              (batch, K, N, E): scratch, for the gradient of the state after a chunk

Programs add to the arrays with copies atomically. With a copy for each writer, the sums are the same in every run.
Offsets are int64, except those inside one sample's map or one chunk, which would cost too many registers.
"""

# Triton reads annotations as types of its own, and has no starred expressions.
# ruff: noqa: ANN001, ANN201, ANN202, RUF005
# mypy: ignore-errors

import triton
import triton.language as tl

CHUNK = tl.constexpr(16)
LANES = tl.constexpr(2 * CHUNK.value)
"""A warp. It writes a chunk's gradients of B and C with one instruction."""
_LOG2_E = tl.constexpr(1.4426950408889634)
# One binary for each dtype and N serves all shapes, so it is the binary that the trial on first use has checked.
_SIZES = ["batch", "length", "channels", "scans", "copies"]


@triton.jit
def _softplus(x):
    """softplus(x) and its slope. log(1 + e) would lose a small e, so it is summed as 2 atanh(e / (2 + e))."""
    e = tl.exp2(tl.abs(x) * -_LOG2_E)
    inverse = 1 / ((1 + e) * (2 + e))
    z = e * (1 + e) * inverse
    q = z * z
    series = 2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    return tl.maximum(x, 0.0) + z * series, tl.where(x < 0, e, 1.0) * (2 + e) * inverse


@triton.jit
def _program(channels, scans):
    """This program's sample, scan, block of channels, and the channels in that block."""
    blocks = (channels + LANES - 1) // LANES
    row, block = tl.program_id(0) // blocks, tl.program_id(0) % blocks
    return (row // scans).to(tl.int64), (row % scans).to(tl.int64), block, block * LANES + tl.arange(0, LANES)


@triton.jit
def _visits(orders, channels):
    """The offsets in a map of a chunk's steps."""
    offsets = ()
    for t in tl.static_range(CHUNK):
        offsets += (tl.load(orders + t) * channels,)
    return offsets


@triton.jit(do_not_specialize=_SIZES)
def forward(orders, u, raw, bias, A, BC, D, starts, y, batch, length, channels, scans, copies, N: tl.constexpr):
    """Add each scan's result to `y`, and fill `starts`."""
    b, k, _, e = _program(channels, scans)
    live, chunks, row = e < channels, (length + CHUNK - 1) // CHUNK, b * scans + k
    orders += k * chunks * CHUNK
    u += b * length * channels + e
    y += (k % copies * batch + b) * length * channels + e
    raw += row * chunks * CHUNK * channels + e
    A += k * N * channels + e
    BC += row * chunks * CHUNK * 2 * N
    starts += row * (chunks + 1) * N * channels + e
    offset, skip = tl.load(bias + k * channels + e, live, other=0), tl.load(D + k * channels + e, live, other=0)

    for chunk in range(chunks):
        # One comparison with this masks both the spare channels and the steps past the end.
        steps = tl.where(live, length - chunk * CHUNK, 0)
        at, us, raws = _visits(orders, channels), (), ()
        for t in tl.static_range(CHUNK):
            raws += (tl.load(raw + t * channels, live, other=0).to(tl.float32),)
            us += (tl.load(u + at[t], t < steps, other=0).to(tl.float32),)
        # Orders the last chunk's states before their loads, and keeps the compiler from putting off the loads above.
        tl.debug_barrier()
        deltas, ys = (), ()
        for t in tl.static_range(CHUNK):
            deltas += (_softplus(raws[t] + offset)[0],)
            ys += (skip * us[t],)

        for n in range(N):
            rate = tl.load(A + n * channels, live, other=0) * _LOG2_E
            h = tl.load(starts + n * channels, live & (chunk > 0), other=0)
            sums = ()
            for t in tl.static_range(CHUNK):
                h = tl.exp2(deltas[t] * rate) * h + deltas[t] * us[t] * tl.load(BC + n + 2 * t * N)
                sums += (ys[t] + h * tl.load(BC + n + (2 * t + 1) * N),)
            ys = sums
            tl.store(starts + (N + n) * channels, h, live)

        for t in tl.static_range(CHUNK):
            tl.atomic_add(y + at[t], ys[t], t < steps, sem="relaxed")
        orders += CHUNK
        raw += CHUNK * channels
        BC += CHUNK * 2 * N
        starts += N * channels


@triton.jit(do_not_specialize=[*_SIZES, "BC_copies"])
def backward(
    orders, u, raw, bias, A, BC, D, starts, grad_y, grad_u, grad_BC, grad_weights, ends,
    batch, length, channels, scans, copies, BC_copies, N: tl.constexpr,
):  # fmt: skip
    """Take the chunks from last to first: compute a chunk's states again, then carry their gradient g back."""
    b, k, block, e = _program(channels, scans)
    live, chunks, row = e < channels, (length + CHUNK - 1) // CHUNK, b * scans + k
    lane, padded = tl.arange(0, LANES), chunks.to(tl.int64) * CHUNK
    u += b * length * channels + e
    grad_y += b * length * channels + e
    grad_u += (k % copies * batch + b) * length * channels + e
    A += k * N * channels + e
    grad_weights += row * (N + 2) * channels + e
    ends += row * N * channels + e
    # These five start just past their last chunk.
    orders += (k + 1) * padded
    raw += (row + 1) * padded * channels + e
    BC += (row + 1) * padded * 2 * N
    starts += (row * (chunks + 1) + chunks) * N * channels + e
    BC_row = (block % BC_copies).to(tl.int64) * batch * scans + row
    grad_BC += ((BC_row * 2 + lane // CHUNK) * N + 1) * padded + lane % CHUNK
    offset, skip = tl.load(bias + k * channels + e, live, other=0), tl.load(D + k * channels + e, live, other=0)
    zero = tl.full([LANES], 0, tl.float32)
    grad_bias, grad_skip = zero, zero

    for done in range(chunks):
        orders -= CHUNK
        raw -= CHUNK * channels
        BC -= CHUNK * 2 * N
        starts -= N * channels
        grad_BC -= CHUNK
        chunk = chunks - 1 - done
        steps = tl.where(live, length - chunk * CHUNK, 0)
        at, us, raws, grads = _visits(orders, channels), (), (), ()
        for t in tl.static_range(CHUNK):
            raws += (tl.load(raw + t * channels, live, other=0).to(tl.float32),)
            us += (tl.load(u + at[t], t < steps, other=0).to(tl.float32),)
            grads += (tl.load(grad_y + at[t], t < steps, other=0),)
        tl.debug_barrier()
        deltas, slopes, grad_deltas, grad_drives = (), (), (), ()
        for t in tl.static_range(CHUNK):
            delta, slope = _softplus(raws[t] + offset)
            deltas, slopes = deltas + (delta,), slopes + (slope,)
            grad_deltas, grad_drives = grad_deltas + (zero,), grad_drives + (zero,)

        for n in range(N):
            a = tl.load(A + n * channels, live, other=0)
            h = tl.load(starts + n * channels, live & (chunk > 0), other=0)
            g = tl.load(ends + n * channels, live & (done > 0), other=0)
            # Lane t collects the gradient of B at step t, and lane CHUNK + t that of C.
            collected, grad_a = zero, zero
            Bs, decays, kept = (), (), ()
            for t in tl.static_range(CHUNK):
                Bs += (tl.load(BC + n + 2 * t * N),)
                decays += (tl.exp2(deltas[t] * (a * _LOG2_E)),)
                kept += (decays[t] * h,)
                h = kept[t] + deltas[t] * us[t] * Bs[t]
                collected = tl.where(lane == CHUNK + t, tl.sum(grads[t] * h), collected)
            new_deltas, new_drives = (), ()
            for t in tl.static_range(CHUNK - 1, -1, -1):
                g += grads[t] * tl.load(BC + n + (2 * t + 1) * N)
                collected = tl.where(lane == t, tl.sum(g * (deltas[t] * us[t])), collected)
                grad_exponent = g * kept[t]
                grad_a += grad_exponent * deltas[t]
                new_deltas = (grad_deltas[t] + grad_exponent * a,) + new_deltas
                new_drives = (grad_drives[t] + g * Bs[t],) + new_drives
                g *= decays[t]
            grad_deltas, grad_drives = new_deltas, new_drives
            tl.store(ends + n * channels, g, live)
            tl.atomic_add(grad_weights + n * channels, grad_a, live, sem="relaxed")
            tl.atomic_add(grad_BC + n * padded, collected, sem="relaxed")

        # Read again, because holding them through the loop above would spill registers.
        at = _visits(orders, channels)
        for t in tl.static_range(CHUNK):
            grad_raw = (grad_deltas[t] + grad_drives[t] * us[t]) * slopes[t]
            grad_bias += grad_raw
            grad_skip += grads[t] * us[t]
            tl.store(raw + t * channels, grad_raw, live)
            tl.atomic_add(grad_u + at[t], grad_drives[t] * deltas[t] + grads[t] * skip, t < steps, sem="relaxed")

    tl.store(grad_weights + N * channels, grad_bias, live)
    tl.store(grad_weights + (N + 1) * channels, grad_skip, live)
