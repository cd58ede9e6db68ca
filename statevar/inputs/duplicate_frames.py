"""Detection of duplicate frames, and recovery of the capture times of the other frames.

Compression makes a duplicate differ slightly, and a system at rest also gives equal frames. A
duplicate is therefore confirmed only where motion stops abruptly and then continues. Frame rate
conversion duplicates frames on a cadence, so the confirmed duplicates locate the others.
"""

import logging

import cv2
import numpy as np

from statevar.inputs.config import InputConfig
from statevar.inputs.frames import Frames

logger = logging.getLogger(__name__)

_BATCH_SIZE = 512  # frames in memory at once


def compute_thumbnails(frames: Frames, rows: range, side: int) -> np.ndarray:
    """Return the `rows` of `frames`, resized and flattened to (row_count, side * side * 3)."""
    thumbnails = []
    for start in rows[::_BATCH_SIZE]:
        batch = frames[start : min(start + _BATCH_SIZE, rows.stop)]
        stacked, size = batch.reshape(-1, *batch.shape[2:]), (side, side * len(batch))
        thumbnails.append(cv2.resize(stacked, size, interpolation=cv2.INTER_AREA))
    return np.concatenate(thumbnails).reshape(len(rows), -1)


def _compute_differences(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return cv2.absdiff(before, after).max(axis=1) if len(before) else np.empty(0)


def _classify_frames(
    thumbnails: np.ndarray, min_difference: float, max_ratio: float, config: InputConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the confirmed duplicates and of the confirmed distinct frames.

    A distinct frame differs from its predecessor by more than `min_difference` gray levels. The
    differences in a run of duplicates are below `max_ratio` times those before and after the run.
    """
    differences = np.append(0, _compute_differences(thumbnails[:-1], thumbnails[1:])).astype(float)
    reference = np.quantile(differences, config.large_difference_quantile)
    is_distinct = differences > max(min_difference, config.min_relative_difference * reference)
    before, after = np.flatnonzero(is_distinct)[:-1], np.flatnonzero(is_distinct)[1:]
    is_run = (after - before > 1) & (after - before <= config.max_duplicate_run_length + 1)
    before, after = before[is_run], after[is_run]
    net_differences = _compute_differences(thumbnails[before - 1], thumbnails[after])
    is_duplicate = np.zeros(len(thumbnails), dtype=bool)
    for first, last, net in zip(before, after, net_differences, strict=True):
        low, high = sorted(differences[[first, last]])
        is_abrupt = differences[first + 1 : last].max() < max_ratio * low
        is_duplicate[first + 1 : last] = is_abrupt and net > config.min_continuation_ratio * high
    return is_duplicate, is_distinct


def _fit_cadence(
    is_duplicate: np.ndarray, is_distinct: np.ndarray, config: InputConfig
) -> np.ndarray | None:
    """Return each frame's index before frame rate conversion, or None if no cadence fits.

    A frame is distinct where the fractional part of (index * ratio + phase) is below the ratio.
    """
    indices, count = np.flatnonzero(is_duplicate | is_distinct), len(is_duplicate)
    labels = np.where(is_duplicate[indices], -1.0, 1.0)
    series = np.zeros(config.cadence_fft_padding * count)
    series[indices] = labels - labels.mean()
    # The rarer class sets the fundamental. Search only near it: its harmonics may be as strong.
    rare_count = min(is_duplicate.sum(), is_distinct.sum())
    harmonics = np.fft.rfftfreq(len(series)) * len(indices) / rare_count
    in_band = np.abs(harmonics - config.cadence_band_center) < config.cadence_band_half_width
    peak = (np.abs(np.fft.rfft(series)) * in_band).argmax() / len(series)
    steps = sorted(range(-config.cadence_grid_radius, config.cadence_grid_radius + 1), key=abs)
    frequencies = peak + np.array(steps) / (config.cadence_grid_density * count)
    best = np.inf, 0.0, 0.0
    for ratio in np.concatenate([frequencies, 1 - frequencies]).clip(0, 1):
        # Count the mismatches of each window of phases, of width `ratio`, with a cumulative sum.
        order = (indices * ratio % 1).argsort()
        phases = indices[order] * ratio % 1
        two_cycles, sums = np.append(phases, phases + 1), np.tile(labels[order], 2).cumsum()
        starts = (phases - np.diff(phases, prepend=phases[-1] - 1) / 2) % 1
        low, high = np.append(0, sums)[np.searchsorted(two_cycles, [starts, starts + ratio])]
        error_counts = is_distinct.sum() - (high - low)
        if error_counts.min() < best[0]:
            best = error_counts.min(), ratio, -starts[error_counts.argmin()]
    (error_count, ratio, phase), limit = best, config.max_cadence_error_fraction * rare_count
    logger.debug("Frame rate ratio %.4f: %d mismatches, limit %.1f", ratio, error_count, limit)
    original_indices = np.floor(np.arange(count) * ratio + phase)
    return original_indices - original_indices[0] if error_count <= limit else None


def detect_duplicate_frames(
    thumbnails: np.ndarray, time: np.ndarray, config: InputConfig = InputConfig()
) -> tuple[np.ndarray, np.ndarray]:
    """Detect duplicates among the `thumbnails` of one clip, with `time` (row_count,).

    Return a mask of the rows to keep, and the capture time of every row, in the unit of `time`.
    """
    keep_all = np.ones(len(time), dtype=bool)
    if len(time) <= config.max_duplicate_run_length:
        return keep_all, time
    limits = config.min_frame_difference, config.max_duplicate_difference_ratio
    is_duplicate, is_distinct = _classify_frames(thumbnails, *limits, config)
    can_fit = is_duplicate.sum() >= config.min_cadence_duplicate_count
    if can_fit and (indices := _fit_cadence(is_duplicate, is_distinct, config)) is not None:
        interval = np.polyfit(indices, time, 1)[0]
        return np.diff(indices, prepend=-1) > 0, time[0] + interval * indices
    if is_duplicate.any():
        limits = config.irregular_min_frame_difference, config.irregular_max_difference_ratio
        is_duplicate = _classify_frames(thumbnails, *limits, config)[0]
    low, high = config.min_irregular_fraction, config.max_irregular_fraction
    return ~is_duplicate if low <= is_duplicate.mean() <= high else keep_all, time
