"""Detection of dropped frames as lasting time shifts, under an autoregressive model.

Each component is modeled as a linear function of its previous values. A step's span is tested by
inserting unobserved frames there, with the values that minimize the prediction errors on both
sides. This averages noise over many frames, and needs neither a straight path nor a high speed.
"""

import logging
from dataclasses import replace

import numpy as np
import scipy

from statevar.keypoints.config import TimeShiftConfig
from statevar.numerics.sampling import subsample_evenly

logger = logging.getLogger(__name__)

_MAD_TO_STD = 1.4826


def _fit_error_filter(windows: np.ndarray, config: TimeShiftConfig) -> np.ndarray:
    """Return the filter (order + 1,) that gives the prediction error in standard deviations.

    `windows` (n, order + 1) are consecutive values. The fit is robust to those that span a drop.
    """
    weights = np.ones(len(windows))
    for _ in range(config.reweighting_count):
        weighted = windows.T * weights @ windows
        ridge = len(windows) * config.min_noise**2 * np.eye(len(weighted) - 1)
        error_filter = np.append(-np.linalg.solve(weighted[:-1, :-1] + ridge, weighted[:-1, -1]), 1)
        errors = windows @ error_filter
        noise = max(_MAD_TO_STD * np.median(np.abs(errors)), config.min_noise)
        weights = 1 / (1 + (errors / (config.robust_scale * noise)) ** 2)
    return error_filter / noise


def _interpolate_missing(
    series: np.ndarray, missing: np.ndarray, starts: np.ndarray, error_filter: np.ndarray
) -> None:
    """Set `series[missing]` to minimize the prediction errors of the windows at `starts`."""
    length = len(error_filter)
    shape = len(series) - length + 1, len(series)
    matrix = scipy.sparse.diags_array(error_filter, offsets=range(length), shape=shape)
    matrix = matrix.tocsr()[starts]
    columns = matrix[:, missing]
    normal = columns.T @ columns + scipy.sparse.eye_array(len(missing))
    series[missing] -= scipy.sparse.linalg.spsolve(normal.tocsc(), columns.T @ (matrix @ series))


def _compute_insertion_cost(
    windows: np.ndarray, error_filter: np.ndarray, count: int
) -> np.ndarray:
    """Return the least squared error with `count` frames inserted in the middle of `windows`.

    `windows` is (n, 2 * order). The cost has `order` degrees of freedom for any `count`.
    """
    order = len(error_filter) - 1
    matrix = scipy.linalg.convolution_matrix(error_filter[::-1], 2 * order + count, mode="valid")
    inserted = np.arange(order, order + count)
    complement = np.linalg.qr(matrix[:, inserted], mode="complete").Q[:, count:]
    errors = windows @ (np.delete(matrix, inserted, axis=1).T @ complement)
    return np.vecdot(errors, errors)


def _compute_span_costs(
    values: np.ndarray,
    spans: np.ndarray,
    is_regular: np.ndarray,
    order: int,
    config: TimeShiftConfig,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cost (steps, max_span) of each span at each step, and each step's residual.

    Each step's costs assume `spans` at the others. The residual is the cost of its own span when
    the inserted frames lie on a spline, where they cannot absorb an impact or a tracking error.
    Both are NaN for a step without `order` regular steps on either side.
    """
    positions = np.append(0, np.cumsum(spans))
    grid = np.arange(positions[-1] + 1)
    segment = np.append(0, np.cumsum(np.repeat(~is_regular, spans)))
    starts = np.flatnonzero(segment[order:] == segment[:-order])
    costs, residuals = np.full((len(spans), config.max_span), np.nan), np.full(len(spans), np.nan)
    if len(starts) < config.min_windows_per_coefficient * order:
        return costs, residuals
    first, last = positions[:-1] - order + 1, positions[1:] + order - 1
    steps = np.flatnonzero((first >= 0) & (last < len(grid)))
    steps = steps[segment[first[steps]] == segment[last[steps]]]
    offsets = np.arange(order)
    indices = np.hstack([first[steps, None] + offsets, positions[steps + 1, None] + offsets])
    fitted = subsample_evenly(starts, config.max_window_count)[:, None] + np.arange(order + 1)
    missing = np.setdiff1d(grid, positions, assume_unique=True)
    costs[steps] = residuals[steps] = 0
    for spline in scipy.interpolate.CubicSpline(positions, values)(grid).T:
        series, error_filter = spline.copy(), _fit_error_filter(spline[fitted], config)
        if len(missing):
            _interpolate_missing(series, missing, starts, error_filter)
            error_filter = _fit_error_filter(series[fitted], config)
        errors = np.correlate(series, error_filter)[starts]
        # The error is larger where the amplitude is, so each cost is relative to the local noise.
        noise = scipy.ndimage.median_filter(np.abs(errors), config.noise_window, mode="mirror")
        weights = np.interp(positions[steps], starts + order, _MAD_TO_STD * noise).clip(min=1) ** -2
        windows = series[indices]
        for count in range(config.max_span):
            costs[steps, count] += weights * _compute_insertion_cost(windows, error_filter, count)
        sums = np.cumsum(np.convolve(spline, error_filter[::-1])[: len(grid)] ** 2)
        residuals[steps] += weights * (sums[last[steps]] - sums[positions[steps]])
    return costs, residuals


def _search_spans(
    values: np.ndarray, spans: np.ndarray, is_regular: np.ndarray, config: TimeShiftConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Improve `spans` by coordinate descent, and return them with a margin and a misfit for each.

    The margin is the further cost of the opposite decision, drop or no drop. The misfit is the
    residual above that of noise. Both are from the highest order that fits around the step.
    """
    spans, steps = spans.copy(), np.arange(len(spans))
    margins, misfits = np.zeros((2, len(spans)))
    penalties = config.drop_penalty * np.arange(config.max_span)
    for order in config.orders:
        noise_cost = order * values.shape[1]
        costs, residuals = _compute_span_costs(values, spans, is_regular, order, config)
        for _ in range(config.max_iterations):
            penalized = np.nan_to_num(costs + penalties)
            best = penalized.argmin(axis=1)
            gains = penalized[steps, spans - 1] - penalized[steps, best]
            required = config.min_search_gain_ratio * (costs[steps, best] - noise_cost)
            gains[(best >= spans) & (gains < required)] = 0
            # Steps that share a window are not independent, so only the best of them changes.
            changes = (gains > 0) & (gains == scipy.ndimage.maximum_filter1d(gains, 2 * order + 1))
            if not changes.any():
                break
            spans[changes] = best[changes] + 1
            costs, residuals = _compute_span_costs(values, spans, is_regular, order, config)
        is_tested = ~np.isnan(residuals)
        opposite = np.where(spans > 1, costs[:, 0], costs[:, 1])
        margins[is_tested] = (opposite - costs[steps, spans - 1])[is_tested]
        misfits[is_tested] = (residuals[is_tested] - noise_cost).clip(min=0)
    return spans, margins, misfits


def find_long_steps(values: np.ndarray, spans: np.ndarray, config: TimeShiftConfig) -> np.ndarray:
    """Return a mask of the steps whose length, relative to nearby steps, is that of a drop.

    `values` is (frames, n), and `spans` is (steps,). No model is used. The step at an impact is
    too short, and a jump, or a move of one pixel between stationary frames, is too long.
    """
    lengths = np.linalg.norm(np.diff(values, axis=0), axis=1)
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(lengths / spans, 3, "reflect"), 7)
    speeds = np.median(np.delete(nearby, 3, axis=1), axis=1)
    padded = np.pad(lengths, 1)
    is_long = lengths > config.min_length_ratio * np.max([speeds, padded[:-2], padded[2:]], axis=0)
    return is_long & (lengths / spans < config.max_speed_ratio * speeds)


