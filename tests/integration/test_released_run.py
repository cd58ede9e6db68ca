"""Run directories that statevar 0.1.0 wrote (HDF5 format version 1) still open and agree.

tests/data/format-1/README.md describes the data. This module imports no statevar submodule.
"""

import hashlib
import json
import shutil
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
from helpers import get_column, read_csv, run_cli_json

import statevar

RELEASED_DIRECTORY = Path(__file__).parent.parent / "data/format-1"
EXPECTED_DIRECTORY = RELEASED_DIRECTORY / "expected"

MODEL_FLAGS = {
    "baseline": ["--variant", "baseline"],
    "pi-ae": ["--variant", "pi-ae"],
    "pi-vae": ["--variant", "pi-vae"],
    "hpi-vae": ["--variant", "hpi-vae"],
    "pi-vae-b30": ["--variant", "pi-vae", "--tag", "b30"],
}
INSPECTED_MODELS = [
    ("points", "baseline"),
    ("points", "pi-ae"),
    ("points", "hpi-vae"),
    ("points", "pi-vae-b30"),
    ("dense", "pi-ae"),
]
INSPECT_FLAGS = {"pi-vae-b30": ["--metres-per-pixel", 0.002]}
# For each run: the file that was being trained, its dataset in resumed.npy, and the command.
INTERRUPTED_COMMANDS = {
    "points": (
        "inner-pi-vae-killed.h5",
        "fit/positions",
        ["train-inner", "--variant", "pi-vae", "--beta", 100, "--tag", "killed", "--epochs", 60],
    ),
    "dense": ("outer.h5", "fit/latents", ["train-outer", "--bottleneck", "dense", "--epochs", 2]),
}

# Each is a fraction of the largest magnitude in the expected column or array.
STORED_TOLERANCE = 1e-6  # the CSV has seven significant digits
FLOAT32_TOLERANCE = 1e-4  # a network's output depends on the CPU's rounding
ESTIMATE_TOLERANCE = 1e-2  # an estimate that a later release may refine


@pytest.fixture
def working_directory(tmp_path):
    """A writable copy of the released runs and their video."""
    ignore = shutil.ignore_patterns("expected")
    return shutil.copytree(RELEASED_DIRECTORY, tmp_path / "released", ignore=ignore)


def read_expected_json(run_name, name):
    """Return what 0.1.0 printed for the command `name` on the run `run_name`."""
    return json.loads((EXPECTED_DIRECTORY / run_name / f"{name}.json").read_text())


def read_expected_rows(run_name, name):
    """Return the rows of the CSV that 0.1.0 wrote for the command `name` on the run `run_name`."""
    return read_csv(EXPECTED_DIRECTORY / run_name / f"{name}.csv")


def hash_files(directory, *patterns):
    """Map the name of each file in `directory` that matches one of `patterns` to its SHA-256."""
    paths = (path for pattern in patterns for path in directory.glob(pattern))
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def assert_files_unchanged(run_directory, *, rewritten=()):
    """Assert that each released HDF5 file, except those in `rewritten`, has its original bytes."""
    expected = hash_files(RELEASED_DIRECTORY / run_directory.name, "*.h5")
    actual = hash_files(run_directory, "*.h5")
    assert expected
    assert {name for name in expected if actual.get(name) != expected[name]} <= set(rewritten)


