"""Tests of the `apply` and `forecast` commands on a trained pendulum run."""

import av
import numpy as np
import pendulum_video as demo
import pytest
from helpers import get_column, read_csv, render_dot_frames, run_cli, run_cli_json, write_video


def read_video_frames(path):
    with av.open(str(path)) as file:
        return np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


def fit_pixels_per_radian(directory):
    rows = read_csv(directory / "statevar-run/variables.csv")
    return np.polyfit(demo.compute_angles(get_column(rows, "time")), get_column(rows, "q1"), 1)[0]


@pytest.fixture
def small_amplitude_run(pendulum_run_copy, monkeypatch):
    """The run's directory and its pixels per radian, with new.mp4 added.

    That video shows the same scene at 50 fps, with an amplitude too small to give the same crop.
    """
    scale = fit_pixels_per_radian(pendulum_run_copy)
    for name, value in {"FPS": 50, "SECONDS": 3, "INITIAL_ANGLE": -0.35}.items():
        monkeypatch.setattr(demo, name, value)
    demo.write_video(pendulum_run_copy / "new.mp4")
    return pendulum_run_copy, scale


def test_apply_handles_new_amplitude_frame_rate_and_resolution(small_amplitude_run):
    directory, scale = small_amplitude_run
    upscaled_frames = read_video_frames(directory / "new.mp4").repeat(2, 1).repeat(2, 2)
    write_video(directory / "large.mp4", upscaled_frames, 50)
    for name in ("new.mp4", "large.mp4"):
        result = run_cli_json(directory, "apply", name, "--csv", "new.csv")
        assert (result["frames"], result["left_out"], result["notes"]) == (150, 0, [])
        rows = read_csv(directory / "new.csv")
        assert list(rows[0]) == ["source", "frame", "time", "q1", "dq1", "energy"]
        time = get_column(rows, "time")
        arc = scale * demo.compute_angles(time)
        assert np.abs(get_column(rows, "q1") - arc).mean() < 1.2  # the amplitude is 65 pixels
        velocity = np.gradient(arc, time)
        assert np.abs(get_column(rows, "dq1") - velocity).mean() < 7  # the peak is 320 pixels/s
        assert np.isfinite(get_column(rows, "energy")).all()


def test_apply_omits_energy_when_motion_violates_ode(small_amplitude_run):
    directory, scale = small_amplitude_run
    result = run_cli_json(directory, "apply", "new.mp4", "--fps", 100, "--csv", "new.csv")
    assert "frame rate" in result["notes"][0]
    rows = read_csv(directory / "new.csv")
    assert np.isnan(get_column(rows, "energy")).all()
    arc = scale * demo.compute_angles(np.arange(150) / 50)
    assert np.abs(get_column(rows, "q1") - arc).mean() < 1.2


def test_apply_rejects_incompatible_inputs(pendulum_run_copy):
    frames = read_video_frames(pendulum_run_copy / "=swing <b>.mp4")[:60]
    write_video(pendulum_run_copy / "other.mp4", render_dot_frames(np.linspace(10, 50, 40)))
    background = np.median(frames, axis=0).astype("u1")
    write_video(pendulum_run_copy / "empty.mp4", background[None].repeat(20, 0))
    write_video(pendulum_run_copy / "square.mp4", frames[:, :, :240].copy())
    np.save(pendulum_run_copy / "untimed.npy", frames)
    causes = {"other.mp4": "does not fit", "empty.mp4": "does not fit"}
    for name, cause in (causes | {"square.mp4": "320 x 240", "untimed.npy": "--fps"}).items():
        error = run_cli(pendulum_run_copy, "apply", name, "--csv", "new.csv", status=1).stderr
        assert name in error
        assert cause in error
    assert not (pendulum_run_copy / "new.csv").exists()


def test_forecast_tracks_pendulum_past_end_of_video(pendulum_run_copy):
    result = run_cli_json(pendulum_run_copy, "forecast", "--seconds", 4, "--frame", 420)
    assert (result["clip"], result["frame"], result["notes"]) == (0, 420, [])
    assert result["trusted_for"] > 4
    rows = read_csv(pendulum_run_copy / result["csv"])
    time = get_column(rows, "time")
    np.testing.assert_allclose(time, 14 + np.arange(121) / 30, atol=1e-6)
    angles = get_column(rows, "q1") / fit_pixels_per_radian(pendulum_run_copy)
    assert np.degrees(np.abs(angles - demo.compute_angles(time))).max() < 0.5
    assert (np.diff(get_column(rows, "energy")) < 0).all()

    video = read_video_frames(pendulum_run_copy / result["video"]).astype(float)
    assert len(video) == 121
    redness = (video[..., 0] - video[..., 1] - 60).clip(min=0).sum(axis=1)
    input_x, predicted_x = (
        half @ np.arange(half.shape[1]) / (half.sum(1) + 1) for half in np.hsplit(redness, 2)
    )
    assert np.ptp(input_x[:60]) > 50
    assert np.abs(input_x - predicted_x)[:60].mean() < 4
    assert np.corrcoef(predicted_x, demo.compute_angles(time))[0, 1] > 0.99


