"""Fits an ODE model on segments of increasing length, raising its degree where that helps.

Short segments converge from a poor initial estimate. Long ones determine frequencies and friction.
"""

import logging
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from statevar.identification.config import IdentificationConfig
from statevar.identification.dynamics import build_ode_model
from statevar.identification.segments import MIN_POINT_COUNT, Segments, split_frame_ranges
from statevar.identification.shooting import MultipleShootingSolver, ParameterEstimate
from statevar.identification.warp import WarpBasis
from statevar.models.hamiltonian_network import HamiltonianNetwork
from statevar.models.ode_model import OdeModel
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import LAGS_PER_PERIOD, Split, Timeline

logger = logging.getLogger(__name__)


def select_frame_ranges(
    timeline: Timeline, lag: int, config: IdentificationConfig
) -> list[np.ndarray]:
    """Return evenly spread ranges of consecutive frames, up to about `config.max_frame_counts`.

    The list is empty if any split has fewer than `MIN_POINT_COUNT` usable frames.
    """
    ranges = [
        frames
        for clip in timeline.list_clips()
        if len(clip) >= MIN_POINT_COUNT * config.solver.compute_stride(lag)
        for frames in np.array_split(clip, math.ceil(len(clip) / (config.segment_lags[-1] * lag)))
    ]
    selected: set[int] = set()
    for split, max_frame_count in zip(Split, config.max_frame_counts, strict=False):
        counts = np.array([np.sum(timeline.split[frames] == split) for frames in ranges])
        if counts.sum() < MIN_POINT_COUNT:
            return []
        range_count = math.ceil(np.count_nonzero(counts) * max_frame_count / counts.sum())
        selected.update(subsample_evenly(np.flatnonzero(counts), range_count).tolist())
    return [ranges[i] for i in sorted(selected)]


def _compute_geometric_mean(values: Tensor) -> float:
    return float(values.log().mean().exp())


class InitialModel(NamedTuple):
    """A Hamiltonian that was fitted to accelerations, from which to start."""

    model: OdeModel
    coefficients: Tensor


