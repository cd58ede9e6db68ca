"""Lyapunov exponents of systems for which they are known."""

import numpy as np
import pytest
import torch

from statevar.analysis.lyapunov import compute_growth_rates, is_chaotic
from statevar.simulation.flows import Lorenz
from statevar.simulation.pendulums import SinglePendulum


@pytest.mark.parametrize(("system", "exponent"), [(Lorenz(), 0.9056 / 2), (SinglePendulum(), 0)])
def test_compute_growth_rates_matches_known_exponent(system, exponent):
    def compute_derivative(states):
        return torch.as_tensor(system.compute_derivative(states.numpy().T).T)

    initial_states = torch.as_tensor(system.sample_initial_states(64, np.random.default_rng(0)).T)
    rates = compute_growth_rates(compute_derivative, initial_states, 60)
    assert is_chaotic(rates, 60) == bool(exponent)
    assert rates.mean() == pytest.approx(exponent, abs=0.04)
