"""Fits an ODE model to trajectory segments by multiple shooting.

The paper matches accelerations, which differentiates noise twice and is biased by the frame
interval. Here the model is integrated from a free initial state in each segment, and the
Levenberg-Marquardt method optimizes the initial states, the coefficients and a warp jointly.

The warp maps the model's coordinates to the measured ones. In the opposite direction it could lower
the loss by contracting the measurements, and would collapse one arm's coordinate onto another's.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from statevar.identification.config import SolverConfig
from statevar.identification.normal_equations import NormalEquations
from statevar.identification.segments import Segments
from statevar.identification.sensitivities import compute_jacobian, compute_sensitivities
from statevar.identification.trajectories import estimate_substep_count, integrate_trajectories
from statevar.identification.warp import WarpBasis
from statevar.models.ode_model import OdeModel
from statevar.numerics.circular import wrap_angles

_MIN_NOISE, _MIN_RETRY_DAMPING = 1e-4, 1e-6
_MAX_RESIDUAL = 10.0  # that of a trajectory that has diverged


@dataclass(frozen=True)
class ParameterEstimate:
    """An ODE model with the current values of everything that the solver optimizes."""

    model: OdeModel
    coefficients: Tensor
    warp: WarpBasis
    warp_weights: Tensor  # (n, features)
    states: Tensor  # (frames, d) from which segments take their initial states

    def apply_warp(self, q: Tensor) -> Tensor:
        """Map `q` (..., n) from the model's coordinates to the measured ones."""
        return q + self.warp(q) @ self.warp_weights.T

    def remove_warp(self) -> ParameterEstimate:
        """Return a copy whose warp is the identity."""
        return replace(self, warp_weights=self.warp.create_zero_weights())


