"""Alignment of ground-truth tables with the frames of a run."""

import numpy as np
import pytest

from statevar.errors import StatevarError
from statevar.inputs.tables.ground_truth import FrameTimes, read_ground_truth

TIME = np.arange(240) / 30


def write_and_align_table(tmp_path, lines, sources=("a.mp4",), time=TIME, is_trimmed=False):
    (tmp_path / "sensor.csv").write_text("\n".join(lines), encoding="utf-8")
    frames = FrameTimes(
        sources=np.repeat(sources, len(time)).tolist(),
        time=np.tile(time, len(sources)),
        is_trimmed=is_trimmed,
    )
    return read_ground_truth(tmp_path / "sensor.csv", frames)


def format_lines(times):
    return ["time,x", *(f"{t},{index}" for index, t in enumerate(times))]


@pytest.mark.parametrize(("start", "end"), [(0, 8), (-60, 8), (0, 30), (3.01, 4.01), (6.01, 20)])
def test_read_ground_truth_interpolates_frames_that_table_covers(tmp_path, start, end):
    lines = ["t,x", *(f"{t},{2 * t}" for t in np.linspace(start, end, 500))]
    ground_truth = write_and_align_table(tmp_path, lines)
    expected = np.where((start <= TIME) & (end >= TIME), 2 * TIME, np.nan)
    np.testing.assert_allclose(ground_truth.columns["x"].interpolate_values(), expected, atol=1e-9)
    assert not ground_truth.notes


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (np.rint(1000 * TIME), "0 to 7967 .*milliseconds"),
        (range(240), "0 to 239 .*frame numbers"),
        (range(30), "0 to 29 .*frame numbers"),
        (np.arange(0, 60.1, 0.25), "0 to 60 .*another recording"),
        (np.linspace(0, 0.13, 99), "0 to 0.13 .*minutes"),
        ([f"00:00:{i // 30:02}:{i % 30:02}" for i in range(240)], "0 to 7 .*time codes"),
        ([f"10:00:0{i}" for i in range(8)], "36000 to 36007 .*clock times"),
        ([f"2026-03-01T10:00:0{i}Z" for i in range(8)], "36000 to 36007 .*clock times"),
        (1.7e9 + np.arange(8), "1700000000 to 1700000007 .*clock times"),
        ([7.8, 7.9, 8.0], "7.8 to 8 .*covers 6 frames"),
    ],
)
def test_read_ground_truth_states_both_spans_of_mismatch(tmp_path, times, cause):
    with pytest.raises(StatevarError, match=cause) as error:
        write_and_align_table(tmp_path, format_lines(times))
    assert "a.mp4 0 to 7.967 seconds" in str(error.value)


def test_read_ground_truth_accepts_long_table_for_trimmed_video(tmp_path):
    lines = format_lines(np.arange(0, 100, 0.1))
    assert write_and_align_table(tmp_path, lines, is_trimmed=True).columns
    with pytest.raises(StatevarError, match="frame numbers"):
        write_and_align_table(tmp_path, format_lines(range(3000)), time=2 * TIME, is_trimmed=True)


def test_read_ground_truth_notes_unscored_runs_and_columns(tmp_path):
    lines = ["t,x,comment,t,x", *(f"{t},{t},up,{100 + t},{t}" for t in TIME)]
    ground_truth = write_and_align_table(tmp_path, lines)
    assert list(ground_truth.columns) == ["Run 1: x"]
    (note,) = ground_truth.notes
    assert all(text in note for text in ("'Run 1: comment'", "'Run 2: x'", "spans 100 to 107.9"))
    assert str(tmp_path) not in note


@pytest.mark.parametrize(
    ("names", "sources"),
    [
        (["a", "'=b.mp4"], ["a.mp4", "=b.mp4"]),
        (["day1/take.mp4", "day2/take.mp4"], ["day1/take.mp4", "day2/take.mp4"]),
        (["day1\\take.mp4", "day2/take"], ["day1/take.mp4", "day2/take.mp4"]),
        (["take.mp4", "./day2/take.mp4"], ["take.mp4", "day2/take.mp4"]),
        (["/data/a.mp4", "b.mp4"], ["a.mp4", "day2/b.mp4"]),
    ],
)
def test_read_ground_truth_matches_source_names(tmp_path, names, sources):
    lines = [f"{name},{t},{k}" for t in TIME for k, name in enumerate([*names, "c.mp4"])]
    ground_truth = write_and_align_table(tmp_path, ["source,t,x", *lines], sources)
    values = ground_truth.columns["x"].interpolate_values()
    np.testing.assert_array_equal(values, np.repeat([0, 1], len(TIME)))
    assert "'c.mp4' (not in the run)" in ground_truth.notes[0]


@pytest.mark.parametrize(
    ("lines", "sources", "cause"),
    [
        (["t,x", "0,1", "1,2"], ["a.mp4", "b.mp4"], "`source` column"),
        (["t,x", "0,1", "1,2", "0,3", "1,4"], ["a.mp4"], "same times"),
        (["source,t,x", "b,0,1"], ["a.mp4"], "such as 'b'"),
        (["source,t,x", "a.mp4,0,1"], ["1/a.mp4", "2/a.mp4"], "both 1/a.mp4 and 2/a.mp4"),
        (["source,t,x", "1/a.mp4,0,1", "2/a.mp4,1,1"], ["a.mp4"], "both match a.mp4"),
    ],
)
def test_read_ground_truth_names_cause_of_misalignment(tmp_path, lines, sources, cause):
    with pytest.raises(StatevarError, match=cause):
        write_and_align_table(tmp_path, lines, sources)


def test_read_ground_truth_accepts_long_log_with_stated_unit(tmp_path):
    (path := tmp_path / "log.csv").write_text(
        "time (s),x\n" + "".join(f"{i / 20},{i}\n" for i in range(6000))
    )
    time = np.arange(90) / 30
    column = read_ground_truth(path, FrameTimes(sources=["a.mp4"] * 90, time=time)).columns["x"]
    np.testing.assert_allclose(column.interpolate_values(), 20 * time)
