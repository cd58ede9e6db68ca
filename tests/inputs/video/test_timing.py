"""Capture rates, restarted clocks, and slow motion with a start and an end at normal speed."""

import re
from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import (
    DOT_FRAMES,
    DOT_X,
    FULL_FRAME_CROP,
    assert_dot_positions,
    read_datasets,
    render_dot_frames,
    run_cli,
    run_cli_json,
    write_video,
)

from statevar.inputs.duplicate_frames import compute_thumbnails
from statevar.inputs.slow_motion import find_slow_span
from statevar.inputs.video.reader import VideoSource


def write_android_video(path, capture_rate, ticks, tick_rate):
    options = {"movflags": "use_metadata_tags"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as file:
        file.metadata["com.android.capture.fps"] = f"{capture_rate:f}"
        stream = file.add_stream("libx264", tick_rate, width=64, height=48)
        for tick, pixels in zip(ticks, DOT_FRAMES, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = int(tick), Fraction(1, tick_rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def read_times(source):
    return np.array([time for time, _ in source.read_frames((64, 48), (0, 255))])


def test_prepare_uses_capture_rate_unless_fps_is_given(tmp_path):
    write_android_video(tmp_path / "a.mp4", 240, range(40), 30)
    assert "capture rate of 240 fps" in run_cli_json(tmp_path, "prepare", "a.mp4")["notes"][0]
    np.testing.assert_allclose(*read_datasets(tmp_path, "data.h5", "time"), np.arange(40) / 240)
    run_cli(tmp_path, "prepare", "a.mp4", "--fps", 30, "--overwrite")
    np.testing.assert_allclose(*read_datasets(tmp_path, "data.h5", "time"), np.arange(40) / 30)


TICKS = np.arange(40)
WITH_DROP = TICKS + (TICKS > 20)
STRETCHED_MIDDLE = np.append(0, np.repeat([1, 8, 1], [12, 15, 12]).cumsum())
DENSE_MIDDLE = np.append(0, np.repeat([8, 1, 8], [12, 15, 12]).cumsum())


@pytest.mark.parametrize(
    ("name", "capture_rate", "ticks", "tick_rate", "expected", "note_count"),
    [
        ("dropped_frame.mp4", 120, WITH_DROP, 30, WITH_DROP / 120, 1),
        ("remuxed.mkv", 240, TICKS, 30, TICKS / 240, 1),
        ("time_lapse.mp4", 0.5, TICKS, 30, TICKS * 2, 1),
        ("stretched_middle.mp4", 240, STRETCHED_MIDDLE, 240, TICKS / 240, 1),
        ("real_time.mp4", 240, TICKS, 240, TICKS / 240, 0),
        ("dense_middle.mp4", 240, DENSE_MIDDLE, 240, DENSE_MIDDLE / 240, 0),
        ("dim_light.mp4", 30, TICKS, 15, TICKS / 15, 0),
        ("unset.mp4", 0, TICKS, 30, TICKS / 30, 0),
    ],
)
def test_video_source_rescales_only_retimed_video(
    tmp_path, name, capture_rate, ticks, tick_rate, expected, note_count
):
    source = VideoSource(write_android_video(tmp_path / name, capture_rate, ticks, tick_rate))
    np.testing.assert_allclose(read_times(source), expected, atol=1e-4)
    assert len(source.notes) == note_count


def test_video_source_reads_sony_capture_rate(tmp_path):
    path = write_video(tmp_path / "a.mp4", DOT_FRAMES, 25)
    box = b'meta\0\0\0\0<VideoFrame captureFps="100.00p" formatFps="25p"/>'
    path.write_bytes(path.read_bytes() + (len(box) + 4).to_bytes(4) + box)
    np.testing.assert_allclose(read_times(VideoSource(path)), TICKS / 100)


@pytest.mark.parametrize(
    ("flags", "indices", "fps"),
    [
        ([], range(80), 30),
        (["--start", 1, "--end", 2], range(30, 61), 30),
        (["--fps", 10, "--start", 3], range(30, 80), 10),
    ],
)
def test_prepare_starts_clip_where_clock_restarts(tmp_path, flags, indices, fps):
    parts = [
        write_video(tmp_path / "a.mts", f).read_bytes() for f in (DOT_FRAMES, DOT_FRAMES[::-1])
    ]
    (tmp_path / "a.mts").write_bytes(b"".join(parts))
    assert not run_cli_json(tmp_path, "prepare", "a.mts", *FULL_FRAME_CROP, *flags)["notes"]
    time, clip = read_datasets(tmp_path, "data.h5", "time", "clip")
    np.testing.assert_array_equal(clip, np.array(indices) // 40)
    np.testing.assert_allclose(time, np.array(indices) % 40 / fps, atol=1e-6)
    assert_dot_positions(tmp_path, np.append(DOT_X, DOT_X[::-1])[indices])


def compute_slowed_times(factor, edge_count=30, span_count=300, ramp_count=1):
    """Return capture times in playback intervals, with `ramp_count` frames per change of speed."""
    steps = np.repeat([1, 1 / factor, 1], [edge_count, span_count, edge_count])
    return np.convolve(steps, np.ones(ramp_count) / ramp_count, "valid").cumsum()


def find_span_of_motion(x):
    frames = render_dot_frames(32 + x)
    frames += np.random.default_rng(0).integers(0, 8, frames.shape, dtype=np.uint8)
    return find_slow_span(compute_thumbnails(frames, range(len(x)), 16), np.arange(len(x)) / 30)


def test_prepare_rejects_partial_slow_motion_and_names_span(tmp_path):
    capture_times = compute_slowed_times(8)
    write_video(tmp_path / "a.mp4", render_dot_frames(32 + 20 * np.sin(capture_times / 5)))
    message = " ".join(run_cli(tmp_path, "prepare", "a.mp4", status=1).stderr.split())
    assert "about 8 times slower" in message
    run_cli(
        tmp_path, "prepare", "a.mp4", *re.search(r"--start \S+ --end [\d.]+\d", message)[0].split()
    )
    (indices,) = read_datasets(tmp_path, "data.h5", "number")
    assert len(indices) > 250
    np.testing.assert_allclose(np.diff(capture_times[indices]), 1 / 8)


@pytest.mark.parametrize("ramp_count", [1, 10])
@pytest.mark.parametrize("period", [4.8, 15, 40])
@pytest.mark.parametrize("factor", [4, 8])
def test_find_slow_span_measures_slowdown_of_damped_oscillation(factor, period, ramp_count):
    time = compute_slowed_times(factor, ramp_count=ramp_count)
    span = find_span_of_motion(20 * np.exp(-time / 500) * np.sin(2 * np.pi * time / period))
    assert span.factor == pytest.approx(factor, abs=1.5)
    np.testing.assert_allclose(np.diff(time[span.first : span.last + 1]), 1 / factor, rtol=0.01)


STEPS = np.arange(360)
PHYSICAL_MOTIONS = {
    "released twice": 25 * np.exp(-(STEPS % 300) / 80) * np.cos(STEPS % 300 / 4),
    "beats": 25 * np.cos(np.pi * STEPS / 360) * np.cos(STEPS / 4),
    "thrown": 50 * (STEPS[::4] / 180 - 1) ** 2 - 25,
    "paused": 20 * np.sin(compute_slowed_times(np.inf) / 5),
    "weakly driven": np.where(abs(STEPS - 180) < 140, 5, 25) * np.sin(STEPS / 4),
}


@pytest.mark.parametrize("name", PHYSICAL_MOTIONS)
def test_find_slow_span_ignores_system_that_slows_down(name):
    assert find_span_of_motion(PHYSICAL_MOTIONS[name]) is None