def test_forecast_overwrites_own_video_but_not_input(pendulum_run_copy):
    command = ["forecast", "--seconds", 0.5, "--video"]
    original_bytes = (pendulum_run_copy / "=swing <b>.mp4").read_bytes()
    error = run_cli(pendulum_run_copy, *command, "=swing <b>.mp4", status=1).stderr
    assert "not a forecast" in error
    assert (pendulum_run_copy / "=swing <b>.mp4").read_bytes() == original_bytes
    for _ in range(2):
        assert "It can be trusted" in run_cli(pendulum_run_copy, *command, "ahead.mkv").stdout


@pytest.mark.parametrize("flags", [["--clip", 1], ["--frame", 480], ["--seconds", 1e7]])
def test_forecast_names_out_of_range_flag(pendulum_run_copy, flags):
    error = run_cli(pendulum_run_copy, "forecast", "--seconds", 1, *flags, status=1).stderr
    assert flags[0] in error


@pytest.mark.parametrize(
    "defect", ["duplicates", "dropped frames", "variable rate", "240 fps", "cut"]
)
def test_apply_recovers_velocities_despite_timing_defect(pendulum_run_copy, defect):
    capture_times, fps, ticks = np.arange(240) / 30, 30, None
    if defect == "duplicates":
        capture_times = np.floor(24 * capture_times + 1e-6) / 24
    elif defect == "dropped frames":
        capture_times = np.delete(capture_times, [8, 49, 88, 106, 145, 204])
    elif defect == "variable rate":
        fps, ticks = 600, np.append(0, np.random.default_rng(0).integers(12, 29, 200).cumsum())
        capture_times = ticks / fps
    elif defect == "240 fps":
        capture_times, fps = np.arange(360) / 240, 240
    else:
        capture_times = np.delete(capture_times, range(100, 120))
    dense_times = np.arange(0, 8.1, 1e-3)
    angle = demo.compute_angles(dense_times)
    frames = list(demo.render_frames(np.interp(capture_times, dense_times, angle)))
    write_video(pendulum_run_copy / "new.mp4", frames, fps, timestamps=ticks)
    run_cli(pendulum_run_copy, "apply", "new.mp4", "--csv", "new.csv")
    rows = read_csv(pendulum_run_copy / "new.csv")
    assert get_column(rows, "frame").tolist() == list(range(len(capture_times)))
    assert sum(not row["q1"] for row in rows) == 48 * (defect == "duplicates")
    rows = [row for row in rows if row["q1"]]
    capture_times = capture_times[get_column(rows, "frame").astype(int)]
    angular_velocity = np.interp(capture_times, dense_times, np.gradient(angle, dense_times))
    expected = fit_pixels_per_radian(pendulum_run_copy) * angular_velocity
    assert np.abs(get_column(rows, "dq1") - expected).max() < 0.08 * expected.max()
    assert np.isfinite(get_column(rows, "energy")).all()
    if defect != "cut":
        tolerance = 0.2 if defect == "dropped frames" else 0.01
        np.testing.assert_allclose(get_column(rows, "time"), capture_times, atol=tolerance)


def test_apply_recovers_velocities_at_mixed_frame_rates(pendulum_run_copy):
    for fps in 25, 100:
        frames = list(demo.render_frames(demo.compute_angles(np.arange(2 * fps) / fps)))
        write_video(pendulum_run_copy / f"{fps}.mp4", frames, fps)
    run_cli(pendulum_run_copy, "apply", "25.mp4", "100.mp4", "--csv", "new.csv")
    rows, dense_times = read_csv(pendulum_run_copy / "new.csv"), np.arange(0, 2, 1e-3)
    angular_velocity = np.gradient(demo.compute_angles(dense_times), dense_times)
    expected = fit_pixels_per_radian(pendulum_run_copy) * angular_velocity
    residuals = get_column(rows, "dq1") - np.interp(get_column(rows, "time"), dense_times, expected)
    assert len(rows) == 250
    assert np.abs(residuals).max() < 0.08 * expected.max()
