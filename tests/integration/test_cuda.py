"""Tests of training, encoding and nearest-neighbor search on a CUDA GPU."""

import json
import subprocess

import numpy as np
import pytest
import torch
from helpers import build_environment, get_column, read_csv, read_datasets, run_cli, run_cli_json

from statevar.dimension.estimators import find_nearest_neighbors
from statevar.numerics.schedule import Schedule
from statevar.training.batches import sample_rows
from statevar.training.checkpointing import CheckpointManager
from statevar.training.frame_cache import FrameCache
from statevar.training.loop import minimize_loss

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def test_frame_cache_keeps_small_dataset_on_gpu():
    assert FrameCache(np.zeros((9, 16, 16, 3), dtype=np.uint8), CUDA).tensor.is_cuda


def test_find_nearest_neighbors_matches_cpu():
    points, indices = np.random.default_rng(0).normal(size=(2000, 8)), np.arange(2000.0)
    on_cpu, on_gpu = (find_nearest_neighbors(points, indices, 20, device) for device in (CPU, CUDA))
    np.testing.assert_allclose(on_gpu[0], on_cpu[0])
    np.testing.assert_array_equal(on_gpu[1], on_cpu[1])


def test_gpu_run_finds_dimension_and_opens_without_gpu(tmp_path):
    flags = ["--system", "single-pendulum", "--clips", 60, "--device", "cuda"]
    result = run_cli_json(tmp_path, "run", *flags)
    assert (result["dimension"], result["verdict"]) == (2, "determined")
    assert "has 2 state variables" in run_cli(tmp_path, "inspect", CUDA_VISIBLE_DEVICES="").stdout


def test_gpu_commands_are_deterministic_and_match_cpu(tmp_path):
    run_cli(tmp_path, "prepare", "--system", "single-pendulum", "--clips", 30, "--size", 32)
    positions = []
    for _ in range(2):
        run_cli(tmp_path, "train-outer", "--epochs", 4)
        run_cli(tmp_path, "train-inner", "--epochs", 12)
        positions += read_datasets(tmp_path, "inner-hpi-vae.h5", "fit/positions")
    np.testing.assert_array_equal(*positions)

    np.save(tmp_path / "again.npy", read_datasets(tmp_path, "data.h5", "frames")[0][:100])
    for device in "cpu", "cuda":
        flags = ["--fps", 60, "--device", device, "--csv", f"{device}.csv"]
        run_cli(tmp_path, "apply", "again.npy", *flags)
    on_cpu, on_gpu = (
        get_column(read_csv(tmp_path / f"{device}.csv"), "q1") for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(np.exp(1j * on_gpu), np.exp(1j * on_cpu), atol=2e-3, equal_nan=False)
    run_cli(tmp_path, "forecast", "--seconds", 1, "--video", "ahead.mp4")
    assert (tmp_path / "ahead.mp4").stat().st_size


def test_cuda_graph_resamples_batches_and_decays_learning_rate():
    weight = torch.zeros(3, device=CUDA, requires_grad=True)
    rows = torch.randn(1000, 3, device=CUDA)
    minimize_loss(
        "",
        [weight],
        lambda: (sample_rows(rows, 8) - weight).square().mean(),
        Schedule(learning_rate=0.02, max_steps=2000),
    )
    # A repeated batch, or a learning rate that does not decay, would exceed this tolerance.
    torch.testing.assert_close(weight.detach(), rows.mean(dim=0), atol=0.08, rtol=0)


def test_gpu_training_resumes_from_first_checkpoint_to_same_weights():
    def train_weight(checkpoint_manager):
        torch.manual_seed(0)
        weight = torch.zeros(3, device=CUDA, requires_grad=True)
        rows = torch.randn(1000, 3, device=CUDA)
        schedule = Schedule(learning_rate=0.02, max_steps=300)
        with checkpoint_manager.activate():
            minimize_loss(
                "", [weight], lambda: (sample_rows(rows, 8) - weight).square().mean(), schedule
            )
        return weight.detach()

    checkpoints = []
    saving_manager = CheckpointManager(save=lambda entries: checkpoints.append(dict(entries)))
    expected = train_weight(saving_manager)
    restored_manager = CheckpointManager(checkpoints[0])
    torch.testing.assert_close(train_weight(restored_manager), expected)
    assert restored_manager.resumed


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_train_outer_runs_on_two_gpus(tmp_path):
    run_cli(tmp_path, "prepare", "--system", "single-pendulum", "--clips", 30)
    command = ["torchrun", "--standalone", "--nproc-per-node=2", "-m", "statevar", "train-outer"]
    stdout = subprocess.check_output([*command, "--json"], cwd=tmp_path, env=build_environment())
    assert json.loads(stdout)["prediction_fvu"] < 0.1
