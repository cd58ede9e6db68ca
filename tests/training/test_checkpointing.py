"""Matching of checkpoints to training loops, and exact resumption."""

import numpy as np
import pytest
import torch

from statevar.numerics.devices import get_rng_state
from statevar.numerics.schedule import Schedule
from statevar.storage.checkpoints import CheckpointArtifact
from statevar.storage.hdf5 import load_artifact, save_artifact
from statevar.training.checkpointing import CheckpointManager
from statevar.training.loop import minimize_loss

SCHEDULE = Schedule(learning_rate=0.05, max_steps=20, check_interval=5)


def fit_tensors(description, shapes=((2, 3),), target=1.0):
    """Fit tensors of `shapes` to a noisy `target`. Return their values and the steps executed."""
    tensors, steps = [torch.zeros(shape, requires_grad=True) for shape in shapes], []

    def compute_loss():
        steps.append(None)
        return sum(
            (tensor - target - torch.randn_like(tensor)).square().sum() for tensor in tensors
        )

    minimize_loss(description, tensors, compute_loss, SCHEDULE)
    return torch.cat([tensor.detach().flatten() for tensor in tensors]), len(steps)


def record_entries(description, shapes=((2, 3),)):
    with CheckpointManager().activate() as manager:
        fit_tensors(description, shapes)
    return manager.entries


def run_stage(manager):
    """Run a loop with Muon and early stopping between two loops that share a description."""
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(2, 3, 3).to(memory_format=torch.channels_last)
    schedule = Schedule(learning_rate=0.05, max_steps=100, min_steps=10, check_interval=5)
    scale = torch.zeros(())
    with manager.activate():
        first, _ = fit_tensors("Fitting")
        history = minimize_loss(
            "Convolving",
            [layer.bias],
            lambda: (layer(torch.randn(4, 2, 3, 3)) - scale).square().mean(),
            schedule,
            validate=lambda: torch.tensor(1.0),
            muon_groups=[{"params": [layer.weight]}],
            prepare_step=lambda step: scale.fill_(step).ndim,
        )
        second, _ = fit_tensors("Fitting", target=-scale)
    assert history.step[-1] < schedule.max_steps
    tensors = first, second, layer.weight.detach(), layer.bias.detach(), torch.randn(3)
    return *tensors, history.step, history.training, history.validation


def test_resuming_from_every_checkpoint_reproduces_uninterrupted_result():
    saved = []
    manager = CheckpointManager(save=lambda entries: saved.append(dict(entries)), save_interval=0)
    expected = run_stage(manager)
    assert not manager.resumed
    assert len(saved) == 4 + 6 + 4
    for entries in saved:
        actual = run_stage(manager := CheckpointManager(entries))
        assert manager.resumed
        for actual_array, expected_array in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(actual_array, expected_array)


def test_checkpoint_matches_by_description_and_occurrence_not_call_order():
    with CheckpointManager().activate() as manager:
        expected = [fit_tensors(name, target=i)[0] for i, name in enumerate("ABA")]
    with CheckpointManager(manager.entries).activate():
        values, step_counts = zip(*map(fit_tensors, "CBAAA"), strict=True)
    assert step_counts == (20, 0, 0, 0, 20)
    torch.testing.assert_close(values[1:4], (expected[1], expected[0], expected[2]), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("description", "shapes"),
    [
        ("Fit", [(2, 3), (4,)]),
        ("Fitting#1.", [(2, 3), (4,)]),
        ("Fitting", [(3, 2), (4,)]),
        ("Fitting", [(4,), (2, 3)]),
        ("Fitting", [(2,), (3, 4)]),
        ("Fitting", [(10,)]),
    ],
)
def test_checkpoint_of_other_description_or_shapes_is_ignored(description, shapes):
    entries = record_entries("Fitting", [(2, 3), (4,)])
    torch.manual_seed(0)
    expected, _ = fit_tensors(description, shapes)
    torch.manual_seed(0)
    with CheckpointManager(entries).activate() as manager:
        actual, _ = fit_tensors(description, shapes)
    assert not manager.resumed
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("description", ["Fitting", "", "1"])
def test_checkpoint_keyed_by_call_order_is_ignored(description):
    entries = {  # as format 1 stored a finished first call with 6 parameters
        "1.values": np.ones(6, dtype=np.float32),
        "1.random": get_rng_state(torch.device("cpu")),
        "1.checks": np.array([[20, 1.0, np.nan]]),
        "1.plan": np.array([20, 6.0]),
    }
    with CheckpointManager(entries).activate() as manager:
        assert fit_tensors(description)[1] == SCHEDULE.max_steps
    assert not manager.resumed


@pytest.mark.parametrize("description", ["", "Fitting dq/dt at beta 0.5"])
def test_checkpoint_survives_hdf5_round_trip(tmp_path, description):
    entries, path = record_entries(description), tmp_path / "checkpoint.h5"
    header = {"settings": {}, "seed": 0, "dependencies": {}, "trainer": ""}
    save_artifact(path, CheckpointArtifact(**header, entries=entries))
    with CheckpointManager(load_artifact(path, CheckpointArtifact).entries).activate() as manager:
        assert fit_tensors(description)[1] == 0
    assert manager.resumed


def test_checkpoint_manager_limits_save_rate_but_stores_final_checkpoint():
    saved = []
    manager = CheckpointManager(save=lambda entries: saved.append(dict(entries)), save_interval=1e6)
    with manager.activate():
        fit_tensors("Fitting")
    assert [entries["Fitting#1.history"][-1, 0] for entries in saved] == [5]
    assert manager.entries["Fitting#1.history"][-1, 0] == 20
