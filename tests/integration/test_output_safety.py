"""No command replaces a file of the user's, or puts private content on a page."""

import base64
import io
import re
import resource
import shutil
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
import xarray
from helpers import DOT_FRAMES, get_column, read_csv, run_cli, run_cli_json, write_video
from PIL import Image

import statevar
from statevar.options import PrepareOptions
from statevar.stages.prepare import prepare_dataset
from statevar.storage.run_directory import RunDirectory

RELEASED_DIRECTORY = Path(__file__).parent.parent / "data/format-1"
MODEL_FLAGS = ["--dir", "points", "--variant", "hpi-vae"]
USER_TABLE = "source,frame,time,angle\r\npendulum.mp4,0,0,0.5\r\n"


@pytest.fixture
def directory(tmp_path):
    """A working directory with a trained run, `points`, and its video."""
    shutil.copytree(RELEASED_DIRECTORY / "points", tmp_path / "points")
    shutil.copy(RELEASED_DIRECTORY / "pendulum.mp4", tmp_path)
    return tmp_path


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_user_file(path):
    """Write a valid file of the type that the suffix of `path` names."""
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["measurements"], file.attrs["format_version"] = [1.0, 2.0], 1
    elif path.suffix == ".png":
        Image.new("RGB", (4, 4)).save(path)
    elif path.suffix == ".mp4":
        write_video(path, DOT_FRAMES[:3])
    else:
        path.write_text(
            "<!doctype html><title>Notes</title>" if path.suffix == ".html" else USER_TABLE
        )


def assert_refused(directory, filename, *arguments):
    """Assert that the command names `filename`, and fails before it does any work."""
    expected_files = read_files(directory)
    (message,) = run_cli(directory, *arguments, status=1).stderr.splitlines()
    assert filename in message
    assert read_files(directory) == expected_files


@pytest.mark.parametrize(
    ("filename", "arguments"),
    [
        ("sensor.csv", ["inspect", *MODEL_FLAGS, "--csv", "sensor.csv"]),
        ("notes.txt", ["apply", "pendulum.mp4", *MODEL_FLAGS, "--csv", "notes.txt"]),
        ("points/forecast.csv", ["forecast", *MODEL_FLAGS, "--seconds", 1]),
        ("points/forecast.mp4", ["forecast", *MODEL_FLAGS, "--seconds", 1]),
        ("points/report.html", ["report", "--dir", "points"]),
        ("points/analysis-pi-vae.h5", ["inspect", "--dir", "points"]),
        ("points/dimension.h5", ["estimate-id", "--dir", "points"]),
        ("points/checkpoint-outer.h5", ["train-outer", "--dir", "points"]),
        ("both/comparison.html", ["report", "points", "points/", "--dir", "both"]),
        ("new/data.h5", ["prepare", "pendulum.mp4", "--dir", "new", "--overwrite"]),
        ("new/preview.png", ["prepare", "pendulum.mp4", "--dir", "new"]),
        *(
            (f"new/{name}", ["run", "pendulum.mp4", "--dir", "new", "--overwrite"])
            for name in ("variables.csv", "report.html", "report.h5", "inner-hpi-vae.h5")
        ),
    ],
)
def test_command_refuses_to_replace_user_file(directory, filename, arguments):
    write_user_file(directory / filename)
    assert_refused(directory, filename, *arguments)


def test_csv_refuses_to_replace_run_file_of_another_kind(directory):
    assert_refused(directory, "outer.h5", "inspect", *MODEL_FLAGS, "--csv", "points/outer.h5")


def test_csv_replaces_empty_file_and_own_table_unless_read_only(directory):
    (path := directory / "table.csv").touch()
    arguments = ["inspect", *MODEL_FLAGS, "--csv", path.name]
    run_cli(directory, *arguments)
    pixels = get_column(read_csv(path), "q1")
    run_cli(directory, *arguments, "--metres-per-pixel", 0.5)
    np.testing.assert_allclose(get_column(read_csv(path), "q1"), pixels / 2, rtol=1e-5)
    path.chmod(0o444)
    assert_refused(directory, path.name, *arguments)


def test_prepare_replaces_format_1_preview(directory):
    for _ in range(2):
        result = run_cli_json(directory, "prepare", "pendulum.mp4", "--dir", "points", "--size", 16)
        assert max(result["width"], result["height"]) == 16


