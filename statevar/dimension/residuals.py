"""What a model's state leaves unexplained in the outer latents: its size and its periodicity.

A redundant position compensates for a small decoder, for blur or for changing light, and would be
rewarded for it. So the part of the decoder's residual that depends on the state and on time is
removed first. A missing coordinate remains, and oscillates even where it is weaker than the noise:
the highest mode of a triple pendulum can have 1/3000 of the variance.
"""

import math

import numpy as np
from scipy.linalg import eigh

from statevar.dimension.config import ResidualConfig
from statevar.numerics.circular import embed_angles
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import LAGS_PER_PERIOD, Timeline


def _build_basis(poses: np.ndarray, velocities: np.ndarray, config: ResidualConfig) -> np.ndarray:
    """Return random Fourier features of the pose and time, and terms in the velocities."""
    rng, feature_count = np.random.default_rng(0), config.feature_count
    time = np.linspace(-config.time_half_range, config.time_half_range, len(poses))[:, None]
    inputs = np.hstack([poses / np.sqrt(poses.var(axis=0).sum() + 1e-12), time])
    frequencies = rng.normal(size=(inputs.shape[1], feature_count))
    frequencies *= rng.choice(config.frequency_scales, feature_count)
    frequencies[-1] = rng.normal(size=feature_count)
    phases = inputs @ frequencies + rng.uniform(0, 2 * np.pi, feature_count)
    affine = np.hstack([np.ones_like(time), inputs])
    products = affine[:, :, None] * np.hstack([velocities, velocities**2])[:, None]
    fourier = np.cos(phases, dtype=np.float32)
    return np.hstack(
        [fourier, config.linear_feature_scale * affine, products.reshape(len(time), -1)]
    )


class StateResiduals:
    """The cross-validated residuals of `values` (frames, width), given the coordinates `q`.

    `errors` (frames, width) are `values` minus their reconstruction from `q` (frames, n), whose
    angle mask is `is_angle`. `lag` is in frames. Each frame is predicted from other periods only.
    """

    def __init__(
        self,
        values: np.ndarray,
        errors: np.ndarray,
        q: np.ndarray,
        is_angle: np.ndarray,
        timeline: Timeline,
        lag: int,
        config: ResidualConfig,
    ) -> None:
        self.values, self.errors, self.timeline = values, errors, timeline
        self.lag, self.config = lag, config
        dq, self.poses = timeline.differentiate(q, is_angle), embed_angles(q, is_angle)
        is_valid = np.isfinite(dq).all(axis=1)
        self.is_used = is_valid & (is_valid.cumsum() <= config.max_frame_count * lag // 3)
        velocities = dq[self.is_used] / (dq[self.is_used].std(axis=0) + 1e-12)
        basis = _build_basis(self.poses[self.is_used], velocities, config)
        targets, residuals = errors[self.is_used], np.empty(errors[self.is_used].shape)
        folds = np.arange(len(basis)) // (LAGS_PER_PERIOD * lag) % config.fold_count
        parts = [(basis[folds == k], targets[folds == k]) for k in range(config.fold_count)]
        grams, moments = (
            np.array([x.T @ x for x, _ in parts]),
            np.array([x.T @ y for x, y in parts]),
        )
        gram = grams.sum(axis=0) + config.ridge * np.eye(basis.shape[1])
        weights = np.linalg.solve(gram - grams, moments.sum(axis=0) - moments)
        for k, (x, y) in enumerate(parts):
            residuals[folds == k] = y - x @ weights[k]
        self.residuals = np.zeros(values.shape)
        self.residuals[self.is_used] = residuals

    def _find_windows(self, *offsets: int) -> np.ndarray:
        windows = self.timeline.find_windows(offsets)
        return windows[self.is_used[windows].all(axis=1)]

    def compute_motion_fvu(self) -> float:
        """Return the trimmed FVU of the displacements over a lag.

        Drift is a large part of the error of frames and is not a state variable, while a short
        fast arm is a small part and is one. The regression is used only if it lowers the error,
        since it may extrapolate badly in a short recording.
        """
        start, end = self._find_windows(0, self.lag).T
        variance, *errors = (
            np.sort(np.square(x[end] - x[start]).sum(axis=1))
            for x in (self.values, self.errors, self.residuals)
        )
        count = math.ceil(self.config.retained_fraction * len(start))
        return float(min(error[:count].mean() for error in errors) / (variance.mean() + 1e-12))

    def find_oscillation(self) -> tuple[float, np.ndarray]:
        """Return the periodicity (0 to 1) and the series (frames,) of the most periodic residual.

        The periodicity is the smaller of the autocorrelation at a period and its negative at half
        a period. Periods that a coordinate has are skipped.
        """
        config, lag, used = self.config, self.lag, self.is_used
        norms = np.linalg.norm(self.residuals, axis=1, keepdims=True) + 1e-12
        limit = np.quantile(norms[used], config.clipping_quantile)
        residuals = self.residuals * np.minimum(1, limit / norms)
        covariance = np.cov(residuals[used], rowvar=False)
        covariance += config.variance_floor * np.eye(len(covariance))
        poses = (self.poses - self.poses[used].mean(axis=0)) / (
            self.poses[used].std(axis=0) + 1e-12
        )
        max_periodicity, series = 0.0, np.zeros(len(residuals))
        shortest = max(config.min_half_period_frames, config.min_half_period_lags * lag)
        grid = np.geomspace(shortest, LAGS_PER_PERIOD * lag, config.half_period_grid_size)
        for half_period in np.unique(grid.astype(int)):
            windows = self._find_windows(0, half_period, 2 * half_period)
            if len(windows) < config.min_period_count * 2 * half_period:
                break
            windows = subsample_evenly(windows, config.max_frame_count)
            pose_autocorrelation = (poses[windows[:, 0]] * poses[windows[:, 1]]).mean(axis=0)
            if pose_autocorrelation.min() < -config.known_mode_autocorrelation:
                continue
            autocovariance = residuals[windows[:, 0]].T @ residuals[windows[:, 1]] / len(windows)
            mode = residuals @ eigh(autocovariance + autocovariance.T, covariance)[1][:, 0]
            start, middle, end = mode[windows.T]
            if (
                periodicity := min(-np.mean(start * middle), np.mean(start * end))
            ) > max_periodicity:
                max_periodicity, series = float(periodicity), mode
        return max_periodicity, series

    def compute_amplifier(self) -> np.ndarray:
        """Return a matrix (width, width) for `values` that amplifies the most periodic residual.

        It adds the residual's best linear estimate to the last column, which varies least.
        """
        centered = self.values[self.is_used] - self.values[self.is_used].mean(axis=0)
        identity = np.eye(centered.shape[1])
        gram = centered.T @ centered + self.config.variance_floor * len(centered) / 10 * identity
        weights = np.linalg.solve(gram, centered.T @ self.find_oscillation()[1][self.is_used])
        gain = np.sqrt(self.config.amplified_variance) / ((centered @ weights).std() + 1e-12)
        return identity + np.outer(gain * weights, identity[-1])
