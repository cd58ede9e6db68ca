"""The interface that docs/commands.md, docs/python.md and docs/files.md document for 0.1.0.

A later release may add names, so the tables are checked as subsets. Removing or renaming an entry
is a breaking change. This module imports no statevar submodule.
"""

import inspect
import json
import re
import shutil
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest
from helpers import get_column, read_csv, run_cli, run_cli_json

import statevar

RUN_DIRECTORY = "statevar-run"

COMMAND_FLAGS = {
    "prepare": "--dir --json --seed --device --size --fps --crop --ignore --start --end --system "
    "--clips --frames --overwrite",
    "train-outer": "--dir --json --seed --device --bottleneck --epochs",
    "estimate-id": "--dir --json --seed --device",
    "train-inner": "--dir --json --seed --device --epochs --variant --beta --tag",
    "inspect": "--dir --json --seed --device --variant --tag --csv --metres-per-pixel --truth",
    "report": "--dir --json --seed --device",
    "run": "--dir --json --seed --device --size --fps --crop --ignore --start --end --system "
    "--clips --frames --overwrite --variant --beta --csv --metres-per-pixel",
    "apply": "--dir --json --seed --device --fps --start --end --variant --tag --csv "
    "--metres-per-pixel",
    "forecast": "--dir --json --seed --device --variant --tag --csv --metres-per-pixel --seconds "
    "--clip --frame --video",
    "status": "--dir --json",
}
# Each applies to every command that has the flag, except as COMMAND_DEFAULTS adds.
FLAG_DEFAULTS = {
    "--dir": "statevar-run",
    "--seed": "0",
    "--size": "64",
    "--clips": "300",
    "--frames": "100",
    "--bottleneck": "points",
}
COMMAND_DEFAULTS = {"train-inner": {"--variant": "hpi-vae"}, "run": {"--variant": "hpi-vae"}}
FLAG_CHOICES = {"--variant": "baseline pi-ae pi-vae hpi-vae", "--bottleneck": "points dense"}

UNDETERMINED_KEYS = "dimension verdict coordinates time_unit frequencies_hz decay_rates_per_s notes"
RESULT_KEYS = (
    f"{UNDETERMINED_KEYS} frequency_intervals_hz decay_intervals_per_s units equilibria lyapunov "
    "equations equation_terms model beta reconstruction_fvu estimate variances correlations"
)
# Every top-level key that 0.1.0 prints, of which docs/commands.md names most.
JSON_KEYS = {
    "prepare": "frames clips width height repeats steadied crop time_unit preview",
    "train-outer": "bottleneck steps reconstruction_fvu prediction_fvu processes resumed",
    "estimate-id": "estimate dimension pairs single_frames",
    "train-inner": "variant tag beta active_latents reconstruction_fvu resumed",
    "inspect": f"{RESULT_KEYS} csv",
    "report": "models report",
    "run": f"{RESULT_KEYS} csv report",
    "apply": "model frames left_out time_unit notes csv",
    "forecast": "model source clip frame time_unit duration trusted_for trusted_at_least notes "
    "csv video",
    "status": "next steps",
}
# The command, the key of an object or a collection of objects, and the keys of each object.
NESTED_JSON_KEYS = [
    ("run", "coordinates", "name kind"),
    ("run", "equilibria", "position stable"),
    ("run", "lyapunov", "exponent horizon chaotic"),
    ("inspect", "correlations", "variable r error_degrees"),
    ("report", "models", "dimension verdict"),
    ("status", "steps", "file command state checkpoint"),
]

FUNCTION_DEFAULTS = {
    "run": {
        "directory": "statevar-run",
        "fps": None,
        "size": 64,
        "crop": None,
        "ignore": (),
        "start": None,
        "end": None,
        "system": None,
        "clips": None,
        "frames": None,
        "variant": "hpi-vae",
        "beta": None,
        "metres_per_pixel": None,
        "overwrite": False,
        "seed": 0,
        "device": None,
    },
    "open_run": {"directory": "statevar-run", "variant": None, "tag": None},
}
POSITIONAL_PARAMETERS = {"run": ["footage", "directory"], "open_run": ["directory"]}
RESULT_ATTRIBUTES = (
    "dimension verdict notes time_unit equations model coordinates variables units source frame "
    "time clip frequencies decay_rates frequency_intervals decay_intervals directory"
)

