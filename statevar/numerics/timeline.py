"""Frame timestamps, clip boundaries, and the training, validation and test splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Literal

import numpy as np

from statevar.numerics.circular import compute_coordinate_scales

LAGS_PER_PERIOD = 9  # defines the lag as a fraction of the motion's period
THREE_PERIOD_PATH_LENGTH = 17.0  # total variation of 3 periods of a sine, in standard deviations
_MAX_INTERVAL_RATIO = 1.4  # longest to shortest frame interval, at a constant frame rate
_MEDIAN_FILTER_FRAMES = 31
_STEP_QUANTILE = 0.8  # by duration: a lower frame rate that lasts under 20% does not set the step
_MAX_STATIONARY_RANGE = 0.08  # in radians or standard deviations


def compute_median_intervals(intervals: np.ndarray) -> np.ndarray:
    """Return the running median of frame `intervals`, or `intervals` if they are nearly constant.

    The median is local because a camera may change its frame rate with the lighting.
    """
    if not len(intervals) or intervals.max() < _MAX_INTERVAL_RATIO * intervals.min():
        return intervals
    from scipy.ndimage import median_filter  # slow to import, and seldom needed

    return median_filter(intervals, _MEDIAN_FILTER_FRAMES, mode="mirror")


class Split(IntEnum):
    """The subset of the dataset that a frame belongs to."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2
    GAP = 3  # in no subset: an excluded frame, or one that separates two blocks of a clip


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """The timestamp, clip and split of every frame. A clip is a contiguous sequence of frames."""

    time: np.ndarray  # (frames,) within the source
    clip: np.ndarray  # (frames,) clip index, ascending from 0
    split: np.ndarray  # (frames,) Split values

    def __len__(self) -> int:
        return len(self.time)

    def list_clips(self) -> list[np.ndarray]:
        """Return the frame indices of each clip."""
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(self.clip)) + 1)

    @cached_property
    def strides(self) -> np.ndarray:
        """The number of frames in one time step, (frames,). Above 1 only if frame rates differ."""
        starts = np.flatnonzero(np.diff(self.clip) == 0)
        intervals = compute_median_intervals(np.diff(self.time)[starts])
        if not len(intervals) or intervals.max() < _MAX_INTERVAL_RATIO * intervals.min():
            return np.ones(len(self), dtype=int)
        step = np.quantile(intervals, _STEP_QUANTILE, weights=intervals, method="inverted_cdf")
        nearest = np.searchsorted(starts, np.arange(len(self)), side="right").clip(min=1) - 1
        return np.rint(step / intervals[nearest]).clip(min=1).astype(int)

    def compute_interval(self) -> float:
        """Return the median duration of a time step, or NaN if no clip has two frames."""
        intervals = (np.diff(self.time) * self.strides[:-1])[np.diff(self.clip) == 0]
        return float(np.median(intervals)) if len(intervals) else np.nan

    def label_segments(self) -> np.ndarray:
        """Return each frame's segment index. A segment is contiguous in one clip and one split."""
        is_boundary = (np.diff(self.clip) != 0) | (np.diff(self.split) != 0)
        return np.concatenate([[0], np.cumsum(is_boundary)])

    def exclude_frames(self, excluded: np.ndarray, cuts: np.ndarray | None = None) -> Timeline:
        """Return a timeline in which each frame in the mask `excluded` is a one-frame GAP clip.

        A new clip also starts at each frame index in `cuts`.
        """
        starts = np.concatenate([[True], (np.diff(self.clip) != 0) | excluded[1:] | excluded[:-1]])
        if cuts is not None:
            starts[cuts] = True
        split = np.where(excluded, Split.GAP, self.split).astype(np.uint8)
        return Timeline(time=self.time, clip=np.cumsum(starts) - 1, split=split)

    def find_windows(self, offsets: Sequence[int], *splits: Split) -> np.ndarray:
        """Return the frame indices (windows, offsets) of every window that lies within one clip.

        `offsets` ascend and count time steps, so a window's duration is about the same at any
        frame rate. The frame at offset 0 must be in one of `splits`, if any are given. Training
        windows contain only training frames. Held-out windows may extend into other splits: a
        short block cannot contain a long window, and reading a training frame during evaluation
        leaks nothing into training.
        """
        anchors, strides = np.arange(len(self)), self.strides
        first, last = anchors + offsets[0] * strides, anchors + offsets[-1] * strides
        anchors = anchors[(first >= 0) & (last < len(self))]
        if splits:
            anchors = anchors[np.isin(self.split[anchors], splits)]
        windows = anchors[:, None] + strides[anchors, None] * np.asarray(offsets)
        labels = self.label_segments() if Split.TRAIN in splits else self.clip
        return windows[labels[windows[:, 0]] == labels[windows[:, -1]]]

    def count_min_windows(self, offsets: Sequence[int]) -> int:
        """Count the windows at `offsets` in the split that has the fewest."""
        splits = Split.TRAIN, Split.VALIDATION, Split.TEST
        return min(len(self.find_windows(offsets, split)) for split in splits)

    def unwrap_angles(self, values: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
        """Return `values` (frames, columns), with the `is_angle` columns unwrapped in each clip."""
        result = values.astype(np.float64)
        for frames in self.list_clips():
            result[frames] = np.where(is_angle, np.unwrap(result[frames], axis=0), result[frames])
        return result

    def differentiate(self, values: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
        """Differentiate `values` (frames, columns) in time, within each clip.

        The `is_angle` columns are unwrapped first. The result is NaN in a clip of one frame.
        """
        unwrapped, result = self.unwrap_angles(values, is_angle), np.full(values.shape, np.nan)
        for frames in self.list_clips():
            if len(frames) > 1:
                order: Literal[1, 2] = 2 if len(frames) > 2 else 1
                time = self.time[frames]
                result[frames] = np.gradient(unwrapped[frames], time, axis=0, edge_order=order)
        return result

    def find_stationary_frames(self, q: np.ndarray, is_angle: np.ndarray, lag: int) -> np.ndarray:
        """Return a mask of the frames in any interval of 4 * `lag` frames without motion in `q`.

        `q` is (frames, coordinates), and `is_angle` marks its angular columns.
        """
        from scipy.ndimage import maximum_filter1d, minimum_filter1d  # `prepare` needs no SciPy

        poses = np.nan_to_num(self.unwrap_angles(q, is_angle))
        poses /= compute_coordinate_scales(q, is_angle)
        width = 4 * lag + 1
        ranges = maximum_filter1d(poses, width, axis=0) - minimum_filter1d(poses, width, axis=0)
        return maximum_filter1d((ranges < _MAX_STATIONARY_RANGE).all(axis=1), width)


_MIN_CLIPS_TO_SPLIT_BY_CLIP = 10
_MIN_BLOCK_FRAMES = 24
_GAP_FRAMES = 2
# Held-out blocks lie between training blocks, so that a decaying motion is interpolated.
_BLOCK_PATTERN = np.array([0, 0, 0, Split.VALIDATION, 0, 0, Split.TEST, 0, 0, 0], dtype=np.uint8)


def assign_splits(clip: np.ndarray, seed: int) -> np.ndarray:
    """Return a Split for each frame, in the ratio 80/10/10, given the clip indices `clip`.

    With at least 10 long clips, whole clips are assigned at random from `seed`. Otherwise the
    frames are divided into contiguous blocks, with GAP frames around the held-out ones.
    """
    lengths = np.bincount(clip)
    long_clips = np.flatnonzero(lengths >= np.median(lengths[clip]) / 4)
    if len(long_clips) >= _MIN_CLIPS_TO_SPLIT_BY_CLIP:
        order = np.random.default_rng(seed).permutation(long_clips)
        test_count = round(len(order) / 10)
        clip_splits = np.full(len(lengths), Split.TRAIN, dtype=np.uint8)
        clip_splits[order[:test_count]] = Split.VALIDATION
        clip_splits[order[test_count : 2 * test_count]] = Split.TEST
        return clip_splits[clip]

    repetitions = int(np.clip(len(clip) // (10 * _MIN_BLOCK_FRAMES), 1, 10))
    split = _BLOCK_PATTERN[np.arange(len(clip)) * 10 * repetitions // len(clip) % 10]
    near_held_out = np.convolve(split != Split.TRAIN, np.ones(2 * _GAP_FRAMES + 1))
    near_held_out = near_held_out[_GAP_FRAMES:-_GAP_FRAMES] > 0
    split[near_held_out & (split == Split.TRAIN)] = Split.GAP
    return split
