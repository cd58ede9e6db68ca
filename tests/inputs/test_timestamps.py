"""Normalization of container timestamps, and detection of clip boundaries."""

import numpy as np
import pytest

from statevar.inputs.timestamps import RestartDetector, find_clip_starts, normalize_timestamps


@pytest.mark.parametrize(("fps", "resolution"), [(59.94, 0.001), (240, 0.001), (30, 0.01)])
def test_normalize_timestamps_recovers_rounded_and_shuffled_times(fps, resolution):
    expected = np.arange(500) / fps
    rounded = np.round((expected + 3) / resolution) * resolution
    timestamps = np.random.default_rng(0).permutation(rounded)
    np.testing.assert_allclose(normalize_timestamps(timestamps), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([0, 3, 1, 2, 6, 4, 5, 7], []),  # reordered
        ([0, 1, 2, 0, 1, 2, 3], [3]),
        ([*range(100, 130), *np.arange(30) + 105.5, *range(30)], [30, 60]),
    ],
)
def test_restart_detector_distinguishes_restart_from_reordering(timestamps, expected):
    is_restart = list(map(RestartDetector().add_timestamp, timestamps))
    assert np.flatnonzero(is_restart).tolist() == expected


@pytest.mark.parametrize("seed", range(20))
def test_find_clip_starts_splits_at_pauses_but_not_at_dropped_frames(seed):
    rng = np.random.default_rng(seed)
    fps = rng.choice([23.976, 30, 59.94, 240])
    spans = rng.choice([1, 2, 3], 400, p=[0.9, 0.07, 0.03])
    pauses = np.sort(rng.choice(np.arange(1, 400), 3, replace=False))
    spans[pauses] = rng.integers(4, 7, 3)
    expected = (spans.cumsum() - spans[0]) / fps
    times = normalize_timestamps(np.round(expected + rng.uniform(0, 9), 3))
    np.testing.assert_allclose(np.diff(times), np.diff(expected), rtol=0.01 if fps < 100 else 0.25)
    assert np.flatnonzero(find_clip_starts(times)).tolist() == [0, *pauses]
