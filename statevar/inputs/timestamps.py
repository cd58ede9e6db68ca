"""Conversion of container timestamps to frame times, and detection of gaps between clips."""

from collections import deque

import numpy as np

from statevar.inputs.config import InputConfig
from statevar.numerics.timeline import compute_median_intervals

_TICK, _GIF_TICK = 1 / 600, 1 / 100  # seconds; after GIF, QuickTime has the coarsest time base
MAX_REORDER_DISTANCE = 16  # frames by which a codec may displace a timestamp


class RestartDetector:
    """Finds the frames at which a source's clock restarts, as where two recordings were joined."""

    def __init__(self) -> None:
        self.recent: deque[float] = deque(maxlen=MAX_REORDER_DISTANCE + 1)

    def add_timestamp(self, timestamp: float) -> bool:
        """Return whether `timestamp` goes back in a way that frame reordering cannot explain."""
        recent = self.recent
        is_restart = bool(recent) and timestamp < recent[-1]
        is_restart = is_restart and (
            timestamp in recent or (len(recent) == recent.maxlen and timestamp < min(recent))
        )
        if is_restart:
            recent.clear()
        recent.append(timestamp)
        return is_restart


def normalize_timestamps(timestamps: np.ndarray, config: InputConfig = InputConfig()) -> np.ndarray:
    """Convert `timestamps` (frame_count,) in seconds to sorted times since the first frame.

    The timestamps are sorted but the frames are not: H.264 in AVI reorders only the former. MKV
    rounds timestamps to 1 ms and GIF to 10 ms, which would add noise to velocities, so timestamps
    that fit a constant rate to within rounding, dropped frames aside, are replaced by that fit.
    """
    times = np.sort(timestamps) - timestamps.min()
    if len(times) < 3 or not (median_interval := np.median(np.diff(times))):
        return times
    has_gif_ticks = np.allclose(times, np.round(times / _GIF_TICK) * _GIF_TICK, rtol=0, atol=1e-9)
    max_rounding_error = config.max_jitter_ticks * (_GIF_TICK if has_gif_ticks else _TICK)
    indices_with_drops = np.append(0, np.rint(np.diff(times) / median_interval).cumsum())
    for indices in np.arange(len(times)), indices_with_drops:
        interval, offset = np.polyfit(indices, times, 1)
        tolerance = min(config.max_jitter_intervals * interval, max_rounding_error)
        if np.abs(times - offset - interval * indices).max() < tolerance:
            return interval * indices
    return times


def concatenate_times(segments: list[np.ndarray]) -> np.ndarray:
    """Return the playback times of `segments`, each of which counts from its own first frame."""
    durations = [t[-1] + (t[-1] - t[-2] if len(t) > 1 else 0) for t in segments[:-1]]
    offsets = np.cumsum([0, *durations])
    return np.concatenate([t + offset for t, offset in zip(segments, offsets, strict=True)])


def find_clip_starts(times: np.ndarray, config: InputConfig = InputConfig()) -> np.ndarray:
    """Mark the `times` (frame_count,) that come first, follow a gap or do not increase."""
    intervals = np.diff(times)
    is_gap = intervals > config.max_gap_intervals * compute_median_intervals(intervals)
    return np.concatenate([[True], is_gap | (intervals <= 0)])[: len(times)]
