"""Tests of the `status` command."""

from helpers import read_run_files, run_cli, run_cli_json


def get_status(directory):
    """Return the state of each file, and the next command."""
    result = run_cli_json(directory, "status")
    return {step["file"]: step["state"] for step in result["steps"]}, result["next"]


def test_status_without_run_creates_no_directory(tmp_path):
    states, next_command = get_status(tmp_path)
    assert (len(states), set(states.values()), next_command) == (6, {"missing"}, "prepare")
    assert not list(tmp_path.iterdir())


def test_status_tracks_deleted_and_rerun_stages(variants_run_copy):
    original_files = read_run_files(variants_run_copy)
    states, next_command = get_status(variants_run_copy)
    assert (len(states), set(states.values()), next_command) == (12, {"done"}, None)
    assert read_run_files(variants_run_copy) == original_files

    (variants_run_copy / "statevar-run/dimension.h5").unlink()
    states, next_command = get_status(variants_run_copy)
    assert (states["dimension.h5"], next_command) == ("missing", "estimate-id")
    stale_files = {name for name, state in states.items() if state == "stale"}
    stems = ["inner-baseline", "inner-pi-ae", "analysis-baseline", "analysis-pi-ae", "report"]
    assert stale_files == {f"{stem}.h5" for stem in stems}

    run_cli(variants_run_copy, "prepare", "--system", "single-pendulum", "--clips", 2, "--size", 16)
    states, next_command = get_status(variants_run_copy)
    assert (states["data.h5"], states["inner-hpi-vae.h5"]) == ("done", "stale")
    assert next_command == "train-outer"
    assert "stale" in run_cli(variants_run_copy, "status").stdout
