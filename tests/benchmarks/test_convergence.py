"""The comparison of the two outer autoencoders, on a small simulation."""

import chen
import pytest
import torch
from convergence import PredictionTask, downsample_frames, train_baseline, train_statevar


@pytest.fixture(scope="module")
def task():
    return PredictionTask(20, 30, 0, torch.device("cpu"), test_count=32)


def test_compute_fvu_is_zero_for_targets_and_one_for_their_mean(task):
    large_targets = task.get_large_frames(task.test_windows[:, 2:])
    assert task.compute_fvu(downsample_frames(large_targets)) < 1e-3
    assert task.compute_fvu(task.targets.mean(dim=(0, 1))) == pytest.approx(1)


def test_train_baseline_reports_rate_of_one_timed_batch(task):
    evaluation, sample_rate = train_baseline(task, 0.01, evaluation_count=1)
    assert sample_rate * evaluation.seconds == pytest.approx(chen.BATCH_SIZE)
    assert evaluation.fvu > 0.9


def test_train_statevar_reaches_target_fvu(task):
    assert train_statevar(task, 0.9).fvu < 0.9
