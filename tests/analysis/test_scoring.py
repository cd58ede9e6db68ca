"""Scoring of learned variables against a ground-truth table."""

import numpy as np
import pytest

from statevar.analysis.scoring import score_ground_truth
from statevar.inputs.tables.ground_truth import FrameTimes, read_ground_truth


def compute_true_angle(time, source):
    return (9 if source == "a.mp4" else -4) * time + np.sin(5 * time)


def test_score_ground_truth_matches_wrapped_degrees_per_video(tmp_path):
    lines = [
        f"{name},{t},{np.degrees(compute_true_angle(t, name)) % 360},{3 * np.cos(t)}"
        for name in ("b.mp4", "a.mp4")
        for t in np.arange(0.5, 3, 0.007)
    ]
    (tmp_path / "sensor.csv").write_text("\n".join(["source,t,encoder,gyro", *lines]))
    time, sources = np.tile(np.arange(100) / 30, 2), ["a.mp4"] * 100 + ["b.mp4"] * 100
    ground_truth = read_ground_truth(
        tmp_path / "sensor.csv", FrameTimes(sources=sources, time=time)
    )
    angle = np.array(list(map(compute_true_angle, time, sources, strict=True)))
    learned = {"q1": np.angle(np.exp(1j * (1 - angle))), "dq1": np.cos(time)}
    encoder, gyro = score_ground_truth(learned, ["q1"], ground_truth).list_best_matches()
    assert encoder == ("encoder", "q1", pytest.approx(1), pytest.approx(0, abs=0.02))
    assert gyro == ("gyro", "dq1", pytest.approx(1), None)


def test_score_ground_truth_does_not_match_constant_to_angle(tmp_path):
    time = np.arange(480) / 30
    (tmp_path / "sensor.csv").write_text("\n".join(["t,T (K)", *(f"{t},293.1" for t in time)]))
    frames = FrameTimes(sources=["a.mp4"] * len(time), time=time)
    ground_truth = read_ground_truth(tmp_path / "sensor.csv", frames)
    scores = score_ground_truth({"q1": 0.3 * np.cos(5 * time)}, ["q1"], ground_truth)
    assert scores.list_best_matches() == [("T (K)", "q1", 0, None)]
