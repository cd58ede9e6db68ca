"""Tests of how commands handle missing, stale and unreadable artifacts in a run directory."""

import h5py
import pytest
from helpers import read_datasets, run_cli, run_cli_json

from statevar.storage.schema import FORMAT_VERSION


def test_every_artifact_records_format_version_and_provenance(variants_run):
    files = list((variants_run / "statevar-run").glob("*.h5"))
    assert len(files) == 12
    for path in files:
        with h5py.File(path) as file:
            assert file.attrs["format_version"] == FORMAT_VERSION
            assert {"settings", "seed", "made_from"} <= set(file.attrs)


@pytest.mark.parametrize(
    ("command", "required_command"),
    [
        (["train-outer"], "`statevar prepare`"),
        (["estimate-id"], "`statevar train-outer`"),
        (["train-inner", "--variant", "baseline"], "`statevar estimate-id`"),
        (["inspect", "--variant", "pi-ae"], "`statevar train-inner --variant pi-ae`"),
        (["report"], "`statevar train-inner"),
        (["forecast", "--seconds", 1], "`statevar train-inner"),
    ],
)
def test_missing_dependency_error_names_required_command(tmp_path, command, required_command):
    assert required_command in run_cli(tmp_path, *command, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_rerunning_stage_makes_dependents_stale(variants_run_copy):
    run_cli(variants_run_copy, "train-outer", "--epochs", 1)
    for command in ("inspect", "report"):
        error = run_cli(variants_run_copy, command, status=1).stderr
        assert "stale" in error
        assert "`statevar train-inner --variant hpi-vae`" in error


def test_prepare_replaces_trained_run_only_with_overwrite(variants_run_copy):
    command = ["prepare", "--system", "double-pendulum", "--clips", 2, "--frames", 5]
    assert "--overwrite" in run_cli(variants_run_copy, *command, status=1).stderr
    assert len(read_datasets(variants_run_copy, "data.h5", "time")[0]) == 1800
    assert run_cli_json(variants_run_copy, *command, "--overwrite")["frames"] == 10


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:5000])


def set_future_format_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1


def add_external_link(path):
    with h5py.File(path, "r+") as file:
        del file["fit/latents"]
        file["fit/latents"] = h5py.ExternalLink("data.h5", "time")


def declare_oversized_dataset(path):
    with h5py.File(path, "r+") as file:
        del file["fit/latents"]
        file.create_dataset("fit/latents", (10**10, 32), "f4", chunks=True)


@pytest.mark.parametrize(
    ("corrupt_file", "cause"),
    [
        (truncate_file, "damaged"),
        (set_future_format_version, "newer"),
        (add_external_link, "other files"),
        (declare_oversized_dataset, "declares"),
    ],
)
def test_unreadable_artifact_error_names_file_and_cause(variants_run_copy, corrupt_file, cause):
    corrupt_file(variants_run_copy / "statevar-run/outer.h5")
    error = run_cli(variants_run_copy, "estimate-id", status=1).stderr
    assert "outer.h5" in error
    assert cause in error
