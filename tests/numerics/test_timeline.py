"""Seeded properties of splits, windows and time derivatives."""

import numpy as np
import pytest

from statevar.numerics.timeline import Split, Timeline, assign_splits


@pytest.mark.parametrize("seed", range(20))
def test_assign_splits_separates_training_from_held_out_frames(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(200, 900, rng.integers(1, 25))
    clip = np.repeat(np.arange(len(lengths)), lengths)
    split = assign_splits(clip, seed)
    timeline = Timeline(time=np.arange(len(clip)), clip=clip, split=split)
    assert 0.6 < np.mean(split == Split.TRAIN) < 0.93
    window_splits = split[timeline.find_windows((0, 1, 2))]
    has_held_out = np.isin(window_splits, [Split.VALIDATION, Split.TEST]).any(axis=1)
    assert has_held_out.any()
    assert not (has_held_out & (window_splits == Split.TRAIN).any(axis=1)).any()
    training_windows = timeline.find_windows((-7, 0, 9), Split.TRAIN)
    assert (split[training_windows] == Split.TRAIN).all()
    assert not np.ptp(clip[training_windows], axis=1).any()


def test_differentiate_handles_uneven_times_angle_wrapping_and_clip_boundaries():
    time = np.tile(np.cumsum(np.random.default_rng(0).uniform(0.01, 0.05, 100)), 2)
    clip = np.repeat([0, 1], 100)
    speed = np.where(clip, -7.0, 5.0)
    values = np.column_stack([np.angle(np.exp(1j * speed * time)), 100 * time**2])
    timeline = Timeline(time=time, clip=clip, split=0 * clip)
    derivatives = timeline.differentiate(values, np.array([True, False]))
    np.testing.assert_allclose(derivatives, np.column_stack([speed, 200 * time]), rtol=1e-8)


def test_find_windows_has_equal_duration_at_any_frame_rate():
    time = np.concatenate([np.arange(4 * fps) / fps for fps in (30, 240, 60)])
    clip = np.append(0, np.cumsum(np.diff(time) < 0))
    timeline = Timeline(time=time, clip=clip, split=0 * clip)
    windows = timeline.find_windows((-2, 0, 3))
    np.testing.assert_allclose(np.diff(time[windows]), [[2 / 30, 3 / 30]] * len(windows))
    assert np.bincount(clip[windows[:, 0]]).tolist() == [115, 920, 230]
    assert timeline.compute_interval() == pytest.approx(1 / 30)