def assert_json_matches(actual, expected, tolerance=STORED_TOLERANCE, path="$"):
    """Assert that `actual` has every value of `expected`. It may add keys and reword `notes`."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            if key == "notes":
                assert isinstance(actual[key], list), f"{path}.notes"
                assert actual[key] or not value, f"{path}.notes is empty"
            else:
                assert_json_matches(actual[key], value, tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_json_matches(actual[index], value, tolerance, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=1e-9), path
    else:
        assert actual == expected, path


def assert_array_matches(actual, expected, tolerance, name):
    """Assert equal NaN positions, and values within `tolerance` of the largest of `expected`."""
    assert np.shape(actual) == np.shape(expected), name
    amplitude = np.abs(np.nan_to_num(expected)).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * amplitude, err_msg=name)


def assert_variables_match(time, variables, expected_rows, tolerance):
    """Assert that `time` and `variables` have the numeric columns of `expected_rows`."""
    assert_array_matches(time, get_column(expected_rows, "time"), STORED_TOLERANCE, "time")
    for name in list(expected_rows[0])[3:]:
        assert_array_matches(variables[name], get_column(expected_rows, name), tolerance, name)


def assert_csv_matches(path, expected_rows, tolerance):
    """Assert that the CSV at `path` starts with the columns of `expected_rows`."""
    rows, header = read_csv(path), list(expected_rows[0])
    assert list(rows[0])[: len(header)] == header
    for name in "source", "frame":
        assert [row[name] for row in rows] == [row[name] for row in expected_rows]
    variables = {name: get_column(rows, name) for name in header[3:]}
    assert_variables_match(get_column(rows, "time"), variables, expected_rows, tolerance)


def read_datasets(path):
    """Map the path of each dataset in the HDF5 file at `path` to its values."""
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {name: file[name][...] for name in names if isinstance(file[name], h5py.Dataset)}


@pytest.mark.parametrize("run_name", ["points", "dense"])
def test_status_returns_released_states(working_directory, run_name):
    # Without report.html, status calls report.h5 missing and does not read it.
    (working_directory / run_name / "report.html").touch()
    output = run_cli_json(working_directory, "status", "--dir", run_name)
    assert_json_matches(output, read_expected_json(run_name, "status"))
    assert_files_unchanged(working_directory / run_name)


@pytest.mark.parametrize(("run_name", "model"), INSPECTED_MODELS)
def test_inspect_returns_stored_result(working_directory, run_name, model):
    flags = [*MODEL_FLAGS[model], *INSPECT_FLAGS.get(model, []), "--csv", "output.csv"]
    output = run_cli_json(working_directory, "inspect", "--dir", run_name, *flags)
    expected = read_expected_json(run_name, f"inspect-{model}")
    # The scores may be computed again, and then depend on the CPU's rounding.
    assert_json_matches(output["correlations"], expected.pop("correlations"), FLOAT32_TOLERANCE)
    assert_json_matches(output, expected)
    expected_rows = read_expected_rows(run_name, f"inspect-{model}")
    assert_csv_matches(working_directory / "output.csv", expected_rows, STORED_TOLERANCE)
    assert_files_unchanged(working_directory / run_name, rewritten=[f"analysis-{model}.h5"])


def test_inspect_reuses_stored_physics(working_directory):
    """A refit gives the released values too, so only a modified value shows that it was read."""
    with h5py.File(working_directory / "points/analysis-hpi-vae.h5", "r+") as file:
        file["physics/modes/frequencies"][0] = 1.25
    output = run_cli_json(working_directory, "inspect", "--dir", "points", *MODEL_FLAGS["hpi-vae"])
    assert output["frequencies_hz"] == [1.25]


def test_inspect_analyzes_uninspected_model_and_report_includes_it(working_directory):
    run_directory = working_directory / "points"
    assert not (run_directory / "analysis-pi-vae.h5").exists()
    # With no --variant, inspect selects the model that was trained last.
    output = run_cli_json(working_directory, "inspect", "--dir", "points", "--csv", "output.csv")
    expected = read_expected_json("points", "inspect-pi-vae")
    assert expected.keys() <= output.keys()
    # The other values are fitted by this inspect, and a later release may refine them.
    for key in "model", "dimension", "verdict", "coordinates", "units", "beta", "estimate":
        assert_json_matches(output[key], expected[key], path=key)
    del expected["variances"]["dq1"]  # 0.1.0 rescaled it, and did not store it
    # pi-vae now gets the refinement that 0.1.0 gave only to hpi-vae.
    expected["frequencies_hz"] = read_expected_json("points", "inspect-hpi-vae")["frequencies_hz"]
    for key in "frequencies_hz", "variances", "reconstruction_fvu":
        assert_json_matches(output[key], expected[key], ESTIMATE_TOLERANCE, key)
    assert_array_matches(
        get_column(read_csv(working_directory / "output.csv"), "q1"),
        get_column(read_expected_rows("points", "inspect-hpi-vae"), "q1"),
        ESTIMATE_TOLERANCE,
        "q1",
    )

    output = run_cli_json(working_directory, "report", "--dir", "points")
    assert_json_matches(output, read_expected_json("points", "report"))
    page = (run_directory / "report.html").read_text(encoding="utf-8")
    assert [model for model in MODEL_FLAGS if model not in page] == []
    assert_files_unchanged(run_directory, rewritten=["report.h5"])


def test_report_returns_released_result_for_simulation(working_directory):
    output = run_cli_json(working_directory, "report", "--dir", "dense")
    assert_json_matches(output, read_expected_json("dense", "report"))
    assert "pi-ae" in (working_directory / "dense/report.html").read_text(encoding="utf-8")
    assert_files_unchanged(working_directory / "dense", rewritten=["report.h5"])


@pytest.mark.parametrize("model", ["hpi-vae", "baseline", "pi-vae-b30"])
def test_apply_returns_released_variables(working_directory, model):
    flags = [*MODEL_FLAGS[model], "--start", 1, "--end", 5, "--csv", "output.csv"]
    output = run_cli_json(working_directory, "apply", "pendulum.mp4", "--dir", "points", *flags)
    assert_json_matches(output, read_expected_json("points", f"apply-{model}"))
    expected_rows = read_expected_rows("points", f"apply-{model}")
    assert_csv_matches(working_directory / "output.csv", expected_rows, FLOAT32_TOLERANCE)
    assert_files_unchanged(working_directory / "points")


def test_forecast_returns_released_trajectory_and_video(working_directory):
    flags = [*MODEL_FLAGS["hpi-vae"], "--seconds", 2, "--clip", 0, "--frame", 100]
    flags += ["--csv", "output.csv", "--video", "output.mp4"]
    output = run_cli_json(working_directory, "forecast", "--dir", "points", *flags)
    expected = read_expected_json("points", "forecast-hpi-vae")
    assert_json_matches(output, expected, ESTIMATE_TOLERANCE)
    expected_rows = read_expected_rows("points", "forecast-hpi-vae")
    assert_csv_matches(working_directory / "output.csv", expected_rows, ESTIMATE_TOLERANCE)
    assert_files_unchanged(working_directory / "points")

    with av.open(str(working_directory / "output.mp4")) as video:
        frames = np.array([frame.to_ndarray(format="gray") for frame in video.decode(video=0)])
    assert len(frames) == len(expected_rows)
    # The footage is on the left, and the old decoder's rendering of the forecast on the right.
    width = (frames.shape[2] - 4) // 2
    motion = frames - frames.mean(axis=0)
    assert np.corrcoef(motion[..., :width].ravel(), motion[..., -width:].ravel())[0, 1] > 0.9


@pytest.mark.parametrize(("run_name", "model"), INSPECTED_MODELS)
def test_open_run_returns_stored_result(working_directory, run_name, model):
    keywords = dict(zip(["variant", "tag"], MODEL_FLAGS[model][1::2], strict=False))
    result = statevar.open_run(working_directory / run_name, **keywords)
    expected = read_expected_json(run_name, f"inspect-{model}")
    for name in "model", "dimension", "verdict", "time_unit", "equations":
        assert getattr(result, name) == expected[name]
    assert expected["units"].items() <= result.units.items()
    assert_json_matches(result.frequencies.tolist(), expected["frequencies_hz"])
    assert_json_matches(result.decay_rates.tolist(), expected["decay_rates_per_s"])
    expected_rows = read_expected_rows(run_name, f"inspect-{model}")
    assert_variables_match(result.time, result.variables, expected_rows, STORED_TOLERANCE)
    assert_files_unchanged(working_directory / run_name)


def test_hamiltonian_returns_released_energy(working_directory):
    hamiltonian = statevar.open_run(working_directory / "points", variant="hpi-vae").hamiltonian()
    rows = read_expected_rows("points", "inspect-hpi-vae")
    q = get_column(rows, "q1")[:, None]
    dq = get_column(rows, "dq1")[:, None]
    energy = get_column(rows, "energy")
    assert np.isfinite(energy).all()
    assert_array_matches(hamiltonian(q, dq=dq), energy, FLOAT32_TOLERANCE, "H(q, dq)")
    momentum = hamiltonian.momentum(q, dq)
    assert_array_matches(hamiltonian(q, p=momentum), energy, FLOAT32_TOLERANCE, "H(q, p)")


def test_result_apply_and_forecast_return_released_variables(working_directory):
    result = statevar.open_run(working_directory / "points", variant="hpi-vae")
    applied = result.apply(working_directory / "pendulum.mp4", start=1, end=5)
    expected_rows = read_expected_rows("points", "apply-hpi-vae")
    assert_variables_match(applied.time, applied.variables, expected_rows, FLOAT32_TOLERANCE)
    forecast = result.forecast(2, clip=0, frame=100)
    expected_rows = read_expected_rows("points", "forecast-hpi-vae")
    assert_variables_match(forecast.time, forecast.variables, expected_rows, ESTIMATE_TOLERANCE)
    assert_files_unchanged(working_directory / "points")


def test_estimate_id_returns_released_estimate(working_directory):
    output = run_cli_json(working_directory, "estimate-id", "--dir", "points")
    released_estimate = read_expected_json("points", "inspect-hpi-vae")["estimate"]
    assert output["estimate"] == pytest.approx(released_estimate, rel=ESTIMATE_TOLERANCE)
    assert_files_unchanged(working_directory / "points", rewritten=["dimension.h5"])


@pytest.mark.parametrize("run_name", ["points", "dense"])
def test_train_inner_trains_on_released_outer_model(working_directory, run_name):
    flags = ["--dir", run_name, "--variant", "baseline", "--tag", "new", "--epochs", 40]
    assert run_cli_json(working_directory, "train-inner", *flags)["reconstruction_fvu"] < 0.5
    result = statevar.open_run(working_directory / run_name)  # inspects the new model
    assert (result.model, result.dimension) == ("baseline-new", 2)
    assert_files_unchanged(working_directory / run_name)


@pytest.mark.parametrize("run_name", INTERRUPTED_COMMANDS)
def test_training_resumes_or_discards_released_checkpoint(working_directory, run_name):
    file_name, dataset_name, command = INTERRUPTED_COMMANDS[run_name]
    run_directory, checkpoint_name = working_directory / run_name, f"checkpoint-{file_name}"
    control_directory = shutil.copytree(run_directory, working_directory / "control")
    (control_directory / checkpoint_name).unlink()
    assert not run_cli_json(working_directory, *command, "--dir", "control")["resumed"]
    resumed = run_cli_json(working_directory, *command, "--dir", run_name)["resumed"]
    assert not (run_directory / checkpoint_name).exists()

    actual = read_datasets(run_directory / file_name)
    expected = read_datasets(control_directory / file_name)
    assert actual.keys() == expected.keys()
    differing = [name for name in expected if actual[name].tobytes() != expected[name].tobytes()]
    if resumed and differing:
        # The steps before the checkpoint have the rounding of the CPU that wrote it, which training
        # amplifies. On another CPU, the reference is what 0.1.0 got from the same checkpoint.
        released = np.load(EXPECTED_DIRECTORY / run_name / "resumed.npy")
        assert_array_matches(actual[dataset_name], released, FLOAT32_TOLERANCE, dataset_name)
    else:
        assert differing == []
