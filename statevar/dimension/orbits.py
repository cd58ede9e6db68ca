"""Measures of the trajectories' global structure: one closed orbit, or nonplanar recurrence."""

import numpy as np
import scipy

from statevar.dimension.config import OrbitConfig
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import LAGS_PER_PERIOD, Timeline


def measure_orbit_distance(
    poses: np.ndarray, timeline: Timeline, lag: int, config: OrbitConfig
) -> float:
    """Return the distance of the states from one period of the longest clip, or inf if aperiodic.

    `poses` (frames, width) are the coordinates after `embed_angles`. `lag` is in frames.
    """
    before, current, after = timeline.find_windows((-lag, 0, lag)).T
    parts = poses[current], poses[after] - poses[before]
    states = np.hstack([part / np.sqrt(2 * part.var(axis=0).sum() + 1e-12) for part in parts])
    clip = timeline.clip[current]
    longest = np.flatnonzero(clip == np.bincount(clip).argmax())

    def compute_return_error(period: int) -> float:
        starts = np.flatnonzero(clip[period:] == clip[:-period])
        starts = subsample_evenly(starts, config.max_state_count)
        return np.square(states[starts + period] - states[starts]).sum(axis=1).mean()

    max_period = min(config.max_period_lags * lag, len(longest) - 2)
    for period in range(config.min_period_lags * lag, max_period):
        error = compute_return_error(period)
        if error < config.max_return_error and error < min(
            compute_return_error(period + 1), compute_return_error(period - 1)
        ):
            break
    else:
        return np.inf
    middle = longest[(len(longest) - period - 2) // 2 :][: period + 2]
    spline = scipy.interpolate.CubicSpline(np.arange(period + 2), states[middle])
    orbit = scipy.spatial.KDTree(spline(np.linspace(0, period + 1, config.orbit_sample_count)))
    distances, _ = orbit.query(subsample_evenly(states, config.max_state_count))
    return float(np.quantile(distances, config.distance_quantile))


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _find_successors(
    values: np.ndarray, timeline: Timeline, lag: int, config: OrbitConfig
) -> np.ndarray:
    """Return each frame's successor. A clip's end has that of a matching frame, or else itself."""
    successors = np.arange(1, len(values) + 1)
    ends = np.array([frames[-1] for frames in timeline.list_clips()])
    starts = timeline.find_windows((0, config.min_continuation_lags * lag))[:, 0]
    tree = scipy.spatial.KDTree(values[starts])
    distances, nearest = tree.query(values[ends], k=config.continuation_candidate_count)
    candidates = starts[nearest]
    # Frames are far apart along a trajectory, so only the transverse distance is compared.
    offsets = values[ends, None] - values[candidates]
    tangents = _normalize_rows(values[candidates + 1] - values[candidates])
    transverse = np.sqrt((distances**2 - np.vecdot(offsets, tangents) ** 2).clip(min=0))
    matches = candidates[np.arange(len(ends)), transverse.argmin(axis=1)]
    has_match = transverse.min(axis=1) < config.max_continuation_distance
    successors[ends] = np.where(has_match, matches + 1, ends)
    return successors


def measure_nonplanar_fraction(
    values: np.ndarray, timeline: Timeline, lag: int, config: OrbitConfig
) -> float:
    """Return the fraction of sections of `values` (frames, width) whose returns are not planar.

    `values` must have a total variance of 1. A planar trajectory crosses a transversal section
    monotonically (the lemma behind the Poincare-Bendixson theorem), so no later return is closer
    to the start than the first.
    """
    successors = _find_successors(values, timeline, lag, config)
    windows = subsample_evenly(timeline.find_windows((-1, 0, 1)), config.section_count)
    before, current, after = windows.T
    origins, normals = values[current], _normalize_rows(values[after] - values[before])
    first, later = np.full((2, len(current)), np.inf)  # distances of the returns from the origins
    for _ in range(config.period_count * LAGS_PER_PERIOD * lag):
        start, end = values[current] - origins, values[successors[current]] - origins
        current = successors[current]
        start_height, end_height = np.vecdot(start, normals), np.vecdot(end, normals)
        fraction = start_height / (start_height - end_height - 1e-12)
        distance = np.linalg.norm(start + (end - start) * fraction[:, None], axis=1)
        is_crossing = (start_height < 0) & (end_height >= 0) & (distance < config.section_radius)
        is_aligned = np.vecdot(_normalize_rows(end - start), normals) > config.min_crossing_cosine
        distance[~(is_crossing & is_aligned)] = np.inf
        later = np.where(np.isfinite(first), np.minimum(later, distance), later)
        first = np.where(np.isfinite(first), first, distance)
    is_violation = first > config.return_distance_ratio * later + config.return_distance_margin
    return float(is_violation.mean())
