"""The integration of mechanical systems, against conservation laws and closed forms."""

import numpy as np
import pytest

from statevar.simulation.oscillators import CartPendulum, Chain
from statevar.simulation.pendulums import (
    DOUBLE_PENDULUM,
    SWING_STICK,
    ElasticPendulum,
    SinglePendulum,
)


def sample_energies(system):
    return system.compute_energy(system.sample_trajectories(20, 100, np.random.default_rng(0)))


@pytest.mark.parametrize(
    "system", [SinglePendulum(), DOUBLE_PENDULUM, ElasticPendulum(), Chain(4), CartPendulum()]
)
def test_sample_trajectories_conserves_energy_without_friction(system):
    energies = sample_energies(system)
    assert np.ptp(energies, axis=1).max() < 1e-4 * np.ptp(energies)


def test_sample_trajectories_dissipates_energy_with_friction():
    assert (np.diff(sample_energies(SWING_STICK)) < 0).all()


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        (SinglePendulum(), [5.425]),
        (DOUBLE_PENDULUM, [6.417, 14.161]),
        (Chain(3), 2 * np.sqrt(22) * np.sin(np.pi * np.arange(1, 4) / 8)),
    ],
)
def test_integrate_trajectories_matches_normal_mode_frequencies(system, expected):
    perturbations = 1e-6 * np.eye(2 * len(expected))
    transition_matrix = system.integrate_trajectories(perturbations, 2)[..., 1] / 1e-6
    phase_steps = np.sort(np.angle(np.linalg.eigvals(transition_matrix)))[len(expected) :]
    np.testing.assert_allclose(phase_steps * system.fps, expected, rtol=1e-3)
