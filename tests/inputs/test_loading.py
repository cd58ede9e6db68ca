"""Frame selection, timing and intensity scaling by `load_frames`, and reuse of its output."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import (
    DOT_FRAMES,
    DOT_X,
    FULL_FRAME_CROP,
    assert_dot_positions,
    find_dot_centers,
    read_datasets,
    render_dot_frames,
    run_cli,
    run_cli_json,
    write_video,
)

from statevar.inputs.config import InputConfig
from statevar.inputs.discovery import find_sources
from statevar.inputs.loading import load_frames
from statevar.options import PrepareOptions
from statevar.stages.prepare import prepare_dataset
from statevar.storage.run_directory import RunDirectory


def test_prepare_applies_fps_start_and_end(tmp_path):
    write_video(tmp_path / "a.mp4", DOT_FRAMES)
    run_cli(tmp_path, "prepare", "a.mp4", *FULL_FRAME_CROP, "--fps", 10, "--start", 1, "--end", 2.5)
    time, index = read_datasets(tmp_path, "data.h5", "time", "number")
    assert index.tolist() == list(range(10, 26))
    np.testing.assert_allclose(time, index / 10)
    assert_dot_positions(tmp_path, DOT_X[10:26])


def test_load_frames_reuses_reference_intensity_range_and_saturates(tmp_path):
    frames = render_dot_frames(np.arange(20, 30))[..., 0] / 100.0
    np.save(tmp_path / "first.npy", frames)
    np.save(tmp_path / "brighter.npy", 1.1 * frames)
    first, brighter = (
        find_sources([tmp_path / f], output_directory=tmp_path)
        for f in ("first.npy", "brighter.npy")
    )
    reference = load_frames(first, frame_size=32).crop
    scaled = load_frames(brighter, frame_size=32, reference=reference).frames
    assert (scaled.min(), scaled.max()) == (5, 255)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_prepare_keeps_times_across_dropped_frame_and_splits_at_gap(tmp_path, name):
    ticks = np.arange(40) + (np.arange(40) >= 10) + 20 * (np.arange(40) >= 25)
    write_video(tmp_path / name, DOT_FRAMES, timestamps=ticks, codec="mpeg4")
    run_cli(tmp_path, "prepare", name)
    time, clip = read_datasets(tmp_path, "data.h5", "time", "clip")
    np.testing.assert_allclose(time, ticks / 30, atol=2e-4)
    assert np.bincount(clip).tolist() == [25, 15]


def test_prepare_keeps_times_and_one_clip_at_variable_frame_rate(tmp_path):
    ticks = np.append(0, np.repeat([10, 11, 9, 10, 40], [10, 10, 10, 30, 25]).cumsum())
    write_video(
        tmp_path / "a.mp4", render_dot_frames(32 + 20 * np.sin(ticks / 200)), 600, timestamps=ticks
    )
    assert run_cli_json(tmp_path, "prepare", "a.mp4")["clips"] == 1
    np.testing.assert_allclose(*read_datasets(tmp_path, "data.h5", "time"), ticks / 600, atol=1e-6)


@pytest.mark.parametrize(
    ("capture_fps", "output_fps"), [(24, 30), (25, 30), (30, 60), (15, 60), (25, 60)]
)
def test_prepare_removes_duplicates_from_frame_rate_conversion(tmp_path, capture_fps, output_fps):
    x = 32 + 20 * np.sin(np.arange(6 * capture_fps) / 5)
    write_video(
        tmp_path / "a.mp4",
        render_dot_frames(x)[np.arange(6 * output_fps) * capture_fps // output_fps],
        output_fps,
    )
    result = run_cli_json(tmp_path, "prepare", "a.mp4", *FULL_FRAME_CROP)
    assert result["repeats"] == 6 * (output_fps - capture_fps)
    assert_dot_positions(tmp_path, x, atol=0.6)
    np.testing.assert_allclose(
        *read_datasets(tmp_path, "data.h5", "time"), np.arange(len(x)) / capture_fps, rtol=1e-3
    )


def test_prepare_removes_duplicate_that_replaces_dropped_frame(tmp_path):
    indices = np.where(np.arange(40) == 13, 12, np.arange(40))
    write_video(tmp_path / "a.mp4", DOT_FRAMES[indices])
    run_cli(tmp_path, "prepare", "a.mp4")
    np.testing.assert_allclose(*read_datasets(tmp_path, "data.h5", "time"), np.unique(indices) / 30)


def test_prepare_keeps_turning_points_and_stationary_frames(tmp_path):
    x = 20 * np.cos(2 * np.pi * (np.arange(200) + 0.5) / 16)  # equal frames at each turning point
    write_video(tmp_path / "a.mp4", render_dot_frames(32 + np.pad(x, 30, mode="edge")))
    assert run_cli_json(tmp_path, "prepare", "a.mp4")["frames"] == 260


def test_prepare_dataset_reuses_output_until_input_is_modified(tmp_path):
    def run_prepare():
        options = PrepareOptions(inputs=[tmp_path / "a.npy"], crop=(0, 0, 64, 48))
        return prepare_dataset(RunDirectory(tmp_path / "run"), options, reuse=True)

    np.save(tmp_path / "a.npy", render_dot_frames([30] * 300))
    assert run_prepare().created == run_prepare().created
    # The file keeps its size and its middle bytes, and so its fingerprint.
    np.save(tmp_path / "a.npy", render_dot_frames([30] * 299 + [40]))
    assert find_dot_centers(run_prepare().frames[-1:])[0] == pytest.approx(40, abs=0.1)


def test_load_frames_forwards_config(tmp_path):
    indices = np.where(np.arange(40) == 13, 12, np.arange(40))
    ticks = np.arange(40) + 5 * (np.arange(40) >= 25)
    video = write_video(tmp_path / "a.mp4", DOT_FRAMES[indices], timestamps=ticks)
    sources = find_sources([video], output_directory=tmp_path / "run")
    config = replace(InputConfig(), crop_margin=1, max_gap_intervals=10, max_irregular_fraction=0)
    default, custom = (
        load_frames(sources, frame_size=64, config=c) for c in (InputConfig(), config)
    )
    assert np.bincount(default.clip).tolist() == [24, 15]
    assert np.bincount(custom.clip).tolist() == [40]
    assert custom.crop.box == [0, 0, 64, 48] != default.crop.box
