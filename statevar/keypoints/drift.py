"""Removal of drift: variation far slower than the motion, such as camera creep or changing light.

Drift is not a state variable, but it displaces a true coordinate of smaller variance from the
latent space.
"""

import numpy as np
import scipy

from statevar.keypoints.config import DriftConfig
from statevar.numerics.timeline import LAGS_PER_PERIOD, THREE_PERIOD_PATH_LENGTH, Timeline


def _smooth_clip(values: np.ndarray, sigma: int) -> np.ndarray:
    """Filter `values` (frames, n) with a Gaussian of `sigma` frames, renormalized at the ends."""
    kernel = np.exp(-0.5 * (np.arange(-3 * sigma, 3 * sigma + 1) / sigma) ** 2)[:, None]
    augmented = np.column_stack([values, np.ones(len(values))])
    sums = scipy.signal.fftconvolve(augmented, kernel, mode="same", axes=0)
    return sums[:, :-1] / sums[:, -1:]


def compute_drift_filter(
    values: np.ndarray, timeline: Timeline, lag: int, config: DriftConfig
) -> np.ndarray:
    """Return the (n, n) matrix M for which `values @ M` has no drift, by slow feature analysis.

    `values` is (frames, n), and `lag` sets the period of the motion. Only clips longer than that
    period are used. A slow component that oscillates for three periods of its own may be a true
    coordinate, so a stricter limit applies to it. Nothing is removed if the slow components move
    faster than the rest: they are then the motion, as in a slide, and the rest is tracking error.
    """
    identity, period = np.eye(values.shape[1]), LAGS_PER_PERIOD * lag
    clips = [frames for frames in timeline.list_clips() if len(frames) > period]
    if not clips:
        return identity
    slow = np.concatenate([_smooth_clip(values[frames], period) for frames in clips])
    slow_steps = np.diff(slow, axis=0)
    slow_steps[np.cumsum([len(frames) for frames in clips])[:-1] - 1] = 0
    displacements = np.diff(values[timeline.find_windows((0, lag))], axis=1)[:, 0]
    values = values[np.concatenate(clips)]
    fast = values - slow
    fast_variance, variance = fast.var(axis=0), values.var(axis=0)

    # A keypoint that follows a shadow also jitters, so its latents are removed whole.
    mask = np.diag(
        (fast_variance > config.max_latent_fast_fraction * variance)
        | (fast_variance >= config.max_latent_fast_ratio * fast_variance.max())
        | (np.abs(slow_steps).sum(axis=0) > THREE_PERIOD_PATH_LENGTH * np.sqrt(variance))
    ).astype(float)
    ridge = (1e-7 * variance.sum() + 1e-30) * identity
    fast_covariance, covariance = (np.cov(x @ mask, rowvar=False) + ridge for x in (fast, values))
    fast_fractions, filters = scipy.linalg.eigh(fast_covariance, covariance)
    oscillates = np.abs(slow_steps @ mask @ filters).sum(axis=0) > THREE_PERIOD_PATH_LENGTH
    limits = np.where(oscillates, config.max_oscillating_fast_fraction, config.max_fast_fraction)
    drift = filters[:, fast_fractions < limits]
    matrix = mask @ (identity - drift @ drift.T @ covariance)
    retained, removed = (np.square(displacements @ m).sum() for m in (matrix, identity - matrix))
    return matrix if retained >= removed else identity
