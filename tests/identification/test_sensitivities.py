"""Jacobians and trajectory sensitivities, against automatic differentiation."""

import numpy as np
import pytest
import torch
from torch.autograd.functional import jacobian

from statevar.identification.dynamics import build_ode_model
from statevar.identification.sensitivities import compute_jacobian, compute_sensitivities
from statevar.numerics.runge_kutta import step_rk4


@pytest.fixture(params=[2, 1], ids=["hamiltonian", "first-order"])
def problem(request):
    """A model of an angle and a linear coordinate, its coefficients, and two initial states."""
    rng, order = np.random.default_rng(0), request.param
    model = build_ode_model(np.array([True, False]), order, 2, 2.0)
    coefficients = torch.as_tensor(0.2 * rng.normal(size=model.coefficient_count))
    return model, coefficients, torch.as_tensor(rng.normal(size=(2, 2 * order)))


def build_intervals(step_count):
    """Return irregular intervals (2, step_count, 1), over durations of 0.5 and 0.6."""
    grid = torch.linspace(0, 1, step_count + 1, dtype=torch.float64)
    return torch.outer(grid.new_tensor([0.25, 0.3]), (grid + grid**2).diff())[..., None]


def integrate_with_autograd(model, coefficients, initial_states, intervals):
    vector_field, states = model.build_vector_field(coefficients), [initial_states]
    for interval in intervals.unbind(dim=1):
        states.append(step_rk4(vector_field, states[-1], interval, 1))
    return torch.stack(states, dim=1)


def compute_relative_errors(model, coefficients, initial_states, step_count):
    """Return the errors of the sensitivities to the initial state and to the coefficients."""
    intervals, d = build_intervals(step_count), initial_states.shape[1]

    def compute_poses(offset, coefficients):
        states = integrate_with_autograd(model, coefficients, initial_states + offset, intervals)
        return states[:, :: step_count // 4, : model.coordinate_count]

    expected = jacobian(compute_poses, (initial_states.new_zeros(d), coefficients), vectorize=True)
    states = integrate_with_autograd(model, coefficients, initial_states, intervals)
    result = compute_sensitivities(model, coefficients, states, intervals, states_only=False)
    actual = result[:, :: step_count // 4].split([d, len(coefficients)], dim=-1)
    return np.array([(a - b).norm() / b.norm() for a, b in zip(actual, expected, strict=True)])


def test_compute_jacobian_matches_autograd(problem):
    model, coefficients, states = problem
    vector_field = model.build_vector_field(coefficients)
    expected = torch.stack([jacobian(vector_field, state) for state in states])
    torch.testing.assert_close(compute_jacobian(vector_field, states), expected, rtol=0, atol=1e-5)


def test_compute_sensitivities_converges_to_autograd_at_second_order(problem):
    errors = np.array([compute_relative_errors(*problem, count) for count in (4, 8, 16)])
    np.testing.assert_allclose(np.log2(errors[:-1] / errors[1:]), 2, atol=0.1)
    assert errors[-1].max() < 3e-3


def test_compute_sensitivities_states_only_omits_coefficient_columns(problem):
    model, coefficients, initial_states = problem
    intervals = build_intervals(4)
    states = integrate_with_autograd(model, coefficients, initial_states, intervals)
    full = compute_sensitivities(model, coefficients, states, intervals, states_only=False)
    actual = compute_sensitivities(model, coefficients, states, intervals, states_only=True)
    torch.testing.assert_close(actual, full[..., : states.shape[-1]])
