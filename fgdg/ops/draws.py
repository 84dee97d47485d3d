"""Random values from uniform ones, since torch's distributions take no generator."""

import torch
from torch import Tensor


def symmetric_beta(uniform: Tensor, alpha: float) -> Tensor:
    """Turn draws from [0, 1) into draws from Beta(alpha, alpha)."""
    from scipy.special import betaincinv

    return torch.from_numpy(betaincinv(alpha, alpha, uniform.double().cpu().numpy())).to(uniform)
