"""Preprocessing of the outer latents: outliers, timing, jumps, drift and principal components.

The paper has no such step: its inner autoencoder reads the outer latents unchanged.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from statevar.errors import InsufficientDataError
from statevar.keypoints.config import PreprocessingConfig
from statevar.keypoints.drift import compute_drift_filter
from statevar.keypoints.dropped_frames import DroppedFrames, correct_timestamps
from statevar.keypoints.slow_oscillation import detect_slow_oscillation
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import LAGS_PER_PERIOD, Split, Timeline
from statevar.reasons import Reason

logger = logging.getLogger(__name__)

HISTORY_LAG_COUNT = 3  # the longest history that any predictor reads, in lags
MIN_WINDOW_COUNT = 12  # in each split
_MIN_USABLE_WINDOW_COUNT = MIN_WINDOW_COUNT // 2  # at the shortest lag


@dataclass(frozen=True, kw_only=True)
class Projection:
    """An affine map from the 32 outer latents to principal components of total variance 1."""

    mean: np.ndarray  # (32,)
    matrix: np.ndarray  # (32, 32)

    def __call__(self, latents: np.ndarray) -> np.ndarray:
        """Project `latents` (frames, 32) to float32 components of the same shape."""
        return ((latents - self.mean) @ self.matrix).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The preprocessing that was fitted to a run's outer latents. outer.h5 stores it."""

    is_inlier: np.ndarray  # (frames,)
    outlier_limit: float  # the reconstruction FVU above which a frame is an outlier
    timeline: Timeline  # clips also end at jumps, and outliers are excluded
    projection: Projection
    lag: int  # time steps; see `estimate_time_lag`
    drift_fraction: float  # of the variance, removed as drift
    has_slow_oscillation: bool  # whether part of that drift is a predictable oscillation
    dropped_frames: DroppedFrames
    has_recurring_outliers: bool  # whether the outer model cannot reconstruct a recurring pose

    def transform_latents(self, latents: np.ndarray) -> PreprocessedLatents:
        """Project `latents` (frames, 32), which must be those that were fitted."""
        return PreprocessedLatents(**vars(self), values=self.projection(latents))


@dataclass(frozen=True, kw_only=True)
class PreprocessedLatents(Preprocessing):
    """The projected outer latents with their preprocessing, as the later stages read them."""

    values: np.ndarray  # (frames, 32) principal components

    def remove_test_frames(self) -> PreprocessedLatents:
        """Return a copy without the test frames, in which clips end where those were."""
        is_test = self.timeline.split == Split.TEST
        cut, kept = self.timeline.exclude_frames(is_test), ~is_test
        clip = np.unique(cut.clip[kept], return_inverse=True)[1]
        timeline = Timeline(time=cut.time[kept], clip=clip, split=cut.split[kept])
        return replace(
            self, values=self.values[kept], is_inlier=self.is_inlier[kept], timeline=timeline
        )

    def apply_linear_map(self, matrix: np.ndarray) -> PreprocessedLatents:
        """Return a copy whose values are the principal components of `values @ matrix`."""
        matrix = _fit_projection(self.values[self.is_inlier], matrix).matrix
        values = (self.values @ matrix).astype(np.float32)
        projection = replace(self.projection, matrix=self.projection.matrix @ matrix)
        return replace(self, values=values, projection=projection)


def fit_preprocessing(
    latents: np.ndarray,
    importance: np.ndarray,
    frame_fvu: np.ndarray,
    timeline: Timeline,
    config: PreprocessingConfig = PreprocessingConfig(),
) -> Preprocessing:
    """Find outliers, correct timestamps, cut clips at jumps, and fit a projection without drift.

    `latents` (frames, 32), their weights `importance` (32,) and the reconstruction errors
    `frame_fvu` (frames,) are those of an `OuterFit`. The principal axes are fitted on training
    frames. Raises InsufficientDataError if a split of `timeline` is too short.
    """
    check_window_count(timeline)
    upper_quartile = float(np.quantile(frame_fvu, 0.75))
    limit = max(config.min_outlier_fvu, config.outlier_fvu_ratio * upper_quartile)
    is_inlier = frame_fvu <= limit
    run_count, clip_count = np.sum(is_inlier[:-1] & ~is_inlier[1:]), timeline.clip[-1] + 1
    max_runs = config.max_outlier_runs_per_clip * clip_count + config.max_extra_outlier_runs
    logger.debug("%d outlier runs (limit %g) have an FVU above %.3g", run_count, max_runs, limit)
    recurs = run_count > max_runs
    is_severe = recurs and np.median(frame_fvu[~is_inlier]) > config.max_recurring_outlier_fvu
    if recurs or _count_windows(timeline.exclude_frames(~is_inlier)) < _MIN_USABLE_WINDOW_COUNT:
        is_inlier[:] = True

    training = latents[is_inlier & (timeline.split == Split.TRAIN)].astype(np.float64)
    weights = np.diag(importance)
    values = _fit_projection(training, weights)(latents)
    segmented, dropped = segment_timeline(values, timeline, is_inlier, config)
    if _count_windows(segmented) < _MIN_USABLE_WINDOW_COUNT:  # noise, which the verdict reports
        segmented = replace(timeline, time=segmented.time).exclude_frames(~is_inlier)
    # The longest clip is tested whole, across its outliers, and also between its cuts.
    longest_clips = [max(t.list_clips(), key=len) for t in (timeline, segmented)]
    timeline = segmented

    lag = estimate_time_lag(values, timeline, config)
    drift_filter = compute_drift_filter(latents * importance, timeline, lag, config.drift)
    matrix = importance[:, None] * drift_filter
    retained, total = ((training @ m).var(axis=0).sum() for m in (matrix, weights))
    logger.debug("Drift removal at lag %d retains variance %.3g of %.3g", lag, retained, total)
    has_slow_oscillation = any(
        detect_slow_oscillation(
            latents[frames] @ (weights - matrix),
            timeline.time[frames],
            retained,
            LAGS_PER_PERIOD * lag,
            config.slow_oscillation,
        )
        for frames in (clip[is_inlier[clip]] for clip in longest_clips)
    )
    projection = _fit_projection(training, matrix)
    return Preprocessing(
        is_inlier=is_inlier,
        outlier_limit=limit,
        timeline=timeline,
        projection=projection,
        lag=estimate_time_lag(projection(latents), timeline, config),
        drift_fraction=float(1 - retained / total) if total else 0.0,
        has_slow_oscillation=has_slow_oscillation,
        dropped_frames=dropped,
        has_recurring_outliers=bool(is_severe),
    )


