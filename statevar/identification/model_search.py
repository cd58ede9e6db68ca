"""Searches for an ODE model that fits the validation frames, and for its coordinates."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from statevar.dimension.results import DimensionResult, InnerFit
from statevar.identification.bootstrap import bootstrap_coefficients, is_frictionless
from statevar.identification.config import IdentificationConfig
from statevar.identification.continuation import (
    ContinuationSolver,
    InitialModel,
    select_frame_ranges,
)
from statevar.identification.dynamics import Dynamics, build_ode_model
from statevar.identification.linearity import is_nonlinear_coordinate
from statevar.identification.measurements import Measurements
from statevar.identification.shooting import MultipleShootingSolver
from statevar.models.hamiltonian_network import HamiltonianNetwork
from statevar.models.inference import encode_latents, load_inner_model
from statevar.models.inner import InnerAutoencoder
from statevar.models.results import LearnedHamiltonian
from statevar.numerics.circular import compute_coordinate_scales
from statevar.numerics.devices import export_weights
from statevar.progress import track_task
from statevar.training.distillation import distill_encoder
from statevar.training.hamiltonian_loss import train_hamiltonian_network
from statevar.variants import Variant

logger = logging.getLogger(__name__)


class PoseEncoder(NamedTuple):
    """An inner model, and what is needed to encode the pose of every frame with it."""

    model: InnerAutoencoder
    is_active: np.ndarray  # (positions,) those that are coordinates
    inputs: np.ndarray  # (frames, 32)


def _has_single_amplitude(measurements: Measurements, config: IdentificationConfig) -> bool:
    """Return whether the amplitude is too constant to tell nonlinear from linear stiffness."""
    q, is_angle = measurements.q, measurements.is_angle
    states = np.hstack([q, measurements.timeline.differentiate(q, is_angle)])
    states = states[np.isfinite(states).all(axis=1)]
    amplitudes = np.linalg.norm((states - states.mean(axis=0)) / states.std(axis=0), axis=1)
    low, high = np.quantile(amplitudes, [0.05, 0.95])
    return bool(not is_angle.any() and low > config.single_amplitude_ratio * high)


def _project_on_principal_axes(keypoints: np.ndarray, n: int) -> np.ndarray:
    """Return n principal components of each keypoint's displacement along its own principal axis.

    The rise at both ends of a swing can exceed a second arm's own motion. An inner coordinate that
    is initialized on that rise is not injective, which no smooth warp can correct.
    """
    centered = keypoints - keypoints.mean(axis=0)
    axes = np.linalg.eigh(np.einsum("fki,fkj->kij", centered, centered)).eigenvectors[..., -1]
    displacements = np.vecdot(centered, axes)
    components = np.linalg.eigh(displacements.T @ displacements).eigenvectors[:, : -n - 1 : -1]
    q = displacements @ components
    return q / q.std(axis=0)


class _Candidate(NamedTuple):
    q: np.ndarray  # (frames, n) the poses to fit
    initial: InitialModel | None = None
    has_warp: bool = True


def _generate_candidates(
    measurements: Measurements,
    order: int,
    hamiltonian: LearnedHamiltonian | None,
    config: IdentificationConfig,
) -> Iterator[_Candidate]:
    """Yield the fits to try, in order: the parametric model, its linear part, and the network."""
    q, is_angle, keypoints = measurements.q, measurements.is_angle, measurements.weighted_keypoints
    is_oscillator = order == 2 and not is_angle.any()
    if hamiltonian and order == 2:
        model = build_ode_model(is_angle, order, hamiltonian.degree, hamiltonian.frequency_scale)
        yield _Candidate(q, InitialModel(model, torch.as_tensor(hamiltonian.coefficients)))
    yield _Candidate(q)
    if is_oscillator and (n := q.shape[1]) > 1 and keypoints is not None:
        yield _Candidate(np.where(np.isfinite(q), _project_on_principal_axes(keypoints, n), np.nan))
    if is_oscillator:
        yield _Candidate(q, has_warp=False)
    network_size = HamiltonianNetwork(is_angle.tolist(), 1.0).coefficient_count
    if order == 2 and network_size <= config.max_coefficient_count:
        # A network fits in any coordinates, so it needs no warp.
        timeline, lag = measurements.timeline, measurements.lag
        network, coefficients = train_hamiltonian_network(
            q, is_angle, timeline, lag, config.network_schedule
        )
        yield _Candidate(q, InitialModel(network.double(), coefficients), has_warp=False)


def _distill_poses(
    solver: MultipleShootingSolver,
    encoder: PoseEncoder,
    q: np.ndarray,
    config: IdentificationConfig,
) -> tuple[PoseEncoder, np.ndarray]:
    """Train `encoder` on the solver's coordinates. Return it and its poses, NaN where `q` is."""
    weights = solver.weights.clamp(min=config.solver.min_inlier_weight)
    model = distill_encoder(
        encoder.model,
        encoder.is_active,
        inputs=torch.as_tensor(encoder.inputs)[solver.segments.frames.flatten()],
        poses=solver.compute_poses().flatten(0, 1).float(),
        weights=(weights * solver.segments.is_distillable).flatten(),
        noise=solver.noise.float(),
        schedule=config.distillation_schedule,
        batch_size=config.distillation_batch_size,
        chord_weight=config.distillation_chord_weight,
    )
    poses = encode_latents(model, encoder.inputs)[0][:, encoder.is_active]
    return encoder._replace(model=model), np.where(np.isfinite(q), poses, np.nan).astype(float)


