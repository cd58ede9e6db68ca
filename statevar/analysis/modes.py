"""Equilibria, natural frequencies and decay rates."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
import torch
from torch import Tensor

from statevar.analysis.config import AnalysisConfig
from statevar.identification.dynamics import Dynamics
from statevar.identification.sensitivities import compute_jacobian
from statevar.models.mechanical_model import MechanicalModel
from statevar.models.ode_model import VectorField
from statevar.numerics.circular import embed_angles
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import Timeline

CONFIDENCE_LEVEL = 0.95
_LINEARIZATION_STEP = 1e-3
_AMPLITUDE_NOTE = (
    "The frequencies are those seen in the footage, which need not be those of small swings."
)


@dataclass(frozen=True, kw_only=True)
class Modes:
    """The equilibria, and the modes of small oscillations about the lowest stable one."""

    frequencies: np.ndarray  # (modes,) cycles per unit of time, ascending
    frequency_intervals: np.ndarray  # (modes, 2) at CONFIDENCE_LEVEL
    decay_rates: np.ndarray  # (modes,) of the amplitude, per unit of time
    decay_intervals: np.ndarray  # (modes, 2)
    equilibria: np.ndarray  # (equilibria, n) model coordinates; the lowest stable one is first
    is_stable: np.ndarray  # (equilibria,)
    notes: list[str]


def create_empty_modes(*notes: str) -> Modes:
    """Return a result with no modes or equilibria, and the `notes` that explain why."""
    return Modes(
        frequencies=np.empty(0),
        frequency_intervals=np.empty((0, 2)),
        decay_rates=np.empty(0),
        decay_intervals=np.empty((0, 2)),
        equilibria=np.empty((0, 0)),
        is_stable=np.empty(0, dtype=bool),
        notes=list(notes),
    )


def _has_reversals(dynamics: Dynamics, timeline: Timeline, config: AnalysisConfig) -> bool:
    """Return whether any coordinate retraces enough of its path length within clips."""
    dq = np.nan_to_num(timeline.differentiate(dynamics.poses, dynamics.is_angle))
    forward, backward = (
        np.stack([np.bincount(timeline.clip, speed) for speed in velocities.clip(min=0).T])
        for velocities in (dq, -dq)
    )
    retraced, total = np.minimum(forward, backward).sum(axis=1), (forward + backward).sum(axis=1)
    return bool((retraced >= config.min_reversal_fraction * total).any())


def _solve_equilibria(vector_field: VectorField, q: Tensor, steps: int, rtol: float) -> Tensor:
    """Return the zero-velocity states (rows, 2 n) after Newton `steps` from `q` (rows, n)."""
    n, states = q.shape[1], torch.cat([q, 0 * q], dim=1)
    for _ in range(steps):
        stiffness = compute_jacobian(vector_field, states)[:, n:, :n].nan_to_num(0, 0, 0)
        step = torch.linalg.pinv(stiffness, rtol=rtol) @ vector_field(states)[:, n:, None]
        states[:, :n] -= step[..., 0].nan_to_num(1.0).clamp(-0.5, 0.5)
    return states


def _find_equilibria(
    model: MechanicalModel, dynamics: Dynamics, config: AnalysisConfig
) -> tuple[Tensor, Tensor]:
    """Return the equilibria (rows, n) near the measured poses, and which of them are stable.

    The stable ones come first, in order of energy.
    """
    coefficients, n = torch.as_tensor(dynamics.coefficients), model.coordinate_count
    vector_field, rtol = model.build_vector_field(coefficients), config.stiffness_tolerance
    poses = dynamics.poses[np.isfinite(dynamics.poses).all(axis=1)]
    poses = subsample_evenly(poses, config.support_pose_count)
    starts = torch.as_tensor(subsample_evenly(poses, config.newton_start_count))
    states = _solve_equilibria(vector_field, starts, config.newton_iterations, rtol)
    roots = torch.as_tensor(embed_angles(states[:, :n].numpy(), dynamics.is_angle))
    distances = torch.cdist(roots, torch.as_tensor(embed_angles(poses, dynamics.is_angle)))
    is_valid = vector_field(states).abs().amax(dim=1) < rtol * model.frequency_scale**2
    is_valid &= distances.amin(dim=1) < config.max_support_distance * max(1, n / 2)
    roots, states = roots[is_valid], states[is_valid]
    is_duplicate = torch.cdist(roots, roots) < config.min_equilibrium_separation
    states = states[~is_duplicate.tril(-1).any(dim=1)]
    eigenvalues = torch.linalg.eigvals(compute_jacobian(vector_field, states)[:, n:, :n]).real
    is_stable = eigenvalues.amax(dim=1) < rtol * eigenvalues.abs().amax(dim=1)
    order = np.lexsort([model.compute_energy(coefficients, states).numpy(), ~is_stable.numpy()])
    return states[order, :n], is_stable[order]


def _estimate_poles(
    model: MechanicalModel, dynamics: Dynamics, equilibrium: Tensor, config: AnalysisConfig
) -> tuple[np.ndarray, ...]:
    """Return the oscillatory eigenvalues (modes,) at `equilibrium` (n,), by ascending frequency.

    Also return the half-widths of the confidence intervals of their imaginary and real parts.
    """

    def compute_eigenvalues(coefficients: np.ndarray) -> np.ndarray:
        vector_field = model.build_vector_field(torch.as_tensor(coefficients))
        state = _solve_equilibria(vector_field, equilibrium[None], 1, config.stiffness_tolerance)[0]
        return np.linalg.eigvals(compute_jacobian(vector_field, state).nan_to_num(0, 0, 0).numpy())

    poles = compute_eigenvalues(dynamics.coefficients)
    poles = np.array(sorted(poles[poles.imag > 0], key=np.imag), dtype=complex)
    # The resamples are accurate to first order only. They scatter widely in directions that have no
    # first-order effect, so they are scaled toward the estimate, and the spread is scaled back.
    offsets = _LINEARIZATION_STEP * (dynamics.bootstrap_coefficients - dynamics.coefficients)
    samples = np.array([compute_eigenvalues(c) for c in dynamics.coefficients + offsets], complex)
    samples = np.take_along_axis(samples, np.abs(samples[:, None] - poles[:, None]).argmin(-1), 1)
    t = scipy.stats.t.ppf((1 + CONFIDENCE_LEVEL) / 2, dynamics.block_count - 1)
    factor = t * np.sqrt(dynamics.block_count / (dynamics.block_count - 1)) / _LINEARIZATION_STEP
    omega_bias = config.systematic_frequency_error * poles.imag
    decay_bias = config.systematic_decay_error * np.abs(poles.real) + omega_bias / 2
    omega_margins = np.hypot(factor * samples.imag.std(axis=0), omega_bias)
    return poles, omega_margins, np.hypot(factor * samples.real.std(axis=0), decay_bias)


def find_modes(dynamics: Dynamics, timeline: Timeline, config: AnalysisConfig) -> Modes:
    """Return the equilibria of `dynamics`, and those modes whose frequency is well determined."""
    if not isinstance(model := dynamics.build_model(), MechanicalModel):
        return create_empty_modes()
    if not _has_reversals(dynamics, timeline, config):
        return create_empty_modes("No frequencies are given: nothing swings back within a clip.")
    equilibria, is_stable = _find_equilibria(model, dynamics, config)
    if not is_stable.any():
        return create_empty_modes("No frequencies are given: no stable equilibrium was in view.")
    if dynamics.network_weights:
        modes = create_empty_modes(
            "No frequencies are given: a network does not extrapolate to rest."
        )
        return replace(modes, equilibria=equilibria.numpy(), is_stable=is_stable.numpy())
    poles, omega_margins, decay_margins = _estimate_poles(model, dynamics, equilibria[0], config)
    is_precise = omega_margins < config.max_frequency_margin * poles.imag
    poles, signs, notes = poles[is_precise], np.array([-1, 1]), []
    if len(poles) and (dynamics.has_single_amplitude or not dynamics.has_encoder):
        notes.append(_AMPLITUDE_NOTE)
    if missing := model.coordinate_count - len(poles):
        notes.append(f"Modes left out, since they do not swing or are barely stirred: {missing}.")
    # Friction cannot add energy, so a slight growth is reported as a decay rate of zero.
    floor = np.where(poles.real < config.min_amplitude_growth * poles.imag, 0, -np.inf)
    decay_rates = np.maximum(-poles.real, floor)
    omega_intervals = poles.imag[:, None] + omega_margins[is_precise, None] * signs
    decay_intervals = decay_rates[:, None] + decay_margins[is_precise, None] * signs
    return Modes(
        frequencies=poles.imag / (2 * np.pi),
        frequency_intervals=omega_intervals / (2 * np.pi),
        decay_rates=decay_rates,
        decay_intervals=np.maximum(decay_intervals, floor[:, None]),
        equilibria=equilibria.numpy(),
        is_stable=is_stable.numpy(),
        notes=notes,
    )
