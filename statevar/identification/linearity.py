"""Tests whether a single linear coordinate is proportional to the arc length of a keypoint."""

import numpy as np
from numpy.polynomial import chebyshev

from statevar.identification.config import LinearityConfig


def is_nonlinear_coordinate(
    q: np.ndarray, is_angle: np.ndarray, keypoints: np.ndarray | None, config: LinearityConfig
) -> bool:
    """Return whether `q` (frames, n) is one linear coordinate that measures no keypoint's distance.

    `keypoints` (frames, keypoints, 2) are weighted by importance. The nonlinearity is
    sqrt(1 - r^2), for the highest correlation r of `q` with a moving keypoint's arc length.

    At a single amplitude, any oscillation is sinusoidal in some coordinate, even a bouncing ball's.
    Only the keypoints can show that such a coordinate is not the height.
    """
    if keypoints is None or is_angle.tolist() != [False]:
        return False
    is_valid, grid = np.isfinite(q[:, 0]), np.linspace(-1, 1, 101)
    low, high = np.quantile(q[is_valid, 0], [0.01, 0.99])
    x = ((2 * q[is_valid, 0] - low - high) / (high - low)).clip(-1, 1)
    series = chebyshev.chebfit(x, keypoints[is_valid].reshape(len(x), -1), config.polynomial_degree)
    curves = chebyshev.chebval(grid, series).reshape(-1, 2, len(grid))
    arc_lengths = np.linalg.norm(np.diff(curves, prepend=curves[..., :1]), axis=1).cumsum(axis=1)
    spreads = np.linalg.norm(curves.std(axis=-1), axis=1)
    arc_lengths = arc_lengths[spreads >= config.min_relative_spread * spreads.max()]
    r = max(np.corrcoef(np.interp(x, grid, arc_length), x)[0, 1] for arc_length in arc_lengths)
    return bool(np.sqrt(max(0, 1 - r**2)) > config.max_nonlinearity)
