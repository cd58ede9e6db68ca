"""Measurement of how much history is needed to predict the coordinates' next displacement."""

import math

import numpy as np
import scipy
import torch
from torch import Tensor

from statevar.dimension.config import PredictionConfig
from statevar.dimension.results import PredictionScores
from statevar.keypoints.preprocessing import (
    HISTORY_LAG_COUNT,
    MIN_WINDOW_COUNT,
    PreprocessedLatents,
)
from statevar.models.ensemble import EnsembleNetwork
from statevar.numerics.devices import to_numpy
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import Split, Timeline
from statevar.training.batches import sample_rows
from statevar.training.loop import minimize_loss


def _list_window_offsets(lag: int) -> list[int]:
    """Return the frame offsets of the history, the present and the prediction target."""
    return [i * lag for i in range(-HISTORY_LAG_COUNT, 2)]


def compute_autoregression_fvu(latents: PreprocessedLatents, config: PredictionConfig) -> float:
    """Return the validation FVU of a linear autoregression of the displacement of `latents`."""

    def build_regression(*splits: Split) -> tuple[np.ndarray, np.ndarray]:
        windows = latents.timeline.find_windows(_list_window_offsets(latents.lag), *splits)
        windows = subsample_evenly(windows, config.max_scored_window_count)
        values = latents.values[windows].astype(np.float64)
        return values[:, :-1].reshape(len(values), -1), values[:, -1] - values[:, -2]

    weights = np.linalg.lstsq(*build_regression(Split.TRAIN))[0]
    inputs, targets = build_regression(Split.VALIDATION)
    return float(np.square(inputs @ weights - targets).mean() / (np.square(targets).mean() + 1e-12))


def evaluate_prediction_horizons(
    q: np.ndarray,
    is_angle: np.ndarray,
    latents: PreprocessedLatents,
    device: torch.device,
    config: PredictionConfig,
) -> list[PredictionScores]:
    """Run `evaluate_prediction` at one lag, and at two if the clips allow: that has less noise."""
    timeline, lags = latents.timeline, [latents.lag]
    offsets, splits = _list_window_offsets(2 * latents.lag), (Split.TRAIN, Split.VALIDATION)
    if min(len(timeline.find_windows(offsets, split)) for split in splits) >= MIN_WINDOW_COUNT:
        lags.append(2 * latents.lag)
    return [evaluate_prediction(q, is_angle, timeline, lag, device, config) for lag in lags]


def _fit_predictors(
    training: Tensor, held_out: Tensor, n: int, input_counts: list[int], config: PredictionConfig
) -> np.ndarray:
    """Return the residuals (2, predictors, rows, n) of the first `n` columns of `held_out`.

    Predictor i reads the next `input_counts[i]` columns, and is fitted to the rows of `training`.
    Each is both a network and a linear map, since the network overfits a short dataset.
    """
    masks = torch.arange(input_counts[-1]) < torch.tensor(input_counts)[:, None, None]
    masks = masks.to(training.device)
    network = EnsembleNetwork(len(masks), input_counts[-1], n).to(training.device)

    def compute_residuals(rows: Tensor) -> Tensor:
        # The network predicts the change from the last velocity, if its predictor reads that.
        inputs = rows[:, n:] * masks
        return inputs[..., input_counts[0] : input_counts[1]] + network(inputs) - rows[:, :n]

    def compute_loss() -> Tensor:
        residuals = compute_residuals(sample_rows(training, config.batch_size))
        return (residuals.square() + config.loss_smoothing).sqrt().mean()

    minimize_loss("Fitting the predictors", network.parameters(), compute_loss, config.schedule)
    with torch.no_grad():
        network_residuals = to_numpy(compute_residuals(held_out))
    tables = subsample_evenly(training, config.max_regression_window_count), held_out
    train, test = (np.column_stack([to_numpy(rows), np.ones(len(rows))]) for rows in tables)
    linear_residuals = [
        test[:, columns] @ np.linalg.lstsq(train[:, columns], train[:, :n])[0] - test[:, :n]
        for columns in ([*range(n, n + count), -1] for count in input_counts)
    ]
    return np.stack([network_residuals, np.stack(linear_residuals)])


