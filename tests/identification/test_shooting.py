"""The Levenberg-Marquardt solver, against SciPy's on the same objective."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
import torch

from statevar.identification.config import SolverConfig
from statevar.identification.dynamics import build_ode_model
from statevar.identification.segments import Segments
from statevar.identification.shooting import MultipleShootingSolver, ParameterEstimate
from statevar.identification.warp import WarpBasis
from statevar.numerics.runge_kutta import step_rk4
from statevar.numerics.timeline import Split, Timeline

SEGMENT_COUNT, POINT_COUNT, INTERVAL, NOISE = 4, 40, 0.04, 0.02
CONFIG = replace(SolverConfig(), min_improvement=0, max_iterations=30, fourier_feature_count=2)
IS_ANGLE = np.array([True])


def integrate_pendulum(coefficients, initial_states):
    """Return the states (segments, points, 2) of a damped pendulum, as `Hamiltonian` defines it."""
    cosine, sine, friction = coefficients

    def compute_derivative(states):
        q, dq = states.T
        ddq = 4 * (cosine * np.sin(q) - sine * np.cos(q)) - 0.2 * friction * dq
        return np.column_stack([dq, ddq])

    states = [initial_states]
    for _ in range(POINT_COUNT - 1):
        states.append(step_rk4(compute_derivative, states[-1], INTERVAL, 1))
    return np.stack(states, axis=1)


def build_solver(*, has_warp, outlier_count):
    """Return a solver for noisy, wrapped angles, with perturbed coefficients and initial states."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    states = integrate_pendulum([-1.2, 0.3, 1.5], np.array([[2.5, 0], [0, 6], [-1, 1], [1, -4]]))
    states = states.reshape(-1, 2)
    q = (
        states[:, :1]
        + has_warp * 0.1 * np.sin(states[:, :1])
        + rng.normal(0, NOISE, (len(states), 1))
    )
    q[rng.choice(len(q), outlier_count, replace=False)] += 0.5
    q = torch.as_tensor(np.angle(np.exp(1j * q)))
    clip, index = np.divmod(np.arange(len(q)), POINT_COUNT)
    timeline = Timeline(time=INTERVAL * index, clip=clip, split=np.full(len(q), Split.TRAIN))
    segments = Segments.from_frames(timeline, timeline.list_clips(), is_trainable=True)
    warp = WarpBasis(q, IS_ANGLE, CONFIG, is_empty=not has_warp)
    estimate = ParameterEstimate(
        build_ode_model(IS_ANGLE, 2, 2, 2.0),
        q.new_tensor([0, -0.9, 0, 0]),
        warp,
        warp.create_zero_weights(),
        torch.as_tensor(states + rng.normal(0, 0.1, states.shape)),
    )
    return MultipleShootingSolver(q, segments, estimate, CONFIG)


def pack_parameters(solver):
    """Return the coefficients, initial states and warp weights. A single mass has no effect."""
    estimate, initial_states = solver.estimate, solver.trajectories[:, 0]
    parameters = estimate.coefficients[1:], initial_states.flatten(), estimate.warp_weights[0]
    return torch.cat(parameters).numpy()


def compute_residuals(parameters, solver):
    """Return residuals whose sum of squares is the solver's objective, at its current noise."""
    coefficients, initial_states, warp_weights = np.split(parameters, [3, 3 + 2 * SEGMENT_COUNT])
    q = integrate_pendulum(coefficients, initial_states.reshape(-1, 2))[..., :1]
    predicted = q[..., 0] + solver.estimate.warp(torch.as_tensor(q)).numpy() @ warp_weights
    z = np.angle(np.exp(1j * (solver.q[..., 0].numpy() - predicted))) / solver.noise.item()

    def apply_cauchy_loss(residuals, scale):
        """Rescale along the last axis, so that its mean square x becomes c^2 log(1 + x / c^2)."""
        ratio = np.mean(residuals**2, axis=-1, keepdims=True) / scale**2
        return residuals * np.sqrt(np.log1p(ratio) / ratio)

    z = apply_cauchy_loss(z[..., None], CONFIG.outlier_scale)[..., 0]  # each point
    z = apply_cauchy_loss(z, CONFIG.outlier_scale / 2)  # each segment
    return np.concatenate([z.ravel(), np.sqrt(CONFIG.warp_ridge_weight) * warp_weights])


@pytest.mark.parametrize(("has_warp", "outlier_count"), [(False, 0), (False, 6), (True, 6)])
def test_optimize_reaches_scipy_optimum(has_warp, outlier_count):
    solver = build_solver(has_warp=has_warp, outlier_count=outlier_count)
    initial = pack_parameters(solver)
    actual = pack_parameters(solver.optimize())
    assert solver.substep_count == 1  # as in `integrate_pendulum`
    expected = scipy.optimize.least_squares(compute_residuals, initial, args=[solver], ftol=1e-12)
    standard_errors = np.sqrt(np.linalg.inv(expected.jac.T @ expected.jac).diagonal())
    assert np.abs((initial - expected.x) / standard_errors).max() > 10
    np.testing.assert_allclose((actual - expected.x) / standard_errors, 0, atol=0.01)
    assert np.sum(compute_residuals(actual, solver) ** 2) == pytest.approx(
        2 * expected.cost, abs=1e-3
    )
    assert solver.outlier_fraction == pytest.approx(outlier_count / solver.q.numel(), abs=1e-6)


def test_optimize_changes_only_free_coefficients():
    solver = build_solver(has_warp=True, outlier_count=0)
    initial, is_force = solver.estimate.coefficients, solver.estimate.model.is_force
    estimate = solver.optimize(3, is_force, fit_warp=False).estimate
    assert (estimate.coefficients != initial).tolist() == is_force.tolist()
    assert not estimate.warp_weights.any()