class MultipleShootingSolver:
    """One fit to the measured poses `q` (frames, n) on fixed `segments`, starting at `estimate`."""

    def __init__(
        self, q: Tensor, segments: Segments, estimate: ParameterEstimate, config: SolverConfig
    ) -> None:
        self.q, self.segments, self.config = q[segments.frames], segments, config
        self.damping = config.initial_damping
        vector_field = estimate.model.build_vector_field(estimate.coefficients)
        states = estimate.states[segments.frames[segments.is_fitted]]
        interval = float(segments.intervals[:, 0].median())
        limits = config.max_step_phase, config.max_substep_count
        self.substep_count = estimate_substep_count(vector_field, states, interval, *limits)
        initial_states = estimate.states[segments.frames[:, 0]]
        trajectories, residuals = self._integrate_segments(estimate, initial_states[None])
        self._set_iterate(estimate, trajectories[0], residuals[0])

    def _set_iterate(
        self, estimate: ParameterEstimate, trajectories: Tensor, residuals: Tensor
    ) -> None:
        """Store `trajectories` (segments, points, d) and `residuals`, and update the weights."""
        self.estimate, self.trajectories, self.residuals = estimate, trajectories, residuals
        self.noise = self.estimate_noise(self.segments.is_fitted)  # (n,)
        self.costs, self.weights = self._compute_costs(residuals)
        self.is_inlier = self.weights > self.config.min_inlier_weight  # (segments, points)
        self.outlier_fraction = float(1 - self.is_inlier.sum() / self.segments.is_fitted.sum())

    def _integrate_segments(
        self, estimate: ParameterEstimate, initial: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return trajectories and residuals for the `initial` states (candidates, segments, d)."""
        rows, intervals = initial.flatten(0, 1), self.segments.intervals.repeat(len(initial), 1, 1)
        vector_field = estimate.model.build_vector_field(estimate.coefficients)
        states = integrate_trajectories(vector_field, rows, intervals, self.substep_count)
        states = states.unflatten(0, initial.shape[:2]).nan_to_num(1e9).clamp(-1e9, 1e9)
        predicted = estimate.apply_warp(states[..., : self.q.shape[-1]])
        residuals = wrap_angles(self.q - predicted, estimate.warp.is_angle)
        return states, residuals.clamp(-_MAX_RESIDUAL, _MAX_RESIDUAL)

    def estimate_noise(self, mask: Tensor) -> Tensor:
        """Return the winsorized RMS residual (n,) of the points in `mask` (segments, points)."""
        magnitudes = self.residuals[mask].abs()
        winsorized = magnitudes.clamp(max=4 * magnitudes.quantile(0.75, dim=0))
        return winsorized.square().mean(dim=0).sqrt().clamp(min=_MIN_NOISE)

    def _compute_costs(self, residuals: Tensor) -> tuple[Tensor, Tensor]:
        """Return the costs (..., segments), and the weights (..., segments, points) from 0 to 1.

        The Cauchy loss is applied to each point, which downweights tracking errors, and then to
        each segment, which downweights external forcing. Small residuals cost their chi-squared.
        """
        is_fitted, squared_scale = self.segments.is_fitted, self.config.outlier_scale**2
        point_counts = is_fitted.sum(dim=1)
        point_errors = (residuals / self.noise).square().mean(dim=-1) / squared_scale
        segment_errors = 4 * (point_errors.log1p() * is_fitted).sum(dim=-1) / point_counts
        costs = segment_errors.log1p() * point_counts * len(self.noise) * squared_scale / 4
        return costs, is_fitted / (1 + point_errors) / (1 + segment_errors[..., None])

    def compute_poses(self) -> Tensor:
        """Return the poses (segments, points, n) in the model's coordinates.

        Inliers lie on their trajectories. Outliers are the measurements under the inverse warp: a
        part that is held by hand satisfies no ODE, but its measured position is still correct.
        """
        q = self.q
        for _ in range(4):  # a damped fixed-point iteration inverts the warp
            q = q + 0.7 * (self.q - self.estimate.apply_warp(q)).clamp(-1, 1)
        return torch.where(self.is_inlier[..., None], self.trajectories[..., : q.shape[-1]], q)

    def linearize(self, *, states_only: bool = False) -> NormalEquations:
        """Return the weighted normal equations. Segments that have diverged get zero weight."""
        estimate, states, intervals = self.estimate, self.trajectories, self.segments.intervals
        poses, d = states[..., : self.q.shape[-1]], states.shape[-1]
        jacobian = compute_jacobian(estimate.apply_warp, poses) @ compute_sensitivities(
            estimate.model, estimate.coefficients, states, intervals, states_only=states_only
        )
        is_bounded = jacobian.flatten(1).abs().amax(dim=1) < 1e5
        is_bounded &= states.flatten(1).abs().amax(dim=1) < 1e8
        jacobian[~is_bounded] = 0
        return NormalEquations(
            residuals=self.residuals,
            sqrt_weights=(self.weights * is_bounded[:, None]).sqrt()[..., None] / self.noise,
            state_jacobian=jacobian[..., :d],
            coefficient_jacobian=jacobian[..., d:],
            features=poses[..., :0] if states_only else estimate.warp(poses),
            is_training=self.segments.is_training,
        )

    def build_system(self, equations: NormalEquations) -> tuple[Tensor, Tensor, float]:
        """Return the reduced matrix and right-hand side, with the ridge penalty on the warp.

        The third value is the mean diagonal entry of the coefficients, which scales the damping.
        """
        matrix, rhs = equations.compute_schur_complement()
        size, ridge_weight = len(self.estimate.coefficients), self.config.warp_ridge_weight
        scale = float(matrix.diagonal()[:size].mean()) + 1e-9
        matrix.diagonal().mul_(1 + 1e-9).add_(1e-10 * scale)[size:] += ridge_weight
        rhs[size:] -= ridge_weight * self.estimate.warp_weights.flatten()
        return matrix, rhs, scale

    def _evaluate_step(self, estimate: ParameterEstimate, steps: Tensor) -> tuple[Tensor, ...]:
        """Return trajectories, residuals and costs after the initial-state `steps` (segments, d).

        Each segment takes its full step, or a fifth of it if that costs less.
        """
        candidates = self.trajectories[:, 0] + torch.stack([steps, steps / 5])
        trajectories, residuals = self._integrate_segments(estimate, candidates)
        costs, best = self._compute_costs(residuals)[0].min(dim=0)
        rows = torch.arange(len(best))
        return trajectories[best, rows], residuals[best, rows], costs

    def _compute_objective(self, estimate: ParameterEstimate, costs: Tensor) -> float:
        penalty = self.config.warp_ridge_weight * estimate.warp_weights.square().sum()
        return float(costs[self.segments.is_training].sum() + penalty)

    def _take_step(self, is_free: Tensor) -> float:
        """Step in the `is_free` shared parameters. Return the improvement per training point."""
        current, equations, size = self.estimate, self.linearize(), len(self.estimate.coefficients)
        matrix, rhs, scale = self.build_system(equations)
        matrix, step = matrix[is_free][:, is_free], torch.zeros_like(rhs)
        objective = self._compute_objective(current, self.costs)
        for _ in range(self.config.max_attempts):
            damped = matrix + self.damping * scale * torch.eye(len(matrix))
            step[is_free] = torch.linalg.solve(damped, rhs[is_free])
            coefficients = current.coefficients + step[:size]
            warp_weights = current.warp_weights + step[size:].view_as(current.warp_weights)
            estimate = replace(current, coefficients=coefficients, warp_weights=warp_weights)
            state_steps = equations.solve_state_steps(step)
            trajectories, residuals, costs = self._evaluate_step(estimate, state_steps)
            if (improvement := objective - self._compute_objective(estimate, costs)) > 0:
                self._set_iterate(estimate, trajectories, residuals)
                self.damping /= self.config.damping_decrease
                return improvement / float(self.segments.is_training_point.sum())
            self.damping = max(_MIN_RETRY_DAMPING, self.config.damping_increase * self.damping)
        return 0.0

    def optimize(
        self,
        max_iterations: int | None = None,
        is_free: Tensor | None = None,
        *,
        fit_warp: bool = True,
    ) -> Self:
        """Optimize the initial states, the `is_free` coefficients (default: all) and the warp."""
        config, size = self.config, len(self.estimate.coefficients)
        mask = torch.full((size + self.estimate.warp_weights.numel(),), fit_warp)
        mask[:size] = True if is_free is None else is_free
        for _ in range(config.max_iterations if max_iterations is None else max_iterations):
            improvement = self._take_step(mask)
            is_undamped = self.damping < config.max_converged_damping
            if not improvement or (improvement < config.min_improvement and is_undamped):
                break
        return self

    def optimize_initial_states(self) -> Self:
        """Take Gauss-Newton steps in the initial states only."""
        for _ in range(self.config.initial_state_iterations):
            steps = self.linearize(states_only=True).solve_state_steps(self.q.new_zeros(0))
            self._set_iterate(self.estimate, *self._evaluate_step(self.estimate, steps)[:2])
        return self

    def export_estimate(self) -> ParameterEstimate:
        """Return the estimate, with the trajectories' states wherever the residuals are below 1."""
        is_close = self.residuals.abs().amax(dim=-1) < 1
        frames, states = self.segments.frames[is_close], self.trajectories[is_close]
        return replace(self.estimate, states=self.estimate.states.index_put((frames,), states))