# "path" is a dataset or a group, and "path@name" is an attribute. The root's path is empty.
ROOT_ATTRIBUTES = "@format_version @versions @created @settings @seed @id @made_from"
HDF5_NAMES = {
    "data.h5": "frames time clip split source number repeats @sources @time_unit @steadied "
    "view@size view@levels view@box view@ignored view@side view/scenery",
    "outer.h5": "fit/latents fit/importance fit/frame_error fit@variation fit/weights fit/history "
    "@processes @resumed",
    "dimension.h5": "pairs/levina_bickel@value pairs/levina_bickel@spread pairs/two_nn@value "
    "pairs/two_nn@spread pairs/moments@value pairs/moments@spread "
    "single_frames/levina_bickel@value single_frames/levina_bickel@spread "
    "single_frames/two_nn@value single_frames/two_nn@spread single_frames/moments@value "
    "single_frames/moments@spread",
    "inner-hpi-vae.h5": "fit/positions fit/is_angle fit/variance fit/active fit/sweep/positions "
    "fit/sweep/beta fit/sweep/motion_fvu fit@faint fit@mixing fit/weights fit/projection/centre "
    "fit/evidence/models/0@beta fit/velocity_variances fit/hamiltonian/coefficients "
    "fit/projection/matrix timeline left_out fit/misfit",
    "analysis-hpi-vae.h5": "time variables/q1 variables/dq1 variables/energy count@dimension "
    "count@verdict @kinds physics/states physics/chart/origin physics/chart/matrix "
    "physics/dynamics/coefficients physics/dynamics/resampled physics/dynamics/encoder "
    "physics/dynamics/poses physics/modes/frequencies physics/modes/decay_rates "
    "physics/modes/frequency_intervals physics/modes/decay_intervals physics/modes/equilibria "
    "physics/chaos@exponent physics/chaos/frames equations@terms variance sweep evidence "
    "@dimension @verdict input q1@units dq1@units energy@units time@units frequencies@units "
    "decay_rates@units frequency_intervals@units decay_intervals@units",
    "report.h5": "table/dimension table/beta table/reconstruction_fvu @models",
}
SIMULATION_HDF5_NAMES = {
    "data.h5": "truth/variables truth/overlays",
    "analysis-hpi-vae.h5": "scores",
}
NAMED_AXES = {
    "q1": ["frame"],
    "dq1": ["frame"],
    "energy": ["frame"],
    "time": ["frame"],
    "clip": ["frame"],
    "source": ["frame"],
    "number": ["frame"],
    "variance": ["latent"],
    "frequencies": ["mode"],
    "decay_rates": ["mode"],
    "frequency_intervals": ["mode", "end"],
    "decay_intervals": ["mode", "end"],
}


def parse_options(help_text):
    """Map each flag in `help_text` to its description, with wrapped lines joined."""
    options, flag = {}, None
    for line in help_text.splitlines():
        if match := re.match(r"[│\s*]{1,8}(--[a-z][a-z-]*)", line):
            flag = match[1]
        if flag:
            options[flag] = f"{options.get(flag, '')} {line.strip('│ ')}"
    return options


def find_missing_names(path, names):
    """Return those of the space-separated `names` that the HDF5 file at `path` lacks."""
    missing = []
    with h5py.File(path) as file:
        for name in names.split():
            object_path, _, attribute = name.partition("@")
            item = file.get(f"/{object_path}")
            if item is None or (attribute and attribute not in item.attrs):
                missing.append(name)
    return missing


@pytest.fixture(scope="module")
def video_directory(pendulum_run, tmp_path_factory):
    """A copy of the directory of `pendulum_run`, for commands that write to it."""
    return shutil.copytree(pendulum_run[0], tmp_path_factory.mktemp("contract") / "video")


@pytest.fixture(scope="module")
def video_path(video_directory):
    """The video that `pendulum_run` was trained on."""
    (path,) = video_directory.glob("*.mp4")
    return path


@pytest.fixture(scope="module")
def simulation_directory(variants_run, tmp_path_factory):
    """A copy of the directory of `variants_run`, for commands that write to it."""
    return shutil.copytree(variants_run, tmp_path_factory.mktemp("contract") / "simulation")


