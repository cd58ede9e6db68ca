"""The classification of results, and the reuse of finished runs by cases.py and physics.py."""

import re
import shutil

import pytest
from cases import Case, classify_result, summarize_rows
from runner import FIRST_SEED
from scenes import Expected

from statevar.dimension.results import DimensionResult


@pytest.mark.parametrize(
    ("expected", "dimension", "verdict", "outcome"),
    [
        (Expected(4, 0), 4, "determined", "right"),
        (Expected(4, 1), 4, "determined", "miss"),
        (Expected(2, note="closed orbit"), 2, "determined", "miss"),
        (Expected(4), 2, "determined", "FALSE"),
        (Expected(4), 6, "determined", "FALSE"),
        (Expected(4), 2, "lower-bound", "miss"),
        (Expected(4, allows_lower_bound=True), 2, "lower-bound", "right"),
        (Expected(4, allows_lower_bound=True), 6, "lower-bound", "FALSE"),
        (Expected(3, allows_lower_bound=True, is_exact=False), 2, "determined", "FALSE"),
        (Expected(4), None, "undetermined", "miss"),
        (Expected(None), None, "undetermined", "right"),
        (Expected(None), 2, "lower-bound", "FALSE"),
    ],
)
def test_classify_result_compares_with_expected(expected, dimension, verdict, outcome):
    result = DimensionResult(
        dimension=dimension, verdict=verdict, is_second_order=True, reasons=[], notes=[]
    )
    assert classify_result(expected, result, angle_count=0) == outcome


@pytest.mark.parametrize(
    ("verdict", "outcome", "has_passed"),
    [("determined", "right", True), ("lower-bound", "miss", False), ("determined", "FALSE", False)],
)
def test_summarize_rows_fails_when_exact_count_falls(verdict, outcome, has_passed):
    cases = [
        Case("", Expected(4), 0, None),
        Case("", Expected(4, allows_lower_bound=True), 0, None),
    ]
    rows = [["", 4, 4, verdict, 0, 4, 0, outcome], ["", 4, 2, "lower-bound", 0, 4, 0, "right"]]
    text, result = summarize_rows(cases, rows)
    assert result is has_passed
    assert text.startswith(f"{int(has_passed)} exact (of 1 expected)")


def test_scripts_score_finished_run_without_rewriting_it(pendulum_run, run_script, tmp_path):
    """The demo video replaces apple.mov: it has the same dimension, but another frequency."""
    shutil.copytree(pendulum_run[0] / "statevar-run", tmp_path / f"apple.mov-{FIRST_SEED}" / "run")
    mtimes = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")}
    arguments = [tmp_path, "apple.mov", "--footage", tmp_path]
    process = run_script("cases.py", *arguments)
    assert "| apple.mov | 2 | 2 | determined | 0 |" in process.stdout, process.stderr
    process = run_script("physics.py", *arguments)
    assert re.search(r"apple.mov \| 0.4813 \| 0.78.* \*\*63\.\d+%\*\*", process.stdout), process
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.*")} == mtimes