def _fit_projection(latents: np.ndarray, matrix: np.ndarray) -> Projection:
    """Compose `matrix` with a rotation to principal axes and a scaling to total variance 1."""
    variances, axes = np.linalg.eigh(np.cov(latents @ matrix, rowvar=False))
    scaled_axes = axes[:, ::-1] / np.sqrt(max(variances.sum(), 1e-12))
    return Projection(mean=latents.mean(axis=0), matrix=matrix @ scaled_axes)


def _count_windows(timeline: Timeline) -> int:
    return timeline.count_min_windows((-HISTORY_LAG_COUNT, 0, 1))


def check_window_count(timeline: Timeline) -> None:
    """Raise InsufficientDataError if a split of `timeline` has too few windows at a lag of 1."""
    if (count := _count_windows(timeline)) < _MIN_USABLE_WINDOW_COUNT:
        raise InsufficientDataError(
            Reason.TOO_FEW_FRAMES,
            f"The smallest split of the {len(timeline)} frames has {count} windows of "
            f"{HISTORY_LAG_COUNT + 2} consecutive frames, and needs {_MIN_USABLE_WINDOW_COUNT}.",
        )


def segment_timeline(
    values: np.ndarray, timeline: Timeline, is_inlier: np.ndarray, config: PreprocessingConfig
) -> tuple[Timeline, DroppedFrames]:
    """Correct `timeline` for dropped frames, and cut it at outliers and at jumps in `values`.

    `values` (frames, n) are principal components. Also returns the drops that were found.
    """
    timeline, dropped = correct_timestamps(values, timeline, is_inlier, config.dropped_frames)
    return timeline.exclude_frames(~is_inlier, cuts=_find_jumps(values, timeline, config)), dropped


def _find_jumps(values: np.ndarray, timeline: Timeline, config: PreprocessingConfig) -> np.ndarray:
    """Return the indices of the frames that follow a discontinuity in `values` (frames, n).

    These occur where two recordings were concatenated without a gap in the timestamps.
    """
    within_clip = np.diff(timeline.clip) == 0
    if not within_clip.any():
        return np.flatnonzero(within_clip)
    # A step across dropped frames is longer without being a jump, so divide by its span.
    spans = np.rint(np.diff(timeline.time) * timeline.strides[:-1] / timeline.compute_interval())
    lengths = np.linalg.norm(np.diff(values, axis=0), axis=1)
    lengths = np.where(within_clip, lengths / spans.clip(min=1), 0)
    padded = np.pad(lengths, 3)
    adjacent = np.max([padded[i : i + len(lengths)] for i in (0, 1, 2, 4, 5, 6)], axis=0)
    reference = np.maximum(adjacent, np.quantile(lengths[within_clip], 0.75))
    return np.flatnonzero(lengths > config.min_jump_ratio * reference) + 1


def estimate_time_lag(values: np.ndarray, timeline: Timeline, config: PreprocessingConfig) -> int:
    """Return the lag in time steps, about a ninth of the period of `values` (frames, n).

    `values` has a total variance of 1. Finite differences are taken over the lag, so that noise
    does not dominate them at a high frame rate. The lag is limited so that every split has
    `MIN_WINDOW_COUNT` windows of the longest history.
    """
    lag = 1
    while lag < config.max_lag:
        trial = lag + 1 + lag // 8
        offsets = -HISTORY_LAG_COUNT * trial, 0, 2 * trial
        if timeline.count_min_windows(offsets) < MIN_WINDOW_COUNT:
            break
        windows = timeline.find_windows((-trial, 0, trial))
        before, center, after = values[subsample_evenly(windows, config.lag_window_count).T]
        if np.square(before - 2 * center + after).sum(axis=1).mean() > config.max_second_difference:
            break
        lag = trial
    return lag


def compute_whitening_scale(values: np.ndarray, floor: float = 0.1) -> np.ndarray:
    """Return a divisor for each column of `values` (frames, n): its standard deviation + `floor`.

    Whitening keeps a small part's motion from being lost beside a large part's. The floor makes
    it partial, because the components of lowest variance are noise.
    """
    return values.std(axis=0) + floor


def stack_frame_pairs(
    values: np.ndarray, timeline: Timeline
) -> tuple[np.ndarray, np.ndarray, Timeline]:
    """Concatenate each row of `values` (frames, 32) with the next, to the paper's latent of 64.

    Returns the pairs (frames, 64) with the total variance unchanged, a mask of the frames that
    have a successor in their clip, and a timeline in which the other frames are GAP.
    """
    has_successor = np.append(np.diff(timeline.clip) == 0, False)
    pairs = np.hstack([values, np.roll(values, -1, axis=0)]) / np.float32(2**0.5)
    split = np.where(has_successor, timeline.split, Split.GAP)
    return pairs, has_successor, Timeline(time=timeline.time, clip=timeline.clip, split=split)