def _absorb_warp(
    solver: MultipleShootingSolver,
    encoder: PoseEncoder,
    q: np.ndarray,
    config: IdentificationConfig,
) -> tuple[MultipleShootingSolver, PoseEncoder, np.ndarray]:
    """Distill the warp into `encoder`. Return the final solver, the new encoder and its poses."""
    encoder, q = _distill_poses(solver, encoder, q, config)
    inliers = solver.trajectories[solver.is_inlier][:, : q.shape[1]]
    if (solver.estimate.apply_warp(inliers) - inliers).std(dim=0).max() < config.min_refit_warp:
        return solver, encoder, q
    # The ridge penalty shrinks large warp weights and biases the ODE coefficients. Refit on the
    # distilled coordinates, where the remaining warp is small.
    with track_task("Refitting the equations of motion"):
        segments, estimate = solver.segments, solver.export_estimate().remove_warp()
        solver = MultipleShootingSolver(torch.as_tensor(q), segments, estimate, config.solver)
        solver.optimize(config.refit_iterations)
    return solver, *_distill_poses(solver, encoder, q, config)


def identify_dynamics(
    measurements: Measurements,
    order: int,
    encoder: PoseEncoder | None,
    hamiltonian: LearnedHamiltonian | None = None,
    config: IdentificationConfig = IdentificationConfig(),
) -> Dynamics | None:
    """Return the first model of `order` 1 or 2 that fits the validation frames, or None.

    The first fit starts from `hamiltonian`, if `encoder` was trained with one. The coordinates are
    warped to suit the model, and the keypoints provide another initialization and a check of the
    warp. If that fails, a linear model and then a network are fitted to the measured coordinates.
    Without an `encoder`, the coordinates are fixed and only the linear model is fitted.
    """
    is_angle, timeline, lag = measurements.is_angle, measurements.timeline, measurements.lag
    keypoints = measurements.weighted_keypoints
    if not select_frame_ranges(timeline, lag, config):
        return None
    has_single_amplitude = order == 2 and _has_single_amplitude(measurements, config)
    candidates = _generate_candidates(measurements, order, hamiltonian, config)
    for q, initial, has_warp in (
        candidates if encoder else [_Candidate(measurements.q, has_warp=False)]
    ):
        network, fit_config = None, config
        if initial and isinstance(initial.model, HamiltonianNetwork):
            limited = replace(config.solver, max_iterations=config.network_iterations)
            fit_config = replace(
                config,
                solver=limited,
                segment_lags=config.network_segment_lags,
                max_frame_counts=config.network_frame_counts,
            )
            network = initial.model.basis
        is_adaptive = has_warp and not has_single_amplitude
        continuation = ContinuationSolver(
            q, is_angle, timeline, lag, can_increase_degree=is_adaptive, config=fit_config
        )
        with track_task("Fitting the equations of motion"):
            solver = continuation.fit_with_continuation(order, initial, has_warp=has_warp)
        model = solver.estimate.model
        student = encoder if has_warp or network else None
        noise, test_noise = continuation.compute_held_out_noise(q, solver.export_estimate())
        error = (noise / compute_coordinate_scales(q, is_angle)).max()
        is_coarse = not student and q.shape[1] == 1
        limit = config.max_coarse_error if is_coarse else config.max_validation_error
        logger.debug(
            "%s (warp: %s): error %.3g, limit %g", type(model).__name__, has_warp, error, limit
        )
        if error > limit:
            continue
        if encoder and has_warp:
            solver, student, q = _absorb_warp(solver, encoder, measurements.q, config)
            if is_nonlinear_coordinate(q, is_angle, keypoints, config.linearity):
                logger.debug("ODE model rejected: its coordinate is not a distance")
                continue
            estimate = solver.export_estimate().remove_warp()
            noise, test_noise = continuation.compute_held_out_noise(q, estimate)
        if (noise / compute_coordinate_scales(q, is_angle)).max() < config.max_coarse_error:
            resamples, block_count = bootstrap_coefficients(solver, timeline, config)
            return Dynamics(
                poses=q,
                is_angle=is_angle,
                order=order,
                degree=solver.estimate.model.degree,
                frequency_scale=solver.estimate.model.frequency_scale,
                network_weights=export_weights(network) if network else None,
                coefficients=solver.estimate.coefficients.numpy(),
                bootstrap_coefficients=resamples.numpy(),
                block_count=block_count,
                is_frictionless=is_frictionless(solver, resamples, config),
                has_single_amplitude=has_single_amplitude,
                residual_scale=test_noise,
                encoder_weights=export_weights(student.model) if student else None,
            )
    return None


def identify_system(
    measurements: Measurements,
    fit: InnerFit,
    variant: Variant,
    result: DimensionResult,
    latents: np.ndarray,
    config: IdentificationConfig = IdentificationConfig(),
) -> Dynamics | None:
    """Fit the kind of ODE model that `variant` and `result` allow, or return None.

    `latents` (frames, 32) are the outer model's. Every paired variant gets the same refinement.
    """
    if not variant.is_paired or result.verdict == "lower-bound":
        return None
    order = 2 if result.is_second_order and not measurements.is_steady_rotation else 1
    encoder = PoseEncoder(load_inner_model(fit.weights), fit.is_active, fit.projection(latents))
    return identify_dynamics(measurements, order, encoder, fit.hamiltonian, config)
