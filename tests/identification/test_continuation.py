"""Continuation with a warp, on coordinates that mix the true ones."""

import numpy as np
import torch
from helpers import simulate_states
from identification.synthetic_data import add_noise

from statevar.analysis.config import AnalysisConfig
from statevar.analysis.modes import find_modes
from statevar.analysis.scoring import compute_angle_error
from statevar.identification.continuation import ContinuationSolver
from statevar.identification.dynamics import Dynamics
from statevar.simulation.pendulums import ElasticPendulum


def test_continuation_separates_extension_from_angles():
    torch.manual_seed(0)
    states, timeline = simulate_states(ElasticPendulum(), 40, 100)
    upper, lower = np.exp(1j * states.T[:2])
    center = (0.205 + states[:, 2]) * upper + 0.03 * lower
    radius, is_angle = np.abs(center), np.array([True, True, False])
    q = np.column_stack([np.angle(center), states[:, 1], (radius - radius.mean()) / radius.std()])
    assert np.corrcoef(q[:, 2], states[:, 2])[0, 1] < 0.95
    continuation = ContinuationSolver(
        add_noise(q, 0.005), is_angle, timeline, 4, can_increase_degree=False
    )
    estimate = continuation.fit_with_continuation(2, has_warp=True).export_estimate()
    poses = estimate.states[:, :3].numpy()
    assert np.corrcoef(poses[:, 2], states[:, 2])[0, 1] > 0.99
    assert compute_angle_error(poses[:, 0], states[:, 0]) < 1

    dynamics = Dynamics(
        poses=poses,
        is_angle=is_angle,
        order=2,
        degree=2,
        frequency_scale=estimate.model.frequency_scale,
        coefficients=estimate.coefficients.numpy(),
        bootstrap_coefficients=np.tile(estimate.coefficients.numpy(), (2, 1)),
        block_count=12,
        is_frictionless=True,
        has_single_amplitude=False,
        residual_scale=None,
        encoder_weights={},
        network_weights=None,
    )
    modes = find_modes(dynamics, timeline, AnalysisConfig())
    np.testing.assert_allclose(modes.frequencies, [0.8673, 3.035, 3.444], rtol=0.01)
    # Both arms are vertical at every equilibrium.
    assert np.abs(np.sin(modes.equilibria - modes.equilibria[0])[:, :2]).max() < 0.1
