"""Tests of multi-process `train-outer`, over the loopback interface."""

import json
import os
import socket
import subprocess
import time

import h5py
import numpy as np
import psutil
import pytest
from helpers import (
    EXAMPLES_DIRECTORY,
    build_environment,
    read_datasets,
    read_run_files,
    run_cli,
    run_cli_json,
)

DATASET_FLAGS = ["--system", "single-pendulum", "--clips", "30", "--frames", "40", "--size", "32"]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def build_torchrun_command(process_count, *arguments):
    rendezvous = ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
    launcher = ["torchrun", *rendezvous, f"--nproc-per-node={process_count}"]
    return [*launcher, "-m", "statevar", *arguments]


def run_command(directory, command, **environment):
    return subprocess.run(
        command, cwd=directory, env=build_environment(**environment), capture_output=True, text=True
    )


def test_two_processes_match_single_process_loss_and_only_rank_0_prints(tmp_path):
    run_cli(tmp_path, "prepare", *DATASET_FLAGS)
    single = run_cli_json(tmp_path, "train-outer", "--epochs", 4)
    (frame_fvu,) = read_datasets(tmp_path, "outer.h5", "fit/frame_error")
    command = build_torchrun_command(2, "train-outer", "--epochs", "4", "--json")
    process = run_command(tmp_path, command)
    distributed = json.loads(process.stdout)
    assert (single["processes"], distributed["processes"]) == (1, 2)
    assert distributed["steps"] == single["steps"]
    for key in "reconstruction_fvu", "prediction_fvu":
        assert distributed[key] == pytest.approx(single[key], rel=0.15)
        assert distributed[key] < 0.3
    # Each process encodes half of the frames, and the shards must be concatenated in order.
    (distributed_frame_fvu,) = read_datasets(tmp_path, "outer.h5", "fit/frame_error")
    assert np.corrcoef(frame_fvu, distributed_frame_fvu)[0, 1] > 0.5
    assert process.stderr.count("Next:") == process.stderr.count("autoencoder: done") == 1
    assert sorted(read_run_files(tmp_path)) == ["data.h5", "outer.h5", "preview.png"]


def test_two_processes_match_single_process_steps(tmp_path):
    """Compare after only a few steps, before rounding errors accumulate."""
    run_cli(tmp_path, "prepare", *DATASET_FLAGS, "--clips", 12, "--frames", 12)
    run_cli(tmp_path, "train-outer", "--epochs", 1)
    (single,) = read_datasets(tmp_path, "outer.h5", "fit/latents")
    command = build_torchrun_command(2, "train-outer", "--epochs", "1")
    assert run_command(tmp_path, command).returncode == 0
    (distributed,) = read_datasets(tmp_path, "outer.h5", "fit/latents")
    np.testing.assert_allclose(distributed, single, atol=2e-3)


@pytest.mark.parametrize("worker_index", [0, 1])
def test_killed_worker_leaves_run_directory_intact(variants_run_copy, worker_index):
    original_files = read_run_files(variants_run_copy)
    checkpoint = variants_run_copy / "statevar-run/checkpoint-outer.h5"
    command = build_torchrun_command(2, "train-outer", "--epochs", "2", "--json")
    with subprocess.Popen(command, cwd=variants_run_copy, env=build_environment()) as launcher:
        try:
            while not checkpoint.exists():
                assert launcher.poll() is None
                time.sleep(0.005)
            psutil.Process(launcher.pid).children()[worker_index].kill()
            assert launcher.wait(timeout=60) != 0
        finally:
            launcher.terminate()
    assert read_run_files(variants_run_copy).items() >= original_files.items()
    if worker_index == 0:
        assert json.loads(run_command(variants_run_copy, command).stdout)["resumed"]


def test_other_commands_reject_multiple_processes(tmp_path):
    process = run_cli(tmp_path, "run", *DATASET_FLAGS, status=2, RANK="1", WORLD_SIZE="2")
    assert "Only train-outer" in process.stderr
    assert not (tmp_path / "statevar-run").exists()


def test_slurm_script_trains_on_two_nodes(tmp_path):
    """Stub `scontrol` and `srun` so that both nodes run on localhost."""
    stubs = {
        "scontrol": "echo 127.0.0.1; echo 127.0.0.1",
        "srun": '[ "$1" = --cpus-per-task=3 ] || exit 9; shift; '
        '"$@" --epochs 1 --json > a.json & "$@" --epochs 1 --json > b.json && wait $!',
        "statevar": '[ "$1" = run ] || python -m statevar "$@"',
    }
    for name, body in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    process = run_command(
        tmp_path,
        [EXAMPLES_DIRECTORY / "slurm.sh", *DATASET_FLAGS, "--dir", "my run", "--seed=5"],
        PATH=f"{tmp_path}{os.pathsep}{build_environment()['PATH']}",
        SLURM_JOB_NODELIST="node[1-2]",
        SLURM_JOB_NUM_NODES="2",
        SLURM_CPUS_PER_TASK="3",
        SLURM_JOB_ID="1",
        PROCESSES="1",
        PORT=find_free_port(),
    )
    assert process.returncode == 0, process.stderr
    stdout = "".join(path.read_text() for path in tmp_path.glob("*.json"))
    assert json.loads(stdout)["processes"] == 2
    with h5py.File(tmp_path / "my run/outer.h5") as file:
        assert file.attrs["seed"] == 5
