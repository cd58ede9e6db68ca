"""Tests of the `run` command, from compressed video to the results."""

import numpy as np
import pendulum_video as demo
import pytest
from helpers import get_column, read_csv, render_dot_frames, run_cli, run_cli_json


def test_run_determines_pendulum_dimension(pendulum_run):
    _, result = pendulum_run
    assert (result["dimension"], result["verdict"]) == (2, "determined")
    assert result["coordinates"] == [{"name": "q1", "kind": "linear"}]
    assert result["time_unit"] == "second"


def test_run_recovers_frequency_decay_and_equation(pendulum_run):
    _, result = pendulum_run
    omega_squared = 9.81 / demo.LENGTH
    frequency = np.sqrt(omega_squared) / (2 * np.pi)
    assert result["frequencies_hz"] == [pytest.approx(frequency, rel=0.002)]
    assert result["decay_rates_per_s"] == [pytest.approx(demo.DECAY, rel=0.05)]
    ((low, high),) = result["frequency_intervals_hz"]
    assert low < result["frequencies_hz"][0] < high < 1.01 * low
    assert result["equilibria"] == [{"position": [0], "stable": True}]
    assert not result["lyapunov"]["chaotic"]
    terms = result["equation_terms"]["ddq1"]
    assert terms["q1"] == pytest.approx(-omega_squared, rel=0.03)
    assert terms["dq1"] == pytest.approx(-2 * demo.DECAY, rel=0.1)


def test_run_writes_csv_with_arc_length_velocity_and_energy(pendulum_run):
    directory, result = pendulum_run
    rows = read_csv(directory / result["csv"])
    assert list(rows[0]) == ["source", "frame", "time", "q1", "dq1", "energy"]
    assert result["units"] == {"q1": "pixel", "energy": "arbitrary"}
    time = get_column(rows, "time")
    np.testing.assert_allclose(time, np.arange(480) / 30, atol=1e-6)
    angle = demo.compute_angles(time)
    slope, intercept = np.polyfit(angle, get_column(rows, "q1"), 1)
    assert (slope, intercept) == (pytest.approx(560 / 3, rel=0.1), pytest.approx(0, abs=1))
    assert np.corrcoef(angle, get_column(rows, "q1"))[0, 1] > 0.9995
    velocity = np.gradient(angle, time, edge_order=2)
    assert np.polyfit(velocity, get_column(rows, "dq1"), 1)[0] == pytest.approx(slope, rel=0.02)
    energy = velocity**2 / 2 - 9.81 / demo.LENGTH * np.cos(angle)
    assert np.corrcoef(energy, get_column(rows, "energy"))[0, 1] > 0.995


def test_inspect_scales_to_metres_and_scores_against_ground_truth(pendulum_run_copy):
    time = np.arange(0, 16, 0.01)
    degrees = 57.3 * demo.compute_angles(time)
    lines = (f"{1000 * t:.0f};{angle:.3f}" for t, angle in zip(time, degrees, strict=True))
    sensor = "\n".join(["Rotary sensor", "Time (ms);Winkel [°]", *lines]).replace(".", ",")
    (pendulum_run_copy / "sensor.csv").write_text(sensor, encoding="utf-8")
    flags = ["inspect", "--metres-per-pixel", 0.002, "--truth", "sensor.csv", "--csv"]
    assert "also an input" in run_cli(pendulum_run_copy, *flags, "sensor.csv", status=1).stderr
    result = run_cli_json(pendulum_run_copy, *flags, "metres.csv")
    match = result["correlations"]["Winkel [°]"]
    assert (match["variable"], result["units"]["q1"]) == ("q1", "metre")
    assert match["r"] > 0.9995
    metre_rows = read_csv(pendulum_run_copy / "metres.csv")
    pixel_rows = read_csv(pendulum_run_copy / "statevar-run/variables.csv")
    for name in ("q1", "dq1"):
        np.testing.assert_allclose(
            get_column(metre_rows, name), 0.002 * get_column(pixel_rows, name), rtol=1e-5
        )


def test_run_escapes_filename_in_csv_and_html(pendulum_run):
    directory, result = pendulum_run
    assert read_csv(directory / result["csv"])[0]["source"] == "'=swing <b>.mp4"
    page = (directory / result["report"]).read_text()
    assert "This system has 2 state variables." in page
    assert "From the history" in page
    assert "=swing &lt;b&gt;.mp4" in page
    assert "<b>" not in page


def test_second_run_skips_training_and_prints_summary(pendulum_run_copy):
    directory = pendulum_run_copy
    process = run_cli(directory, "run", "=swing <b>.mp4", "--csv", "again.csv")
    assert "Reading frames" not in process.stderr
    assert "Training" not in process.stderr
    assert process.stdout.startswith("This system has 2 state variables.\n")
    assert "report.html" in process.stdout
    expected_csv = (directory / "statevar-run/variables.csv").read_text()
    assert (directory / "again.csv").read_text() == expected_csv


@pytest.mark.parametrize(
    ("x", "cause"), [(np.linspace(10, 50, 12), "Too few frames"), ([30] * 200, "Nothing moves")]
)
def test_run_is_undetermined_for_short_or_static_input(tmp_path, x, cause):
    np.save(tmp_path / "dot.npy", render_dot_frames(x))
    result = run_cli_json(tmp_path, "run", "dot.npy")
    assert (result["dimension"], result["verdict"]) == (None, "undetermined")
    assert cause in result["notes"][0]
    assert (result["time_unit"], result["frequencies_hz"]) == ("frame", None)


def test_run_refuses_to_overwrite_input_with_csv(tmp_path):
    np.save(tmp_path / "dot.npy", render_dot_frames(np.arange(10, 50)))
    assert "--csv" in run_cli(tmp_path, "run", "dot.npy", "--csv", "dot.npy", status=1).stderr
    assert len(np.load(tmp_path / "dot.npy")) == 40