def _compute_trimmed_fvu(residuals: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """Return the FVU (..., n) of the `count` smallest `residuals` (..., rows, n) of each column."""
    errors, variance = (
        np.sort(x**2, axis=-2)[..., :count, :].mean(-2) for x in (residuals, targets)
    )
    return (errors + 1e-12) / (variance + 1e-12)


def _compute_spectrum(
    residuals: np.ndarray, targets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the extremal FVUs (n,) of combinations of the columns, and those combinations (n, n).

    The KL term leaves the coordinates in an arbitrary rotation, so noise in one direction can hide
    in all of them. The best of the predictors' `residuals` (..., rows, n) is used.
    """
    residuals = residuals.reshape(-1, *targets.shape)
    best = residuals[_compute_trimmed_fvu(residuals, targets, count).sum(axis=1).argmin()]
    rows = np.argsort(np.square(best).sum(axis=1))[:count]
    ridge = 1e-9 * np.eye(targets.shape[1])
    return scipy.linalg.eigh(*(x[rows].T @ x[rows] + ridge for x in (best, targets)))


def evaluate_prediction(
    q: np.ndarray,
    is_angle: np.ndarray,
    timeline: Timeline,
    lag: int,
    device: torch.device,
    config: PredictionConfig = PredictionConfig(),
) -> PredictionScores:
    """Score predictions of the displacement of `q` (frames, n) over `lag` frames.

    Three predictors are trained: from the position, the state and the history. `is_angle` is (n,).
    """
    trajectory, n = timeline.unwrap_angles(q, is_angle), q.shape[1]
    step_scale = trajectory[timeline.find_windows((0, lag))].var(axis=1).mean(axis=0) ** 0.5
    normalized = trajectory / (step_scale + 1e-12)

    def find_moving_windows(*splits: Split) -> np.ndarray:
        """Exclude pauses: a held part has other dynamics, and a resting one shows only noise."""
        windows = timeline.find_windows(_list_window_offsets(lag), *splits)
        distances = np.linalg.norm(np.diff(normalized[windows], axis=1), axis=-1) / (2 * n**0.5)
        is_moving = (distances[:, 1:] + distances[:, :-1]).min(axis=1) > config.min_displacement
        return windows[is_moving] if is_moving.sum() >= MIN_WINDOW_COUNT else windows

    def compute_velocities(windows: np.ndarray) -> np.ndarray:
        """Return (windows, 4, n), the latest first. Dividing by time allows for dropped frames."""
        intervals = np.diff(timeline.time[windows])[..., None]
        return (np.diff(trajectory[windows], axis=1) / intervals)[:, ::-1]

    def compute_durations(windows: np.ndarray) -> np.ndarray:
        durations = np.ptp(timeline.time[windows], axis=1, keepdims=True)
        return durations / (lag * timeline.compute_interval())

    training = find_moving_windows(Split.TRAIN)
    held_out = find_moving_windows(Split.VALIDATION)
    window_count = len(held_out)
    held_out = subsample_evenly(held_out, config.max_scored_window_count)
    velocity_scale = np.sqrt(np.square(compute_velocities(training)[:, 0]).mean(axis=0)) + 1e-12
    # Strides cannot equalize 25 and 30 frames per second. A duration that varies must be an input,
    # or it would act as a hidden variable.
    median, low, high = np.quantile(compute_durations(training), [0.5, *config.duration_quantiles])
    duration_column_count = int(high - low > config.max_duration_spread * median)

    def build_table(windows: np.ndarray) -> Tensor:
        """Return columns: next velocity, any duration, position, last velocity, earlier changes."""
        current, velocities = q[windows[:, -2]], compute_velocities(windows) / velocity_scale
        position = [np.where(is_angle, np.cos(current), current), np.sin(current) * is_angle]
        changes = 2 * np.diff(velocities[:, 1:], axis=1).reshape(len(windows), -1)
        duration = (compute_durations(windows) - median)[:, :duration_column_count]
        columns = np.hstack([velocities[:, 0], duration, *position, velocities[:, 1], changes])
        return torch.as_tensor(columns, dtype=torch.float32, device=device)

    counts = [duration_column_count + width * n for width in (2, 3, 2 + HISTORY_LAG_COUNT)]
    table = build_table(held_out)
    residuals = _fit_predictors(build_table(training), table, n, counts, config)
    targets, count = (
        to_numpy(table[:, :n]).astype(float),
        math.ceil(config.retained_fraction * len(table)),
    )
    fvu = _compute_trimmed_fvu(residuals, targets, count).min(axis=0)
    history_spectrum, directions = _compute_spectrum(residuals[:, 1:], targets, count)

    # The fourth difference of white noise has 70 times its variance, and the second 6 times. The
    # median of a squared normal variable is 0.455 times its mean.
    columns = np.hstack([np.eye(n), directions / velocity_scale[:, None]])
    fourth_differences = np.diff(trajectory[timeline.find_windows(range(5))], n=4, axis=1)[:, 0]
    noise_variance = np.median(np.square(fourth_differences @ columns), axis=0) / 0.455 / 70
    displacements = np.diff(trajectory[held_out[:, -2:]], axis=1)[:, 0] @ columns
    noise_fvu = 6 * noise_variance / (np.square(displacements).mean(axis=0) + 1e-12)
    return PredictionScores(
        lag=lag,
        sample_count=min(len(held_out), window_count / lag),
        from_position=fvu[0],
        from_state=fvu[1],
        from_history=fvu[2],
        noise_floor=noise_fvu[:n],
        position_spectrum=_compute_spectrum(residuals[:, 0], targets, count)[0],
        history_spectrum=history_spectrum,
        noise_spectrum=noise_fvu[n:],
    )
