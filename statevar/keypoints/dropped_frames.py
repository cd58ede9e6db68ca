"""Detection of dropped frames that the timestamps do not show.

Across a drop, the latents take a step that is two or three times as long as the adjacent steps,
and parallel to them. A step's span is the number of frame intervals that it really covers. Drops
that are too few, or too noisy for one step to show, are found by `time_shifts`.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import norm

from statevar.keypoints.config import DroppedFrameConfig
from statevar.keypoints.time_shifts import (
    estimate_shift_spans,
    find_long_steps,
    locate_remaining_drops,
)
from statevar.numerics.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class DroppedFrames:
    """The drops that the timestamps did not show, and how they were interpreted."""

    count: int = 0  # of steps at which a drop was measured
    span: int = 1  # of the median drop
    period: int = 0  # the number of remaining frames between evenly spaced drops, or else 0
    is_rate_conversion: bool = False  # if so, the duration was preserved; if not, it was extended


def _interpolate_velocities(
    velocities: np.ndarray, indices: np.ndarray, config: DroppedFrameConfig
) -> np.ndarray:
    """Estimate `velocities[indices]` from the two steps on either side of each."""
    neighbors = [velocities[indices + offset] for offset in (-2, -1, 1, 2)]
    median = np.median(neighbors, axis=0)
    # A cubic is more accurate on a curved trajectory. It is used unless a drop has distorted it.
    cubic = (4 * (neighbors[1] + neighbors[2]) - neighbors[0] - neighbors[3]) / 6
    agrees = norm(cubic - median, axis=1) < config.max_direction_error * norm(median, axis=1)
    estimates = median, np.where(agrees[:, None], cubic, median)
    return min(estimates, key=lambda v: np.median(abs(np.vecdot(velocities[indices] - v, median))))


def _estimate_spans(
    velocities: np.ndarray, indices: np.ndarray, config: DroppedFrameConfig
) -> np.ndarray:
    """Return the span of each step, measured at `indices`. It is NaN where it is not measurable."""
    spans, observed = np.ones(len(velocities)), velocities[indices]
    for iteration in range(config.max_iterations):  # nearby drops mask each other at first
        expected = _interpolate_velocities(velocities / spans[:, None], indices, config)
        speed = norm(expected, axis=1) + 1e-12
        ratio = np.vecdot(observed, expected) / speed**2
        if iteration == 0:
            initial_ratio = ratio
        rounded = np.rint(ratio).clip(1, config.max_span)
        is_fast = speed >= config.min_speed_ratio * np.quantile(speed, 0.75)
        noise = np.median((np.abs(ratio / rounded - 1) * speed)[is_fast])
        is_measurable = is_fast & (speed > config.min_snr * noise)
        tolerance = np.maximum(config.min_span_deviation, config.min_snr / 2 * noise / speed)
        is_anomalous = is_measurable & (np.abs(ratio - 1) > tolerance)
        transverse = norm(observed - ratio[:, None] * expected, axis=1)
        is_parallel = transverse < config.max_direction_error * ratio * speed
        is_drop = is_anomalous & is_parallel & (ratio > 1) & (ratio < config.max_span + 0.5)
        new_spans = np.where(is_drop, rounded.clip(min=2), 1)
        if np.array_equal(new_spans, spans[indices]):
            break
        spans[indices] = new_spans
    result = np.full(len(velocities), np.nan)
    if (
        is_drop.any()
        and np.median(initial_ratio[is_drop]) > config.min_median_span
        and np.sum(is_anomalous & (ratio < 1)) <= config.max_short_to_long_ratio * is_drop.sum()
        and is_measurable[is_fast].mean() > config.min_measurable_fraction
    ):
        result[indices[is_measurable]] = new_spans[is_measurable]
    return result


def _find_drop_period(spans: np.ndarray, config: DroppedFrameConfig) -> int:
    """Return the number of steps between the drops in `spans` if it is constant, or else 0."""
    gaps = np.diff(np.flatnonzero(spans > 1))
    counts = np.bincount(gaps[gaps > 1], minlength=1)
    if counts.max() < config.min_periodic_count:
        return 0
    # A drop near a turning point may be missed, or be located one step early or late.
    period = int(counts.argmax())
    limit = config.min_gap_coherence + config.gap_coherence_margin / np.sqrt(len(gaps))
    return period if np.cos(2 * np.pi * gaps / period).mean() > limit else 0


def _fill_spans(spans: np.ndarray, dropped: DroppedFrames) -> np.ndarray:
    """Return a span for every step, given the measured `spans`, which are NaN elsewhere."""
    if not dropped.is_rate_conversion:
        # Assume the mean drop rate where it is not measurable, so that frequencies are unbiased.
        return np.nan_to_num(spans, nan=np.nanmean(spans))
    # A frame-rate conversion drops frames periodically, and preserves the duration.
    indices, drops = np.arange(len(spans)), np.flatnonzero(spans > 1)
    nearest = drops[np.searchsorted((drops[1:] + drops[:-1]) / 2, indices)]
    spans = np.where((indices - nearest) % dropped.period == 0, dropped.span, 1)
    # The period gives the exact ratio of rates, unless the cadence slips, as from 30 to 26 fps.
    ratio = 1 + (dropped.span - 1) / dropped.period
    return spans / (ratio if abs(spans.sum() - ratio * len(spans)) < dropped.span else spans.mean())


def correct_timestamps(
    values: np.ndarray,
    timeline: Timeline,
    is_inlier: np.ndarray,
    config: DroppedFrameConfig = DroppedFrameConfig(),
) -> tuple[Timeline, DroppedFrames]:
    """Return `timeline` with its times corrected for dropped frames, and a record of the drops.

    `values` is (frames, n): principal components, in order of decreasing variance. The search for
    time shifts skips the frames outside the mask `is_inlier`.
    """
    intervals, within_clip = np.diff(timeline.time), np.diff(timeline.clip) == 0
    indices = np.flatnonzero(timeline.clip[5:] == timeline.clip[:-5]) + 2  # two steps on each side
    if not len(indices):
        return timeline, DroppedFrames()
    values = values[:, : config.component_count]
    velocities = np.diff(values, axis=0) / np.where(within_clip, intervals, 1)[:, None]
    spans = _estimate_spans(velocities, indices, config)
    is_long = find_long_steps(values, np.nan_to_num(spans, nan=1), config.time_shifts)[spans > 1]
    has_long_steps = len(is_long) >= config.min_drop_count and bool(
        is_long.mean() >= config.time_shifts.min_confirmed_fraction
    )
    if not has_long_steps:
        spans[:] = np.nan
    # An autoregressive model would learn the short period of a conversion as part of the motion.
    if not 0 < _find_drop_period(spans, config) <= config.max_period:
        deviations = np.abs(intervals / np.median(intervals[within_clip]) - 1)
        is_regular = within_clip & (deviations < config.max_interval_deviation)
        is_regular &= is_inlier[:-1] & is_inlier[1:]
        values = values.astype(np.float64)
        values = (values - values.mean(axis=0)) / (np.sqrt(values.var(axis=0).sum()) + 1e-12)
        initial_spans = np.nan_to_num(spans, nan=1).astype(int)
        shift_spans = estimate_shift_spans(values, initial_spans, is_regular, config.time_shifts)
        spans = np.where(np.isnan(shift_spans), spans, shift_spans)
        if np.any(spans > 1):
            spans = locate_remaining_drops(values, spans, is_regular, config.time_shifts)
    if not (count := int(np.sum(spans > 1))):
        return timeline, DroppedFrames()
    # Periodic drops are ambiguous. They extend the duration only if they are rare and conspicuous.
    period = _find_drop_period(spans, config)
    is_conversion = period > 0 and (period <= config.max_period or not has_long_steps)
    dropped = DroppedFrames(
        count=count,
        span=int(np.median(spans[spans > 1])),
        period=period,
        is_rate_conversion=is_conversion,
    )
    spans = _fill_spans(spans, dropped)
    shift = np.append(0, np.cumsum(np.where(within_clip, (spans - 1) * intervals, 0)))
    source = np.append(0, np.cumsum(intervals <= 0))  # each source has its own time origin
    time = timeline.time + shift - shift[np.searchsorted(source, source)]
    return replace(timeline, time=time), dropped
