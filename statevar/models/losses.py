"""Loss functions. FVU is the fraction of variance unexplained: squared error over variance."""

import math

import torch
from torch import Tensor


def compute_pixel_error(predicted: Tensor, target: Tensor, lighting_basis: Tensor) -> Tensor:
    """Return each frame's mean squared error (n,), with lighting changes projected out.

    `predicted` and `target` are (n, channels, rows, columns). `lighting_basis` is
    (rows * columns * channels, k), with orthonormal columns.
    """
    error = (predicted - target).permute(0, 2, 3, 1).flatten(1)
    explained = (error @ lighting_basis).square().sum(dim=1)
    return (torch.linalg.vecdot(error, error) - explained) / error.shape[1]


def compute_clipped_mean(errors: Tensor, max_ratio: float, batch: Tensor | None = None) -> Tensor:
    """Average `errors` over the last axis, each scaled down to at most `max_ratio` * the median.

    The scale factors are constants for the gradient. If `errors` is a shard, `batch` is the whole
    batch, from which the median is taken.
    """
    values = errors.detach()
    limit = max_ratio * (values if batch is None else batch).median(dim=-1, keepdim=True).values
    return (errors * (limit / values.clamp(min=1e-12)).clamp(max=1)).mean(dim=-1)


def compute_acceleration_penalty(keypoints: Tensor) -> Tensor:
    """Return the mean norm of the second difference in time of `keypoints` (n, 3 frames, k, 2)."""
    second_difference = keypoints[:, 0] - 2 * keypoints[:, 1] + keypoints[:, 2]
    return (second_difference.square().sum(dim=-1) + 1e-8).sqrt().mean()


def compute_separation_penalty(keypoints: Tensor, radius: float) -> Tensor:
    """Return the mean neighbor count of `keypoints` (n, k, 2), in a Gaussian kernel of `radius`."""
    squared_distances = (keypoints[:, :, None] - keypoints[:, None]).square().sum(dim=-1)
    return (-squared_distances / (2 * radius**2)).clamp(min=-15).exp().sum(dim=-1).mean() - 1


def compute_coverage_penalty(
    keypoints: Tensor, centers: Tensor, errors: Tensor, radius: float, min_error_ratio: float
) -> Tensor:
    """Penalize poorly reconstructed cells that are farther than `radius` from every keypoint.

    `keypoints` is (n, k, 2), the cell `centers` are (cells, 2), and their squared `errors` are
    (n, cells). The result is the mean of the distance beyond `radius`, weighted by the error above
    `min_error_ratio` * the frame's median. The pixel loss has no gradient at long range, so
    without this term a part that seldom moves is never assigned a keypoint.
    """
    excess = (errors - min_error_ratio * errors.median(dim=1, keepdim=True).values).relu()
    partial_squares = keypoints.square().sum(dim=-1, keepdim=True) - 2 * keypoints @ centers.T
    squared_distances = partial_squares.amin(dim=1) + centers.square().sum(dim=-1)
    return (excess * (squared_distances.clamp(min=radius**2).sqrt() - radius)).mean()


def compute_kl_divergence(mean: Tensor, log_sigma: Tensor, is_angle: Tensor) -> Tensor:
    """Return each latent's KL divergence from posterior to prior, in nats. Arguments broadcast.

    A linear latent has a standard normal prior, and an angle a uniform one. The divergence of a
    wrapped normal from the uniform has no closed form. This approximation is exact for small sigma
    and tends to zero for large sigma.
    """
    variance = (2 * log_sigma).exp()
    linear = (mean.square() + variance - 1) / 2 - log_sigma
    angular = torch.log1p(2 * math.pi / math.e / variance) / 2
    return torch.where(is_angle, angular, linear)


def compute_robust_log_error(residuals: Tensor, scale: Tensor, max_ratio: float = 20.0) -> Tensor:
    """Return the sum over coordinates of log(mean square of `residuals` / `scale`) / 2.

    `residuals` is (n, coordinates). Squares are clipped at `max_ratio` * their median. This is a
    Gaussian negative log-likelihood with a fitted variance. Unlike a squared error it is in nats,
    like the KL term, for any unit of time, and its gradient does not vanish as the fit improves.
    """
    errors = compute_clipped_mean(residuals.T.square(), max_ratio)
    return (errors / (scale + 1e-20) + 1e-12).log().sum() / 2
