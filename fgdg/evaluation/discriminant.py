"""Classes as Gaussians that share one covariance: the model behind novelty and adaptation."""

import torch
from torch import Tensor


def class_means(features: Tensor, fine: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The mean (classes, D) and the number (classes) of each class's rows. An empty class has the mean 0."""
    counts = torch.bincount(fine, minlength=classes)
    sums = features.new_zeros(classes, features.shape[1]).index_add_(0, fine, features)
    return sums / counts.clamp(min=1)[:, None], counts


def covariance(residuals: Tensor) -> Tensor:
    """(D, D), of rows (N, D) from which their class's mean has been taken."""
    return residuals.T @ residuals / max(1, len(residuals))


def shrunk_factor(within: Tensor, shrinkage: float) -> Tensor:
    """L with L Lᵀ = Σ + shrinkage · (mean variance) · I. There are seldom many more images than dimensions."""
    variance = float(within.diagonal().mean()) or 1.0  # With one image a class there is no spread.
    return torch.linalg.cholesky(within.double() + shrinkage * variance * torch.eye(len(within)))


def whitened(features: Tensor, factor: Tensor) -> Tensor:
    """Rows (N, D) in the coordinates in which the covariance L Lᵀ of the `factor` L becomes the identity."""
    return torch.linalg.solve_triangular(factor.T, features, upper=True, left=False)
