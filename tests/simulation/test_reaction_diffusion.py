"""The reaction-diffusion system, against theory."""

import numpy as np

from statevar.simulation import simulate_system


def test_spiral_wave_rotates_at_constant_rate():
    simulation = simulate_system("reaction-diffusion", clips=1, frames=80, size=32, seed=0)
    phase_steps = np.diff(np.unwrap(simulation.truth["phase"][0]))
    assert np.ptp(phase_steps) < 0.05 * abs(phase_steps.mean())
    assert 0.7 < -phase_steps.mean() / 0.2 < 1  # omega is -|A|^2, and |A| is slightly below 1