class ContinuationSolver:
    """A sequence of multiple-shooting fits to the poses `q` (frames, n), NaN where excluded.

    `is_angle` is (n,) and `lag` is in frames. `can_increase_degree` allows a larger basis.
    """

    def __init__(
        self,
        q: np.ndarray,
        is_angle: np.ndarray,
        timeline: Timeline,
        lag: int,
        *,
        can_increase_degree: bool,
        config: IdentificationConfig = IdentificationConfig(),
    ) -> None:
        self.q, self.is_angle, self.timeline, self.lag = torch.as_tensor(q), is_angle, timeline, lag
        self.can_increase_degree, self.config = can_increase_degree, config
        self.frame_ranges = select_frame_ranges(timeline, lag, config)
        # A part that is held still satisfies no ODE, and the warp would flatten there to fit it.
        is_stationary = timeline.find_stationary_frames(q, is_angle, lag)
        is_training = timeline.split == Split.TRAIN
        if np.sum(is_training & ~is_stationary) > config.min_moving_periods * LAGS_PER_PERIOD * lag:
            split = np.where(is_training & is_stationary, Split.GAP, timeline.split)
            self.timeline = replace(timeline, split=split)

    def _build_segments(self, lag_count: int, range_step: int = 1) -> Segments:
        stride = self.config.solver.compute_stride(self.lag)
        frames = split_frame_ranges(self.frame_ranges[::range_step], lag_count * self.lag, stride)
        return Segments.from_frames(self.timeline, frames, is_trainable=True)

    def _fit_warm_start(
        self, order: int, initial: InitialModel | None, *, has_warp: bool
    ) -> MultipleShootingSolver:
        """Fit a model of degree 2, or an `initial` network, on segments of one lag and of two.

        The forces are fitted first: without them the masses have no effect, and would diverge.
        """
        config, q, frames = self.config, self.q.numpy(), np.concatenate(self.frame_ranges)
        period = LAGS_PER_PERIOD * self.lag * self.timeline.compute_interval()
        model = build_ode_model(self.is_angle, order, 2, 2 * np.pi / period)
        if initial and isinstance(initial.model, HamiltonianNetwork):
            model = initial.model
        warp = WarpBasis(self.q[frames], self.is_angle, config.solver, is_empty=not has_warp)
        states = np.hstack([q, self.timeline.differentiate(q, self.is_angle)][:order])
        coefficients = model.initialize_coefficients(torch.as_tensor(states[frames]))
        if initial:
            coefficients = model.convert_coefficients(*initial)
        weights = warp.create_zero_weights()
        estimate = ParameterEstimate(model, coefficients, warp, weights, torch.as_tensor(states))

        step = math.ceil(len(frames) / config.warm_start_frame_count)
        step = step if len(self.frame_ranges) > 20 else 1  # too few ranges to subsample
        damped = replace(config.solver, initial_damping=config.warm_start_damping)
        solver = MultipleShootingSolver(self.q, self._build_segments(1, step), estimate, damped)
        estimate = solver.optimize(
            config.force_iterations, model.is_force, fit_warp=False
        ).export_estimate()
        solver = MultipleShootingSolver(self.q, self._build_segments(2, step), estimate, damped)
        estimate = solver.optimize(is_free=~model.is_friction).export_estimate()
        solver = MultipleShootingSolver(self.q, self._build_segments(2), estimate, config.solver)
        return solver.optimize_initial_states()

    def _increase_basis_degree(self, solver: MultipleShootingSolver) -> MultipleShootingSolver:
        """Raise the degree by the order, up to 3 times the order, while validation improves."""
        config, estimate, model = self.config, solver.export_estimate(), solver.estimate.model
        degree = model.degree + model.order
        larger = build_ode_model(self.is_angle, model.order, degree, model.frequency_scale)
        if model.degree >= 3 * model.order:
            return solver
        if not model.coefficient_count < larger.coefficient_count <= config.max_coefficient_count:
            return solver
        coefficients = larger.convert_coefficients(model, estimate.coefficients)
        estimate = replace(estimate, model=larger, coefficients=coefficients)
        candidate = MultipleShootingSolver(self.q, solver.segments, estimate, config.solver)
        is_validation = solver.segments.split == Split.VALIDATION
        noise = _compute_geometric_mean(candidate.optimize().estimate_noise(is_validation))
        baseline = _compute_geometric_mean(solver.estimate_noise(is_validation))
        limit = config.max_validation_ratio * baseline
        logger.debug("Degree %d: validation noise %.3g, limit %.3g", degree, noise, limit)
        return self._increase_basis_degree(candidate) if noise < limit else solver

    def fit_with_continuation(
        self, order: int, initial: InitialModel | None = None, *, has_warp: bool
    ) -> MultipleShootingSolver:
        """Fit a model of `order` 1 or 2, and return the solver of the longest accepted stage.

        With `has_warp`, a warp from the model's coordinates to the measured ones is fitted too.
        The fit starts from the `initial` model if there is one, and otherwise without forces.
        """
        config, best = self.config, self._fit_warm_start(order, initial, has_warp=has_warp)
        max_noise = config.max_noise if has_warp else config.max_linear_noise
        for lag_count in config.segment_lags:
            segments = self._build_segments(lag_count)
            if segments.frames.shape[1] <= best.segments.frames.shape[1]:
                continue
            solver = MultipleShootingSolver(self.q, segments, best.export_estimate(), config.solver)
            is_optional = lag_count > config.evaluation_lags
            outlier_limit = best.outlier_fraction + config.max_outlier_increase
            if is_optional and solver.optimize_initial_states().outlier_fraction > outlier_limit:
                break
            noise = _compute_geometric_mean(solver.optimize().noise)
            growth_limit = config.max_noise_growth * _compute_geometric_mean(best.noise)
            if self.can_increase_degree and noise > growth_limit:
                solver = self._increase_basis_degree(solver)
            logger.debug("%d lags: noise %.3g, limit %g", lag_count, solver.noise.max(), max_noise)
            if is_optional and solver.noise.max() > max_noise:
                break
            best = solver
        return best

    def compute_held_out_noise(
        self, q: np.ndarray, estimate: ParameterEstimate
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual scales (n,) of `estimate` on validation and on test frames of `q`."""
        segments = self._build_segments(self.config.evaluation_lags)
        solver = MultipleShootingSolver(torch.as_tensor(q), segments, estimate, self.config.solver)
        solver.optimize_initial_states()
        validation, test = (
            solver.estimate_noise(segments.split == split).numpy()
            for split in (Split.VALIDATION, Split.TEST)
        )
        return validation, test