@pytest.fixture(scope="module")
def json_outputs(pendulum_run, video_directory, video_path, simulation_directory, tmp_path_factory):
    """The parsed --json output of each command."""
    empty_directory = tmp_path_factory.mktemp("contract")
    simulation = ["--system", "single-pendulum", "--clips", 10, "--frames", 40, "--size", 16]
    invocations = [
        (empty_directory, "prepare", *simulation),
        (empty_directory, "train-outer", "--epochs", 1),
        (empty_directory, "estimate-id"),
        (empty_directory, "train-inner", "--variant", "baseline", "--epochs", 1),
        (simulation_directory, "inspect", "--variant", "baseline", "--csv", "baseline.csv"),
        (video_directory, "report"),
        (video_directory, "apply", video_path, "--end", 2, "--csv", "applied.csv"),
        (video_directory, "forecast", "--seconds", 0.5),
        (video_directory, "status"),
    ]
    return {"run": pendulum_run[1]} | {each[1]: run_cli_json(*each) for each in invocations}


@pytest.fixture(scope="module")
def result(video_directory):
    """The `Result` of the run of `pendulum_run`."""
    return statevar.open_run(video_directory / RUN_DIRECTORY)


def test_main_help_lists_commands_and_flags(tmp_path):
    help_text = run_cli(tmp_path, "--help").stdout
    assert set(COMMAND_FLAGS) <= set(re.findall(r"^[│\s]+([a-z-]+)\s", help_text, re.MULTILINE))
    assert {"--version", "--install-completion"} <= parse_options(help_text).keys()


def test_version_flag_prints_version(tmp_path):
    assert re.match(r"statevar \d+\.\d+", run_cli(tmp_path, "--version").stdout)


@pytest.mark.parametrize("command", COMMAND_FLAGS)
def test_command_help_lists_flags_defaults_and_choices(command, tmp_path):
    help_text = run_cli(tmp_path, command, "--help").stdout
    options, flags = parse_options(help_text), COMMAND_FLAGS[command].split()
    assert set(flags) <= options.keys()
    defaults = FLAG_DEFAULTS | COMMAND_DEFAULTS.get(command, {})
    for flag in flags:
        if flag in defaults:
            assert re.search(rf"default: \(?{defaults[flag]}\)?\]", options[flag]), options[flag]
        if flag in FLAG_CHOICES:
            assert set(FLAG_CHOICES[flag].split()) <= set(re.findall(r"[\w-]+", options[flag]))
    assert f"Example: statevar {command}" in help_text


def test_dir_flag_defaults_to_environment_variable(pendulum_run, tmp_path):
    run_directory = str(pendulum_run[0] / RUN_DIRECTORY)
    output = run_cli(tmp_path, "status", "--json", STATEVAR_DIR=run_directory).stdout
    assert {step["state"] for step in json.loads(output)["steps"]} == {"done"}


@pytest.mark.parametrize(("arguments", "exit_status"), [(["estimate-id"], 1), (["forecast"], 2)])
def test_cli_exits_1_for_missing_stage_and_2_for_bad_usage(arguments, exit_status, tmp_path):
    process = run_cli(tmp_path, *arguments, status=exit_status)
    assert process.stderr
    assert not process.stdout


@pytest.mark.parametrize("command", JSON_KEYS)
def test_json_output_has_keys(json_outputs, command):
    assert set(JSON_KEYS[command].split()) <= json_outputs[command].keys()


@pytest.mark.parametrize(("command", "key", "nested_keys"), NESTED_JSON_KEYS)
def test_json_output_has_nested_keys(json_outputs, command, key, nested_keys):
    value = json_outputs[command][key]
    if isinstance(value, dict):
        value = [value] if key == "lyapunov" else list(value.values())
    assert value
    for item in value:
        assert set(nested_keys.split()) <= item.keys()


def test_run_json_has_keys_for_undetermined_footage(tmp_path):
    np.save(tmp_path / "still.npy", np.full((100, 16, 16, 3), 128, np.uint8))
    output = run_cli_json(tmp_path, "run", "still.npy", "--size", 16)
    assert set(UNDETERMINED_KEYS.split()) <= output.keys()
    assert (output["dimension"], output["verdict"]) == (None, "undetermined")
    assert (output["time_unit"], output["frequencies_hz"]) == ("frame", None)


