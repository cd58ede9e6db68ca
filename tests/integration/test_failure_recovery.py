"""Tests that signals, a full disk, concurrent commands and divergence lose no finished work."""

import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import build_environment, read_datasets, read_run_files, run_cli, run_cli_json

from statevar.errors import StatevarError
from statevar.storage.artifacts import OuterArtifact
from statevar.storage.dataset import DatasetMetadata
from statevar.storage.filenames import DATA_FILE, OUTER_FILE
from statevar.storage.run_directory import RunDirectory

DATASET_FLAGS = ["--system", "single-pendulum", "--clips", 20, "--frames", 40, "--size", 16]
PREPARE_COMMAND = ["prepare", *DATASET_FLAGS]
OUTER_COMMAND = ["train-outer", "--epochs", 8]


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    run_cli(directory, *PREPARE_COMMAND)
    assert not run_cli_json(directory, *OUTER_COMMAND)["resumed"]
    return directory


@pytest.fixture
def directory(uninterrupted_run, tmp_path):
    return shutil.copytree(uninterrupted_run, tmp_path / "copy")


def restore_default_sigint():
    """Restore the default SIGINT handler, since children of a background job inherit SIG_IGN."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def start_cli(directory, arguments, file_pattern):
    """Start the CLI, and yield its process once a new file matches `file_pattern`."""
    command = [sys.executable, "-m", "statevar", *map(str, arguments)]

    def list_inodes():
        return {path.stat().st_ino for path in directory.glob(f"statevar-run/{file_pattern}")}

    original_inodes = list_inodes()
    with subprocess.Popen(
        command,
        cwd=directory,
        env=build_environment(),
        stderr=subprocess.PIPE,
        preexec_fn=restore_default_sigint,
    ) as process:
        try:
            while list_inodes() <= original_inodes:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            process.kill()


def interrupt_cli(directory, arguments, file_pattern, signal_number=signal.SIGKILL):
    with start_cli(directory, arguments, file_pattern) as process:
        process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode


def test_train_outer_resumes_to_identical_latents(directory):
    original_files = read_run_files(directory)
    (latents,) = read_datasets(directory, OUTER_FILE, "fit/latents")
    for signal_number in signal.SIGKILL, signal.SIGINT, signal.SIGTERM:  # each resumes the last
        interrupt_cli(directory, OUTER_COMMAND, "checkpoint-outer.h5", signal_number)
        assert read_run_files(directory).items() >= original_files.items()
    assert (
        read_datasets(
            directory, "checkpoint-outer.h5", "entries/Training the outer autoencoder#1.history"
        )[0][-1, 0]
        == 300
    )
    assert run_cli_json(directory, *OUTER_COMMAND)["resumed"]
    np.testing.assert_array_equal(*read_datasets(directory, OUTER_FILE, "fit/latents"), latents)
    assert read_run_files(directory).keys() == original_files.keys()


def test_train_outer_ignores_checkpoint_with_different_settings(directory):
    interrupt_cli(directory, OUTER_COMMAND, "checkpoint-outer.h5")
    assert not run_cli_json(directory, "train-outer", "--epochs", 1)["resumed"]


def test_train_inner_resumes_to_identical_positions(directory):
    command = ["train-inner", "--variant", "pi-vae", "--beta", 30, "--epochs", 10]
    filename = "inner-pi-vae.h5"
    assert not run_cli_json(directory, *command)["resumed"]
    (positions,) = read_datasets(directory, filename, "fit/positions")
    for _ in range(3):
        interrupt_cli(directory, command, f"checkpoint-{filename}")
    assert run_cli_json(directory, *command)["resumed"]
    np.testing.assert_array_equal(*read_datasets(directory, filename, "fit/positions"), positions)


def test_kill_during_write_keeps_old_file_and_rerun_removes_partial_file(directory):
    original_files = read_run_files(directory)
    interrupt_cli(directory, [*PREPARE_COMMAND, "--clips", 2000], ".*.h5.partial")
    assert read_run_files(directory).items() > original_files.items()
    run_cli(directory, *PREPARE_COMMAND)
    assert read_run_files(directory).keys() == original_files.keys()


@pytest.mark.parametrize(
    ("command", "max_file_bytes"),
    [(PREPARE_COMMAND, 100), (PREPARE_COMMAND, 300_000), (OUTER_COMMAND, 100_000)],
)
def test_full_disk_reports_error_and_changes_no_file(directory, command, max_file_bytes):
    original_files = read_run_files(directory)
    process = run_cli(directory, *command, status=1, limits={resource.RLIMIT_FSIZE: max_file_bytes})
    assert "Cannot write" in process.stderr.splitlines()[-1]
    assert read_run_files(directory) == original_files


def test_dataset_replaced_during_training_makes_model_stale(directory):
    run_directory = RunDirectory(directory / "statevar-run")
    original_outer = run_directory.read(OUTER_FILE, OuterArtifact)
    with start_cli(directory, OUTER_COMMAND, "checkpoint-outer.h5") as training:
        training.send_signal(signal.SIGSTOP)
        run_cli(directory, *PREPARE_COMMAND, "--seed", 1)
        training.send_signal(signal.SIGCONT)
        assert training.wait() == 0
    assert "stale" in run_cli(directory, "estimate-id", status=1).stderr
    with pytest.raises(StatevarError, match="Another command"):
        run_directory.read(DATA_FILE, DatasetMetadata, dependent=original_outer)


def test_train_inner_reports_divergence(directory):
    process = run_cli(directory, "train-inner", "--beta", 3e38, "--epochs", 1, status=1)
    assert "diverged" in process.stderr
    assert not process.stdout
    assert not (directory / "statevar-run/inner-hpi-vae.h5").exists()
