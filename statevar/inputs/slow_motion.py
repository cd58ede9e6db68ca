"""Detection of slow motion whose start and end play at normal speed, as phones export it.

Such a file has a constant frame rate, so only its content shows the slowed span. A system may
also slow down by itself, but it then has less energy and does not reach the same poses. A span
between two faster ends is therefore reported only if it repeats an end's poses, slower by one
factor throughout.
"""

import logging
from typing import NamedTuple

import numpy as np

from statevar.inputs.config import InputConfig

logger = logging.getLogger(__name__)

_BATCH_SIZE = 4096  # frames
_BOUNDARY_COUNT = 256  # candidate positions of each boundary
_MAX_PROBE_COUNT = 64  # frames of each end that are matched against the span
_MAX_SPAN_FRAMES = 4096  # frames of the span, next to each end, that are searched


class SlowSpan(NamedTuple):
    """The `first` and `last` index of the slowed frames, and the `factor` of the slowdown."""

    first: int
    last: int
    factor: float


def _compute_poses(thumbnails: np.ndarray, config: InputConfig) -> np.ndarray:
    """Blur and subsample `thumbnails`, so that their differences do not saturate in fast motion."""
    side, count = config.thumbnail_size, config.pose_map_size
    offsets = (np.arange(side) + 0.5) * count / side - np.arange(count)[:, None] - 0.5
    kernel = np.exp(-(offsets**2) / 2).astype(np.float32)
    weights = np.kron(np.kron(kernel, kernel), np.eye(3, dtype=np.float32)).T
    batches = np.split(thumbnails, range(_BATCH_SIZE, len(thumbnails), _BATCH_SIZE))
    poses = np.concatenate([batch.astype(np.float32) @ weights for batch in batches])
    poses /= poses.mean(axis=1, keepdims=True).clip(min=1)  # removes flicker
    return poses - poses.mean(axis=0)


def _find_slowest_span(steps: np.ndarray, min_length: int) -> tuple[int, int]:
    """Return the bounds of the interior range of `steps` that is most clearly below the rest."""
    sums, count = np.append(0, (steps - steps.mean()).cumsum()), len(steps)
    bounds = np.unique(np.linspace(min_length, count - min_length, _BOUNDARY_COUNT).astype(int))
    lengths = (bounds - bounds[:, None]).clip(min=1)
    scores = np.triu(sums[bounds, None] - sums[bounds]) / np.sqrt(lengths * (count - lengths))
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    return int(bounds[first]), int(bounds[last])


def _measure_slowdown(edge: np.ndarray, span: np.ndarray, config: InputConfig) -> float:
    """Return how many frames of `span` repeat one step of `edge`, or 0 if no one factor fits.

    Both are poses (frame_count, value_count), ordered away from their common boundary.
    """
    ramp_length = min(config.speed_ramp_frames, len(edge) // 3)
    edge, span = edge[ramp_length:][: _MAX_PROBE_COUNT + 1], span[:_MAX_SPAN_FRAMES]
    distances = (edge**2).sum(axis=1)[:, None] + (span**2).sum(axis=1) - 2 * edge @ span.T
    steps = (np.diff(edge, axis=0) ** 2).sum(axis=1)
    lags = []
    for index in np.flatnonzero(steps >= np.median(steps)):  # near a turning point, lags are noisy
        tolerance = config.max_pose_mismatch**2 * steps[index]
        # Each pass of the span through a pose is a local minimum of the distance to it.
        before, after = (
            1 + np.flatnonzero(row[1:-1] <= np.minimum(np.minimum(row[:-2], row[2:]), tolerance))
            for row in distances[index : index + 2]
        )
        pair_lags = np.abs(before - after[:, None])
        # A low quantile, since the damped end of the span is slower than the part next to `edge`.
        lags.append(np.quantile(pair_lags.min(axis=0), 0.25) if pair_lags.size else 0)
    factor = float(np.median(lags))
    is_consistent = np.abs(np.array(lags) - factor) <= config.slowdown_rtol * factor
    return factor if is_consistent.mean() >= config.min_consistent_fraction else 0


def find_slow_span(
    thumbnails: np.ndarray, time: np.ndarray, config: InputConfig = InputConfig()
) -> SlowSpan | None:
    """Return the slowed span, if any, of a clip with `thumbnails` (frame_count, value_count).

    `time` (frame_count,) is the playback time. Each end may hold more frames per second.
    """
    if len(time) < (min_count := 4 * config.min_normal_speed_frames):
        return None
    interval = np.quantile(np.diff(time), 0.9)
    indices = np.unique(np.rint((time - time[0]) / interval), return_index=True)[1]
    if len(indices) < min_count:
        return None
    poses = _compute_poses(thumbnails[indices], config)
    steps = np.linalg.norm(np.diff(poses, axis=0), axis=1)
    first, last = _find_slowest_span(np.sqrt(steps, dtype=float), config.min_normal_speed_frames)
    slow_step = steps[first : last + 1].mean()
    if min(steps[:first].mean(), steps[last:].mean()) <= config.min_step_ratio * slow_step:
        return None
    span = poses[first : last + 1]
    # One end suffices, since a damped system does not return to the poses of the start.
    factor = max(
        _measure_slowdown(poses[first::-1], span, config),
        _measure_slowdown(poses[last:], span[::-1], config),
    )
    logger.debug("Frames %d to %d repeat the poses of an end %g times slower", first, last, factor)
    if factor < config.min_slowdown:
        return None
    # Phones ramp the speed, and a boundary near a turning point is indistinct.
    margin = min(config.speed_ramp_frames, (last - first) // 4)
    return SlowSpan(int(indices[first + margin]), int(indices[last - margin]), factor)
