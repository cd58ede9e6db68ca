"""The rendered frames, against the simulated state."""

import numpy as np

from statevar.simulation import simulate_system


def test_render_rods_puts_centroid_at_true_angle():
    simulation = simulate_system("single-pendulum", clips=10, frames=5, size=64, seed=0)
    contrast = 215.0 - simulation.frames[..., 0].reshape(10, 5, 64, 64)
    rows, columns = np.mgrid[:64, :64] - 31.5
    angles = np.arctan2((contrast * columns).sum(axis=(2, 3)), (contrast * rows).sum(axis=(2, 3)))
    assert np.abs(np.angle(np.exp(1j * (angles - simulation.truth["theta"])))).max() < 0.005