def test_inspect_exports_read_only_run(directory):
    expected_files = read_files(directory / "points")
    for path in [*expected_files, directory / "points"]:
        path.chmod(0o555)
    result = run_cli_json(
        directory, "inspect", *MODEL_FLAGS, "--metres-per-pixel", 2, "--csv", "a.csv"
    )
    assert result["units"]["q1"] == "metre"
    pixels = get_column(read_csv(RELEASED_DIRECTORY / "expected/points/inspect-hpi-vae.csv"), "q1")
    np.testing.assert_allclose(
        get_column(read_csv(directory / "a.csv"), "q1"), 2 * pixels, rtol=1e-5
    )
    assert read_files(directory / "points") == expected_files


def test_inspect_keeps_unreadable_analysis(directory):
    with h5py.File(directory / "points/analysis-hpi-vae.h5", "r+") as file:
        del file["physics/states"]
    assert_refused(directory, "/physics/states is missing", "inspect", *MODEL_FLAGS)


def test_open_run_reads_files_that_are_open_in_process(directory):
    expected_files = read_files(directory)
    with (
        xarray.open_dataset(directory / "points/analysis-hpi-vae.h5") as dataset,
        h5py.File(directory / "points/data.h5"),
    ):
        result = statevar.open_run(directory / "points", variant="hpi-vae")
        np.testing.assert_array_equal(result.variables["q1"], dataset.q1)
        assert len(result.apply(directory / "pendulum.mp4", end=1).time) > 10
    assert read_files(directory) == expected_files


def test_prepare_closes_data_file_before_replacing_it(tmp_path, monkeypatch):
    """Windows cannot replace an open file."""
    replace_path, replaced_names = Path.replace, []

    def replace_if_closed(source, target):
        assert not {str(source), str(target)} & {f.path for f in psutil.Process().open_files()}
        replaced_names.append(target.name)
        return replace_path(source, target)

    monkeypatch.setattr(Path, "replace", replace_if_closed)
    for frame_count in 30, 40:
        np.save(tmp_path / "dot.npy", DOT_FRAMES[:frame_count])
        options = PrepareOptions(inputs=[tmp_path / "dot.npy"])
        prepare_dataset(RunDirectory(tmp_path / "run"), options, reuse=True)
    assert replaced_names.count("data.h5") == 2


def test_apply_names_temporary_directory_that_is_full(directory):
    arguments = ["apply", "pendulum.mp4", *MODEL_FLAGS, "--csv", "a.csv"]
    limits = {resource.RLIMIT_FSIZE: 20_000}
    process = run_cli(directory, *arguments, status=1, limits=limits, TMPDIR=str(directory))
    assert f"temporary file in {directory}" in process.stderr.splitlines()[-1]


def test_report_embeds_nothing_outside_crop(tmp_path):
    """The scene has a green block outside the crop, and nothing green inside it."""
    frames = np.tile(DOT_FRAMES[:25], (10, 1, 1, 1))
    frames[:, 40:] = 0, 255, 0
    np.save(tmp_path / "dot.npy", frames)
    run_cli(tmp_path, "prepare", "dot.npy", "--crop", "0,8,64,28", "--size", 16)
    run_cli(tmp_path, "train-outer", "--epochs", 1)
    run_cli(tmp_path, "train-inner", "--variant", "pi-vae", "--beta", 30, "--epochs", 1)

    def has_green(data):
        pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGB")).astype(int)
        return bool((pixels[..., 1] - pixels[..., ::2].max(axis=-1) > 150).any())

    page = (tmp_path / run_cli_json(tmp_path, "report")["report"]).read_text()
    images = re.findall(r"data:image/(?:png|jpeg);base64,([^\"]+)", page)
    assert has_green((tmp_path / "statevar-run/preview.png").read_bytes())
    assert images
    assert not any(has_green(base64.b64decode(image)) for image in images)


def test_comparison_names_runs_without_paths(tmp_path):
    runs = [tmp_path / "private" / name for name in ("day1/run", "day2/run", "other")]
    for run in runs:
        shutil.copytree(RELEASED_DIRECTORY / "dense", run)
    page = (tmp_path / run_cli_json(tmp_path, "report", *runs)["report"]).read_text()
    assert re.findall(r"<h2>(.*)</h2>", page) == ["day1/run", "day2/run", "other"]
    assert "private" not in page
