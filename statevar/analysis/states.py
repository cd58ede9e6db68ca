"""Estimates velocities from poses, using the ODE model's accelerations where there is a model."""

import numpy as np
import torch

from statevar.analysis.config import AnalysisConfig
from statevar.identification.dynamics import Dynamics
from statevar.numerics.timeline import LAGS_PER_PERIOD, Timeline

_BATCH_SIZE = 8192  # states, to bound memory


def compute_model_lag(dynamics: Dynamics, timeline: Timeline) -> int:
    """Return the lag at which `dynamics` was fitted, in frames of `timeline`."""
    lag = 2 * np.pi / (LAGS_PER_PERIOD * dynamics.frequency_scale * timeline.compute_interval())
    return max(1, round(lag))


def _detrend_poses(
    q: np.ndarray, dq: np.ndarray, timeline: Timeline, dynamics: Dynamics
) -> tuple[np.ndarray, np.ndarray]:
    """Return `q` minus the model's twice-integrated accelerations, and their first integral."""
    n, vector_field = q.shape[1], dynamics.build_vector_field()
    batches = torch.as_tensor(np.nan_to_num(np.hstack([q, dq]))).split(_BATCH_SIZE)
    a = torch.cat([vector_field(batch) for batch in batches]).nan_to_num(0, 0, 0).numpy()[:, n:]
    h = np.where(np.diff(timeline.clip), 0, np.diff(timeline.time))[:, None]
    v = np.vstack([np.zeros(n), np.cumsum(h * (a[:-1] + a[1:]) / 2, axis=0)])
    x = np.vstack([np.zeros(n), np.cumsum(h * v[:-1] + h**2 * (2 * a[:-1] + a[1:]) / 6, axis=0)])
    return timeline.unwrap_angles(q, dynamics.is_angle) - x, v


def _fit_local_slopes(values: np.ndarray, timeline: Timeline, radius: int) -> np.ndarray:
    """Return the slopes (frames, n) of a local linear regression of `values` on time.

    It uses an Epanechnikov kernel over the frames within `radius` in the same clip.
    """
    frames = np.arange(len(values))
    sum_w, sum_t, sum_tt, sum_y, sum_ty = (np.zeros_like(values) for _ in range(5))
    for offset in range(-radius, radius + 1):
        neighbors = (frames + offset).clip(0, len(values) - 1)
        is_valid = (timeline.clip[neighbors] == timeline.clip) & (neighbors == frames + offset)
        w = (is_valid * (1 - (offset / (radius + 1)) ** 2))[:, None]
        t = (timeline.time[neighbors] - timeline.time)[:, None]
        y = np.nan_to_num(values[neighbors] - values)
        sum_w, sum_t, sum_tt = sum_w + w, sum_t + w * t, sum_tt + w * t**2
        sum_y, sum_ty = sum_y + w * y, sum_ty + w * t * y
    determinant = sum_w * sum_tt - sum_t**2
    return (sum_w * sum_ty - sum_t * sum_y) / np.where(determinant > 0, determinant, np.nan)


def _compute_curvatures(values: np.ndarray, timeline: Timeline, windows: np.ndarray) -> np.ndarray:
    """Return the absolute second differences (rows, n) of `values` over `windows` (rows, 3)."""
    (before, center, after), time = windows.T, timeline.time[:, None]
    fraction = (time[center] - time[before]) / (time[after] - time[before])
    return 2 * np.abs(values[before] + fraction * (values[after] - values[before]) - values[center])


def satisfies_ode(
    q: np.ndarray, timeline: Timeline, dynamics: Dynamics, config: AnalysisConfig = AnalysisConfig()
) -> bool:
    """Return whether second-order `dynamics` explain the second differences of `q` (frames, n)."""
    if not len(timeline.find_windows((-1, 0, 1))):
        return False
    is_angle, lag = dynamics.is_angle, compute_model_lag(dynamics, timeline)
    if not len(windows := timeline.find_windows((-lag, 0, lag))):
        return False
    detrended = _detrend_poses(q, timeline.differentiate(q, is_angle), timeline, dynamics)[0]
    residual, total = (
        np.quantile(_compute_curvatures(values, timeline, windows), 0.75, axis=0)
        for values in (detrended, timeline.unwrap_angles(q, is_angle))
    )
    noise_limit = config.max_curvature_noise * dynamics.residual_scale
    return bool((residual < np.maximum(config.max_curvature_fvu**0.5 * total, noise_limit)).all())


def estimate_states(
    q: np.ndarray,
    is_angle: np.ndarray,
    timeline: Timeline,
    dynamics: Dynamics | None,
    config: AnalysisConfig = AnalysisConfig(),
) -> np.ndarray:
    """Return the states (frames, 2 n): the poses `q` (frames, n), never smoothed, and velocities.

    A short finite difference is noisy, and a long one is biased by curvature. Second-order
    `dynamics` predict the curvature, so the remainder is linear and can be averaged. Its outliers
    are tracking errors, and those frames become NaN. Otherwise central differences are used.
    """
    dq = timeline.differentiate(q, is_angle)
    if dynamics is None or dynamics.order == 1:
        return np.hstack([q, dq])
    detrended, _ = _detrend_poses(q, dq, timeline, dynamics)
    windows, is_slip = timeline.find_windows((-1, 0, 1)), np.zeros(len(q), dtype=bool)
    errors = _compute_curvatures(detrended, timeline, windows).max(axis=1)
    limit = max(config.min_slip, config.min_slip_ratio * np.median(errors))
    is_slip[windows[:, 1]] = errors > limit
    q, timeline = np.where(is_slip[:, None], np.nan, q), timeline.exclude_frames(is_slip)
    dq, lag = timeline.differentiate(q, is_angle), compute_model_lag(dynamics, timeline)
    for _ in range(2):  # the accelerations depend on the velocities
        detrended, model_dq = _detrend_poses(q, dq, timeline, dynamics)
        dq = _fit_local_slopes(detrended, timeline, lag) + model_dq
    return np.hstack([q, dq])
