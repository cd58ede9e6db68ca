"""Acceptance and rejection of ODE models, and the poses of a distilled encoder."""

import numpy as np
import pytest
import torch
from helpers import build_timeline
from identification.synthetic_data import (
    ONE_LINEAR,
    add_noise,
    build_encoder,
    build_measurements,
    identify_oscillator,
)

from statevar.analysis.config import AnalysisConfig
from statevar.analysis.equations import find_equations
from statevar.analysis.modes import find_modes
from statevar.identification.config import LinearityConfig
from statevar.identification.linearity import is_nonlinear_coordinate
from statevar.identification.model_search import identify_dynamics
from statevar.identification.shooting import MultipleShootingSolver
from statevar.models.hamiltonian import Hamiltonian
from statevar.models.results import LearnedHamiltonian
from statevar.simulation.base import integrate_frames


def test_identify_dynamics_keeps_measured_position_of_held_part():
    timeline = build_timeline(1, 900, 30)
    time = (timeline.time - 2).clip(min=0)
    q = add_noise(3 * np.exp(-0.15 * time) * np.cos(5 * time), 0.005)[:, None]
    occlusion = 3.0 * (time == 0)
    dynamics = identify_oscillator(q, timeline, 4, build_encoder(np.column_stack([q, occlusion])))
    assert dynamics.has_encoder
    line = np.polyfit(dynamics.poses[60:, 0], q[60:, 0], 1)  # the scale and offset are arbitrary
    np.testing.assert_allclose(np.polyval(line, dynamics.poses), q, atol=0.05)
    terms = find_equations(q, ONE_LINEAR, timeline, 4, 2).terms["ddq1"]
    assert terms == {"q1": pytest.approx(-25, rel=0.01), "dq1": pytest.approx(-0.3, rel=0.05)}


def test_identify_dynamics_does_not_warp_bouncing_ball_into_spring():
    timeline, config = build_timeline(1, 300, 30), LinearityConfig()
    height = 1 - (2 * (1.03 * timeline.time % 1) - 1) ** 2
    q = add_noise((height[:, None] - height.mean()) / height.std(), 0.005)
    keypoints = np.stack([0 * q, 20 * q], axis=-1)
    dynamics = identify_oscillator(q, timeline, 3, build_encoder(q), keypoints)
    np.testing.assert_array_equal(
        dynamics.poses, q
    )  # only a network fits, with a wall at the floor
    in_flight = torch.tensor([0.0, 7.98]).double()
    gravity = 8 * 1.03**2 / height.std()
    assert dynamics.build_vector_field()(in_flight)[1] == pytest.approx(-gravity, rel=0.1)
    assert not len(find_modes(dynamics, timeline, AnalysisConfig()).frequencies)
    sinusoid = np.cos(2.06 * np.pi * timeline.time)[:, None]
    assert is_nonlinear_coordinate(sinusoid, ONE_LINEAR, keypoints, config)
    arc = np.stack([np.sin(q), np.cos(q)], axis=-1)  # whose arc length is q
    assert not is_nonlinear_coordinate(q, ONE_LINEAR, arc, config)


def test_identify_dynamics_starts_from_learned_hamiltonian(monkeypatch):
    timeline = build_timeline(1, 600, 30)
    q = (np.exp(-0.05 * timeline.time) * np.cos(5 * timeline.time))[:, None]
    coefficients = np.zeros(Hamiltonian([False], 4, 2.0).coefficient_count)
    coefficients[2] = 25 / 2 / 2.0**2  # of q^2, in units of the squared frequency scale
    learned = LearnedHamiltonian(degree=4, frequency_scale=2.0, coefficients=coefficients)
    accelerations = []

    def record_start(solver, *_, **__):
        vector_field = solver.estimate.model.build_vector_field(solver.estimate.coefficients)
        accelerations.append(float(vector_field(torch.tensor([1.0, 0.0]).double())[1]))
        raise InterruptedError

    monkeypatch.setattr(MultipleShootingSolver, "optimize", record_start)
    with pytest.raises(InterruptedError):
        identify_dynamics(build_measurements(q, timeline, 4), 2, build_encoder(q), learned)
    assert accelerations == [pytest.approx(-25)]


def test_identify_dynamics_fits_network_to_potential_outside_basis():
    """A rotor among three magnets: no warp turns three wells into the basis's one."""

    def compute_derivative(state):
        return np.stack([state[1], -24 * np.sin(3 * state[0])])

    initial = np.random.default_rng(0).uniform(-1, 1, (2, 30)) * [[np.pi], [6]]
    angle, velocity = integrate_frames(compute_derivative, initial, 60, 1 / 30).reshape(2, -1)
    q, timeline = np.angle(np.exp(1j * angle))[:, None], build_timeline(30, 60, 30)
    inputs = np.hstack([np.cos(q), np.sin(q)])
    measurements = build_measurements(add_noise(q, 0.002), timeline, 3, is_angle=True)
    dynamics = identify_dynamics(measurements, 2, build_encoder(inputs))
    assert dynamics.network_weights is not None
    states = torch.as_tensor(np.column_stack([angle, velocity]))
    energy = dynamics.build_model().compute_energy(torch.as_tensor(dynamics.coefficients), states)
    assert np.corrcoef(energy, velocity**2 / 2 - 8 * np.cos(3 * angle))[0, 1] > 0.999
    modes = find_modes(dynamics, timeline, AnalysisConfig())
    wells = np.sort(modes.equilibria[modes.is_stable, 0])
    np.testing.assert_allclose(wells, [-2 * np.pi / 3, 0, 2 * np.pi / 3], atol=0.02)
    assert not len(modes.frequencies)


def test_identify_dynamics_rejects_clips_with_different_frequencies():
    timeline = build_timeline(20, 100)
    frequencies = np.random.default_rng(0).uniform(3, 15, 20)[timeline.clip]
    assert identify_oscillator(np.cos(frequencies * timeline.time)[:, None], timeline, 4) is None