def estimate_shift_spans(
    values: np.ndarray, initial_spans: np.ndarray, is_regular: np.ndarray, config: TimeShiftConfig
) -> np.ndarray:
    """Return the span of each step of the standardized `values` (frames, n), or NaN if unknown.

    `initial_spans` (steps,) are the integers that the search starts from. `is_regular` (steps,)
    marks the steps within a clip whose timestamps differ by one common interval. Every span is NaN
    unless one drop is certain, and drops explain most of the discontinuities.
    """
    spans, margins, misfits = _search_spans(values, initial_spans, is_regular, config)
    scores = margins / (config.drop_penalty + config.misfit_weight * misfits)
    is_confirmed = (spans > 1) & (scores > 1) & find_long_steps(values, spans, config)
    if scores[is_confirmed].max(initial=0) < config.min_certain_score:
        return np.full(len(spans), np.nan)
    is_anomalous = misfits > max(
        config.min_anomaly_misfit, config.anomaly_ratio * np.median(margins[is_confirmed])
    )
    unexplained_count = scipy.ndimage.label(is_anomalous)[1]
    confirmed_count, candidate_count = is_confirmed.sum(), np.sum(spans > 1)
    logger.debug(
        "%d of %d time shifts are confirmed, and %d discontinuities are unexplained",
        confirmed_count,
        candidate_count,
        unexplained_count,
    )
    is_accepted = (
        confirmed_count >= config.min_confirmed_fraction * candidate_count
        and unexplained_count <= config.max_unexplained_ratio * confirmed_count
    )
    return np.where(is_accepted & (scores > 1), spans, np.nan)


def locate_remaining_drops(
    values: np.ndarray, spans: np.ndarray, is_regular: np.ndarray, config: TimeShiftConfig
) -> np.ndarray:
    """Search the steps whose `spans` are NaN again, given that the others contain drops.

    A drop near a turning point barely changes its step, but shifts the phase of all that follows.
    Once the drop rate is known, its log odds replace the penalty, and longer models see that shift.
    `spans` is returned unchanged unless about as many drops are found as that rate predicts.
    """
    rate, is_unknown = np.nanmean(spans - 1), np.isnan(spans)
    penalty, initial = 2 * np.log1p(1 / rate), np.nan_to_num(spans, nan=1).astype(int)
    search = replace(
        config, orders=config.refinement_orders, drop_penalty=penalty, min_search_gain_ratio=0
    )
    refined, margins, _ = _search_spans(values, initial, is_regular, search)
    is_new = is_unknown & (margins != 0)
    expected, found = rate * is_new.sum(), np.sum(refined - initial)
    std = np.sqrt((1 + expected) * (1 + is_new.sum() / np.sum(~is_unknown)))
    logger.debug("%d further drops were located, and %.1f +- %.1f expected", found, expected, std)
    if abs(found - expected) > config.max_count_deviation * std:
        return spans
    return np.where(is_unknown & ~is_new, np.nan, refined)