def test_report_json_has_keys_for_several_runs(pendulum_run, tmp_path):
    for name in "first", "second":
        shutil.copytree(pendulum_run[0] / RUN_DIRECTORY, tmp_path / name)
    runs = run_cli_json(tmp_path, "report", "first", "second", "--dir", "both")["runs"]
    assert runs.keys() == {"first", "second"}
    for run in runs.values():
        assert {"dimension", "verdict"} <= run["models"]["hpi-vae"].keys()
    assert (tmp_path / "both/comparison.html").is_file()


def test_run_writes_files(pendulum_run):
    expected_names = {*HDF5_NAMES, "preview.png", "report.html", "variables.csv"}
    assert expected_names <= {path.name for path in (pendulum_run[0] / RUN_DIRECTORY).iterdir()}


@pytest.mark.usefixtures("json_outputs")
def test_forecast_writes_default_files(video_directory):
    for name in "forecast.csv", "forecast.mp4":
        assert (video_directory / RUN_DIRECTORY / name).stat().st_size > 0


@pytest.mark.usefixtures("json_outputs")
@pytest.mark.parametrize(
    "path", ["statevar-run/variables.csv", "applied.csv", "statevar-run/forecast.csv"]
)
def test_hpi_vae_csv_starts_with_columns(video_directory, path):
    header = list(read_csv(video_directory / path)[0])
    assert header[:6] == ["source", "frame", "time", "q1", "dq1", "energy"]


@pytest.mark.usefixtures("json_outputs")
def test_baseline_csv_starts_with_columns(simulation_directory):
    header = list(read_csv(simulation_directory / "baseline.csv")[0])
    assert header[:5] == ["source", "frame", "time", "z1", "z2"]


