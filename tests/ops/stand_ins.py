"""Slow CPU stand-ins for mamba-ssm 2.3.2 and causal-conv1d 1.7.0.

They have the real signatures, and refuse what the real wrappers and their C++ entry points (`selective_scan.cpp` and
`causal_conv1d.cpp`) refuse, apart from CPU tensors.
"""

import torch
from torch.nn.functional import silu, softplus

FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def selective_scan_fn(
    u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False, return_last_state=False
):
    (batch, dim, length), groups, states = u.shape, B.shape[1], A.shape[1]
    assert u.dtype in FLOATS and delta.dtype == B.dtype == C.dtype == u.dtype
    assert A.dtype == D.dtype == delta_bias.dtype == torch.float32
    assert delta.shape == u.shape and A.shape == (dim, states) and D.shape == delta_bias.shape == (dim,)
    assert B.shape == C.shape == (batch, groups, states, length) and dim % groups == 0 and states <= 256
    assert delta_bias.stride(0) == 1 or dim == 1  # The wrapper makes the others contiguous, but not this.
    assert z is None and not return_last_state

    delta = delta.float() + delta_bias[:, None]
    delta = softplus(delta) if delta_softplus else delta
    B, C = (tensor.float().repeat_interleave(dim // groups, 1) for tensor in (B, C))
    h, ys = 0, []
    for s in range(length):
        h = torch.exp(delta[..., s, None] * A) * h + (delta * u)[..., s, None] * B[..., s]
        ys.append((h * C[..., s]).sum(-1) + D * u[..., s])
    return torch.stack(ys, -1).to(u.dtype)


def causal_conv1d_fn(
    x,
    weight,
    bias=None,
    seq_idx=None,
    initial_states=None,
    return_final_states=False,
    final_states_out=None,
    activation=None,
):
    (_, dim, length), width = x.shape, weight.shape[1]
    assert x.dtype in FLOATS and weight.dtype in FLOATS and bias.dtype == weight.dtype
    assert weight.shape == (dim, width) and 2 <= width <= 4 and bias.shape == (dim,)
    assert activation in (None, "silu", "swish")
    assert seq_idx is None and initial_states is None and final_states_out is None and not return_final_states

    def check_strides(tensor):
        if x.stride(1) == 1 and x.stride(2) > 1 and tensor.stride(1) == 1:
            assert dim % 8 == tensor.stride(0) % 8 == tensor.stride(2) % 8 == 0

    check_strides(x)
    steps = [
        bias + sum(weight[:, -1 - lag] * x[..., s - lag] for lag in range(min(width, s + 1))) for s in range(length)
    ]
    y = torch.stack(steps, 1).mT
    y = (silu(y) if activation else y).to(x.dtype)
    if y.requires_grad:
        y.register_hook(check_strides)
    return y
