"""Correction of timestamps for dropped frames, through `fit_preprocessing` and `apply`."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import (
    build_timeline,
    get_column,
    mix_into_latents,
    read_csv,
    run_cli_json,
    write_video,
)

from statevar.keypoints.preprocessing import fit_preprocessing
from statevar.report.notes import describe_timing

RELEASED_DIRECTORY = Path(__file__).parent.parent / "data/format-1"


def preprocess_oscillation(capture_times, period, rng, noise=0.01):
    """Preprocess a pendulum that is sampled at `capture_times` but has uniform timestamps."""
    angle = 0.7 * np.sin(2 * np.pi * capture_times / period + rng.uniform(0, 7))
    latents = mix_into_latents(np.column_stack([np.sin(angle), np.cos(angle)]), noise)
    timeline = build_timeline(1, len(capture_times), fps=1)
    return fit_preprocessing(latents, np.ones(32), 0 * capture_times, timeline)


@pytest.mark.parametrize("seed", range(6))
def test_correct_timestamps_restores_duration_after_random_drops(seed):
    rng = np.random.default_rng(seed)
    capture_times = np.flatnonzero(rng.random(2000) > rng.uniform(0.01, 0.08))
    preprocessed = preprocess_oscillation(capture_times, rng.uniform(25, 80), rng)
    duration = np.ptp(capture_times)
    drop_count = duration + 1 - len(capture_times)
    assert 0.4 * drop_count < preprocessed.dropped_frames.count <= drop_count
    assert np.ptp(preprocessed.timeline.time) == pytest.approx(duration, abs=3 * drop_count**0.5)


@pytest.mark.parametrize("fraction", [0.02, 0.1])
def test_correct_timestamps_locates_drops_near_turning_points(fraction):
    rng = np.random.default_rng(0)
    capture_times = np.flatnonzero(rng.random(960) > fraction)
    time = preprocess_oscillation(capture_times, 82.6, rng).timeline.time
    assert np.std(time - capture_times) < 0.5  # frames


@pytest.mark.parametrize("ratio", [1, 30 / 25, 30 / 24, 60 / 25, 60 / 24])
@pytest.mark.parametrize("period", [15.3, 40.7, 300])
def test_correct_timestamps_preserves_duration_after_frame_rate_conversion(ratio, period):
    capture_times = np.floor(np.arange(1500) * ratio + 1e-6) / ratio
    preprocessed = preprocess_oscillation(capture_times, period, np.random.default_rng(0))
    assert np.ptp(preprocessed.timeline.time) == pytest.approx(1499, rel=1e-3)


def test_correct_timestamps_ignores_pixel_quantization():
    x = np.rint(50 * np.sin(np.arange(2000) / 38))
    latents, timeline = mix_into_latents(x[:, None]), build_timeline(1, 2000)
    assert fit_preprocessing(latents, np.ones(32), 0 * x, timeline).dropped_frames.count == 0


@pytest.mark.parametrize("dropped", [[300], [300, 301], [100, 500]])
@pytest.mark.parametrize("period", [10, 20, 100])
def test_correct_timestamps_locates_isolated_drops(dropped, period):
    capture_times = np.delete(np.arange(700), dropped)
    latents = mix_into_latents(np.sin(2 * np.pi * capture_times / period)[:, None], noise=0.01)
    timeline = build_timeline(1, len(latents), fps=1)
    preprocessed = fit_preprocessing(latents, np.ones(32), 0 * capture_times, timeline)
    np.testing.assert_allclose(preprocessed.timeline.time, capture_times, atol=0.3)


@pytest.mark.parametrize(("period", "noise"), [(8.3, 0.01), (15.8, 0.1), (40.7, 0.05)])
def test_correct_timestamps_restores_duration_at_low_frame_rate_or_high_noise(period, noise):
    rng = np.random.default_rng(0)
    capture_times = np.flatnonzero(rng.random(900) > 0.04)
    preprocessed = preprocess_oscillation(capture_times, period, rng, noise)
    assert np.ptp(preprocessed.timeline.time) == pytest.approx(np.ptp(capture_times), abs=4)


def test_correct_timestamps_finds_no_period_in_frequent_random_drops():
    for rng in map(np.random.default_rng, range(20)):
        capture_times = np.flatnonzero(rng.random(300) > 0.15)
        assert preprocess_oscillation(capture_times, 40.7, rng).dropped_frames.period == 0


FRAMES = np.arange(900)
SINE = np.sin(FRAMES / 7)
MOTIONS_WITHOUT_DROPS = {
    "fast bounce": FRAMES / 10.4 % 1 * (1 - FRAMES / 10.4 % 1),
    "slow bounce": FRAMES / 39.2 % 1 * (1 - FRAMES / 39.2 % 1),
    "wall impact": np.abs(np.sin(FRAMES / 4.1)),
    "subpixel speed": np.rint(15 * np.sin(FRAMES / 70)),
    "keyframe offsets": SINE + np.random.default_rng(0).normal(0, 0.03, 30).repeat(30),
    "heavy-tailed noise": SINE + 0.02 * np.random.default_rng(0).standard_t(2.5, 900),
    "concatenated takes": np.sin(FRAMES / 7 + 3 * (FRAMES > 400)),
}


@pytest.mark.parametrize("name", MOTIONS_WITHOUT_DROPS)
def test_correct_timestamps_ignores_other_discontinuities(name):
    latents = mix_into_latents(MOTIONS_WITHOUT_DROPS[name][:, None])
    timeline = build_timeline(1, 900)
    preprocessed = fit_preprocessing(latents, np.ones(32), 0 * FRAMES, timeline)
    np.testing.assert_array_equal(preprocessed.timeline.time, timeline.time)


@pytest.mark.parametrize(
    ("drop_period", "period", "duration_ratio", "assumption", "factor"),
    [
        (5, 40.7, 1, "taken for a frame-rate conversion", "5/6"),
        (24, 11.3, 1, "taken for a frame-rate conversion", "24/25"),
        (9, 60.7, 10 / 9, "taken as lost", "10/9"),
    ],
)
def test_describe_timing_states_assumption_about_periodic_drops(
    drop_period, period, duration_ratio, assumption, factor
):
    capture_times = FRAMES + FRAMES // drop_period
    preprocessed = preprocess_oscillation(capture_times, period, np.random.default_rng(0))
    assert np.ptp(preprocessed.timeline.time) == pytest.approx(899 * duration_ratio, abs=2)
    (note,) = describe_timing(np.zeros(1), preprocessed.dropped_frames)
    assert f"1 in every {drop_period + 1}," in note
    assert assumption in note
    assert f"multiply every frequency by {factor}" in note


@pytest.mark.parametrize(
    ("dropped", "time_scale", "note_fragment"),
    [([88], 1, "in at least 1 place,"), (slice(5, None, 6), 5 / 6, "every frequency by 5/6")],
)
def test_apply_corrects_and_describes_drops(tmp_path, dropped, time_scale, note_fragment):
    shutil.copytree(RELEASED_DIRECTORY / "points", tmp_path / "statevar-run")
    with av.open(RELEASED_DIRECTORY / "pendulum.mp4") as file:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    indices = np.delete(np.arange(len(frames)), dropped)
    write_video(tmp_path / "new.mp4", frames[indices])
    result = run_cli_json(tmp_path, "apply", "new.mp4", "--variant", "hpi-vae", "--csv", "new.csv")
    assert any(note_fragment in note for note in result["notes"])
    time = get_column(read_csv(tmp_path / "new.csv"), "time")
    np.testing.assert_allclose(time, time_scale * indices / 30, atol=0.015)
