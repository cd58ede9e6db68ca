"""`inspect --truth` with the tables that other programs export."""

import shutil
from pathlib import Path

import openpyxl
import pytest
from helpers import get_column, read_csv, run_cli, run_cli_json

RELEASED_DIRECTORY = Path(__file__).parent.parent / "data/format-1"
ROWS = read_csv(RELEASED_DIRECTORY / "expected/points/inspect-hpi-vae.csv")
SAMPLES = list(zip(*(get_column(ROWS, name) for name in ("time", "q1", "dq1")), strict=True))
INSPECT_ARGUMENTS = ["inspect", "--variant", "hpi-vae", "--truth"]


@pytest.fixture
def directory(tmp_path):
    shutil.copytree(RELEASED_DIRECTORY / "points", tmp_path / "statevar-run")
    return tmp_path


def assert_matches(result, expected):
    correlations = result["correlations"]
    assert {name: match["variable"] for name, match in correlations.items()} == expected
    assert all(match["r"] > 0.999 for match in correlations.values())


def test_inspect_scores_each_mass_of_windows_1252_export(directory):
    lines = [f"{t:.3f};{q:.1f}°;{dq:.1f}°;ok".replace(".", ",") for t, q, dq in SAMPLES]
    text = "\r\n".join(["#multi:", ";Körper A;Körper B;", "t;Größe;Größe;Notiz", *lines])
    (directory / "tracker.txt").write_bytes(text.encode("cp1252"))
    result = run_cli_json(directory, *INSPECT_ARGUMENTS, "tracker.txt")
    assert_matches(result, {"Körper A: Größe": "q1", "Körper B: Größe": "dq1"})
    assert "Not scored in tracker.txt: 'Körper B: Notiz' (no numbers)." in result["notes"]


def test_inspect_scores_each_run_of_workbook(directory):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Data")
    sheet.append(["Time (s) Run #1", "x (m) Run #1", "Time (ms) Run #2", "v (m/s) Run #2"])
    for (t, q, _), (later_t, _, dq) in zip(SAMPLES[:120], SAMPLES[120:], strict=True):
        sheet.append([t, q, 1000 * later_t, dq])
    workbook.save(directory / "runs.xlsx")
    result = run_cli_json(directory, *INSPECT_ARGUMENTS, "runs.xlsx")
    assert_matches(result, {"x (m) Run #1": "q1", "v (m/s) Run #2": "dq1"})


def test_inspect_refuses_unlabelled_milliseconds(directory):
    lines = [f"{1000 * t:.0f},{q}" for t, q, _ in SAMPLES]
    (directory / "sensor.csv").write_text("\n".join(["time,x", *lines]))
    error = run_cli(directory, *INSPECT_ARGUMENTS, "sensor.csv", status=1).stderr
    assert "0 to 7967 seconds, and pendulum.mp4 0 to 7.967 seconds" in " ".join(error.split())