@pytest.mark.parametrize("name", FUNCTION_DEFAULTS)
def test_function_has_parameters_and_defaults(name):
    parameters = inspect.signature(getattr(statevar, name)).parameters
    positional = [key for key, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert positional[: len(POSITIONAL_PARAMETERS[name])] == POSITIONAL_PARAMETERS[name]
    defaults = {key: parameters[key].default for key in FUNCTION_DEFAULTS[name]}
    assert defaults == FUNCTION_DEFAULTS[name]


def test_api_raises_statevar_error_for_bad_input(tmp_path):
    with pytest.raises(statevar.StatevarError):
        statevar.open_run(tmp_path)
    with pytest.raises(statevar.StatevarError):
        statevar.run(tmp_path / "missing.mp4", tmp_path / "run")


def test_result_has_attributes(result):
    assert isinstance(result, statevar.Result)
    assert [name for name in RESULT_ATTRIBUTES.split() if not hasattr(result, name)] == []


def test_result_attributes_match_json_and_csv(result, pendulum_run):
    directory, output = pendulum_run
    for name in "dimension", "verdict", "notes", "time_unit", "equations", "model":
        assert getattr(result, name) == output[name]
    assert result.coordinates == {each["name"]: each["kind"] for each in output["coordinates"]}
    assert result.frequencies.tolist() == output["frequencies_hz"]
    assert result.decay_rates.tolist() == output["decay_rates_per_s"]
    assert result.frequency_intervals.tolist() == output["frequency_intervals_hz"]
    assert result.decay_intervals.tolist() == output["decay_intervals_per_s"]
    rows = read_csv(directory / RUN_DIRECTORY / "variables.csv")
    for name in "q1", "dq1", "energy":
        np.testing.assert_allclose(result.variables[name], get_column(rows, name), rtol=1e-6)
        assert name in result.units
    np.testing.assert_allclose(result.time, get_column(rows, "time"))
    np.testing.assert_array_equal(result.frame, get_column(rows, "frame"))
    assert len(result.source) == len(result.clip) == len(rows)


def test_result_apply_returns_attributes(result, video_path):
    applied = result.apply(video_path, fps=30, start=2, end=4)
    assert {"q1", "dq1", "energy"} <= applied.variables.keys()
    assert set(applied.source) == {video_path.name}
    assert applied.frame[0] == 60
    assert len(applied.time) == len(applied.frame) == len(applied.variables["q1"])
    assert isinstance(applied.notes, list)


def test_result_forecast_returns_attributes(result):
    forecast = result.forecast(2.0, clip=0, frame=100)
    assert {"q1", "dq1", "energy"} <= forecast.variables.keys()
    assert forecast.time[[0, -1]] == pytest.approx([100 / 30, 100 / 30 + 2])
    assert len(forecast.time) == len(forecast.variables["q1"])
    assert isinstance(forecast.notes, list)


def test_result_report_returns_page_path(result):
    page_path = result.directory / "report.html"
    page_path.unlink()
    assert result.report() == page_path
    assert page_path.is_file()


def test_hamiltonian_accepts_velocities_momenta_or_neither(result):
    hamiltonian = result.hamiltonian()
    q, dq = result.variables["q1"][:, None], result.variables["dq1"][:, None]
    energy = hamiltonian(q, dq=dq)
    np.testing.assert_allclose(energy, result.variables["energy"], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(hamiltonian(q, p=hamiltonian.momentum(q, dq)), energy, atol=1e-9)
    np.testing.assert_allclose(hamiltonian(q), hamiltonian(q, dq=np.zeros_like(q)))
    assert hamiltonian.mass(q).shape == (len(q), 1, 1)


def test_hamiltonian_raises_statevar_error_for_baseline(simulation_directory):
    baseline = statevar.open_run(simulation_directory / RUN_DIRECTORY, variant="baseline")
    with pytest.raises(statevar.StatevarError):
        baseline.hamiltonian()


@pytest.mark.parametrize("file_name", HDF5_NAMES)
def test_hdf5_file_has_names(pendulum_run, file_name):
    names = f"{ROOT_ATTRIBUTES} {HDF5_NAMES[file_name]}"
    assert find_missing_names(pendulum_run[0] / RUN_DIRECTORY / file_name, names) == []


@pytest.mark.parametrize("file_name", SIMULATION_HDF5_NAMES)
def test_simulation_hdf5_file_has_names(variants_run, file_name):
    path = variants_run / RUN_DIRECTORY / file_name
    assert find_missing_names(path, SIMULATION_HDF5_NAMES[file_name]) == []


def test_hdf5_datasets_have_shapes(pendulum_run):
    directory = pendulum_run[0] / RUN_DIRECTORY
    with h5py.File(directory / "data.h5") as file:
        frames = file["frames"]
        frame_count, height, width, channel_count = frames.shape
        assert (frames.dtype, channel_count, height % 4, width % 4) == (np.uint8, 3, 0, 0)
        assert frames.chunks == (1, height, width, 3)
        assert {0, 1, 2} <= set(file["split"][...].tolist()) <= {0, 1, 2, 3}
    with h5py.File(directory / "outer.h5") as file:
        assert file["fit/latents"].shape == (frame_count, 32)
    with h5py.File(directory / "inner-hpi-vae.h5") as file:
        assert file["fit/positions"].shape == (frame_count, len(file["fit/active"]))
    with h5py.File(directory / "analysis-hpi-vae.h5") as file:
        assert file["physics/states"].shape == (frame_count, 2)


def test_analysis_file_has_named_axes(pendulum_run):
    with h5py.File(pendulum_run[0] / RUN_DIRECTORY / "analysis-hpi-vae.h5") as file:
        axes = {name: [axis.keys()[0] for axis in file[name].dims] for name in NAMED_AXES}
    assert axes == NAMED_AXES


def test_checkpoint_file_has_names(variants_run, tmp_path):
    shutil.copy(variants_run / RUN_DIRECTORY / "data.h5", tmp_path)
    checkpoint_path, deadline = tmp_path / "checkpoint-outer.h5", time.monotonic() + 120
    command = [sys.executable, "-m", "statevar", "train-outer", "--dir", tmp_path]
    with subprocess.Popen(command) as process:
        try:
            while not checkpoint_path.exists():
                assert process.poll() is None, "train-outer exited without a checkpoint"
                assert time.monotonic() < deadline, "train-outer wrote no checkpoint in 120 s"
                time.sleep(0.01)
        finally:
            process.kill()
    assert find_missing_names(checkpoint_path, f"{ROOT_ATTRIBUTES} entries") == []
