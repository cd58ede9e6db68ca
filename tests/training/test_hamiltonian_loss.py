"""The finite differences of the Hamiltonian loss, against a closed-form trajectory."""

import numpy as np
import torch

from statevar.training.hamiltonian_loss import compute_second_differences


def compute_damped_spring_derivative(state):
    q, dq = state.chunk(2, dim=-1)
    return torch.cat([dq, -9 * q - 0.4 * dq], dim=-1)


def test_compute_second_differences_matches_exact_trajectory_at_uneven_times():
    time = torch.as_tensor(np.random.default_rng(0).uniform(0.02, 0.04, (50, 9)).cumsum(axis=1))
    q = (torch.exp(-0.2 * time) * torch.cos(np.sqrt(8.96) * time))[..., None]
    observed, predicted = compute_second_differences(
        compute_damped_spring_derivative, q, time, torch.tensor([False])
    )
    torch.testing.assert_close(observed, predicted, rtol=0.003, atol=0)
