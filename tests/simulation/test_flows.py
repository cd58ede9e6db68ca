"""The first-order attractors, against theory."""

import numpy as np

from statevar.simulation.flows import Lorenz


def test_lorenz_derivative_vanishes_at_fixed_point():
    fixed_point = np.array([np.sqrt(72), np.sqrt(72), 27])
    np.testing.assert_allclose(Lorenz().compute_derivative(fixed_point), 0, atol=1e-12)


def test_lorenz_trajectory_visits_both_lobes():
    x = Lorenz().sample_trajectories(1, 1000, np.random.default_rng(0))[0]
    assert x.min() < -10 < 10 < x.max()
