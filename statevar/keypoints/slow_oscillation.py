"""Detection of a true coordinate among the components that were removed as drift.

Creep and changing light are smooth, but they do not repeat. A slow coordinate oscillates, so a
damped sinusoid that is fitted to the start of a clip predicts the rest.
"""

import logging

import numpy as np
import scipy

from statevar.keypoints.config import SlowOscillationConfig

logger = logging.getLogger(__name__)

_MIN_BINS_PER_CYCLE = 4
_CYCLE_GRID_STEP = 0.25  # well below the width of a minimum of the fit's error


def _build_basis(time: np.ndarray, degree: int, cycle_count: float, decay: float) -> np.ndarray:
    """Return the columns (samples, `degree` + 3) of a damped sinusoid and a polynomial trend."""
    oscillation = np.exp((2j * np.pi * cycle_count - decay) * time)
    return np.column_stack([oscillation.real, oscillation.imag, np.vander(time, degree + 1)])


def _is_oscillation(
    series: np.ndarray,
    time: np.ndarray,
    degree: int,
    max_cycle_count: float,
    min_variance: float,
    config: SlowOscillationConfig,
) -> bool:
    """Return whether a damped sinusoid predicts the end of `series`, at `time` from 0 to 1.

    Drift that is mixed with it is fitted by a polynomial of `degree`.
    """
    is_fitted = time < config.fitted_fraction

    def fit_model(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        basis = _build_basis(time, degree, *parameters)
        coefficients = np.linalg.lstsq(basis[is_fitted], series[is_fitted])[0]
        return basis @ coefficients - series, basis[:, :2] @ coefficients[:2]

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        return fit_model(parameters)[0][is_fitted] / series.std()

    grid = np.arange(_CYCLE_GRID_STEP, max_cycle_count, _CYCLE_GRID_STEP)[:, None] * [1, 0]
    initial = min(grid, key=lambda parameters: np.square(compute_residuals(parameters)).sum())
    bounds = [0, -config.max_decay], [max_cycle_count, config.max_decay]
    parameters = scipy.optimize.least_squares(compute_residuals, initial, bounds=bounds).x
    errors, oscillation = fit_model(parameters)
    fvu = np.square(errors[~is_fitted]).sum() / (np.square(oscillation[~is_fitted]).sum() + 1e-30)
    logger.debug("A removed component fits %.2f cycles, with an FVU of %.3g", parameters[0], fvu)
    return bool(
        parameters[0] >= config.min_cycle_count
        and fvu < config.max_prediction_fvu
        and oscillation.var() > min_variance
    )


def detect_slow_oscillation(
    removed: np.ndarray,
    time: np.ndarray,
    retained_variance: float,
    period: int,
    config: SlowOscillationConfig,
) -> bool:
    """Return whether a principal component of `removed` (frames, n) is a predictable oscillation.

    `time` (frames,) ascends within one clip. `retained_variance` and `period` (in frames) are
    those of the remaining motion. Part of that motion leaks into `removed`, so only much longer
    periods are fitted.
    """
    max_cycle_count = len(time) / (config.min_period_ratio * period)
    max_cycle_count = min(
        max_cycle_count, min(len(time), config.max_bin_count) / _MIN_BINS_PER_CYCLE
    )
    if len(time) < config.min_bin_count or max_cycle_count <= config.min_cycle_count:
        return False
    bins = np.array_split(np.column_stack([time, removed]), min(len(time), config.max_bin_count))
    means = np.array([rows.mean(axis=0) for rows in bins])
    time = (means[:, 0] - time[0]) / np.ptp(time)
    centered = means[:, 1:] - means[:, 1:].mean(axis=0)
    components = centered @ np.linalg.svd(centered, full_matrices=False).Vh.T
    min_variance = config.min_variance_fraction * retained_variance
    return any(
        _is_oscillation(series, time, degree, max_cycle_count, min_variance, config)
        for series in components.T[components.var(axis=0) > min_variance]
        for degree in (0, 1)  # over few cycles, a trend that is not there spoils the prediction
    )
