"""Each result is computed once, stored with its configuration, and then only read."""

import json
from dataclasses import replace

import h5py
import pytest
from helpers import read_run_files, run_cli

import statevar
from statevar.analysis.forecast import Forecaster
from statevar.dimension.config import EstimatorConfig
from statevar.keypoints import preprocessing
from statevar.stages.estimate_id import estimate_id
from statevar.storage.run_directory import RunDirectory
from statevar.training.step import TrainingStep


def test_report_forecast_and_apply_fit_nothing_again(pendulum_run_copy, monkeypatch):
    def fail(*_, **__):
        pytest.fail("a stored result was computed again")

    monkeypatch.setattr(TrainingStep, "__init__", fail)
    monkeypatch.setattr(Forecaster, "run_backtest", fail)
    monkeypatch.setattr(preprocessing, "_fit_projection", fail)
    result = statevar.open_run(pendulum_run_copy / "statevar-run")
    assert 'id="forecast"' in result.report().read_text()
    assert len(result.forecast(1).time) == 31
    assert len(result.apply(next(pendulum_run_copy.glob("*.mp4")), end=1).time) == 31


def test_second_run_modifies_no_file(pendulum_run_copy):
    expected_files = read_run_files(pendulum_run_copy)
    process = run_cli(pendulum_run_copy, "run", next(pendulum_run_copy.glob("*.mp4")).name)
    assert process.stderr == "Next: open the report in a browser\n"
    assert read_run_files(pendulum_run_copy) == expected_files


def test_run_of_renamed_video_updates_report_without_training(pendulum_run_copy):
    next(pendulum_run_copy.glob("*.mp4")).rename(pendulum_run_copy / "renamed.mp4")
    assert "Training" not in run_cli(pendulum_run_copy, "run", "renamed.mp4").stderr
    assert "renamed.mp4" in (pendulum_run_copy / "statevar-run/report.html").read_text()


def test_stage_uses_and_stores_its_config(pendulum_run_copy):
    directory = RunDirectory(pendulum_run_copy / "statevar-run")
    config = replace(EstimatorConfig(), sample_count_range=(60, 60))
    assert estimate_id(directory, config=config).pairs.point_count <= 60
    with h5py.File(directory.path / "dimension.h5") as file:
        assert json.loads(file.attrs["config"])["EstimatorConfig"]["sample_count_range"] == [60, 60]


def test_verbose_flag_logs_decisions(pendulum_run_copy):
    arguments = ["apply", next(pendulum_run_copy.glob("*.mp4")), "--end", 1, "--csv", "a.csv"]
    assert "statevar.inputs." not in run_cli(pendulum_run_copy, *arguments).stderr
    assert "statevar.inputs." in run_cli(pendulum_run_copy, *arguments, "--verbose").stderr
