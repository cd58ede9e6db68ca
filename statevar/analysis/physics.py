"""Combines the states, units, modes and Lyapunov exponent, with notes on their limits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from statevar.analysis.calibration import CoordinateTransform, fit_coordinate_transform
from statevar.analysis.config import AnalysisConfig
from statevar.analysis.lyapunov import LyapunovEstimate, estimate_lyapunov_exponent
from statevar.analysis.modes import Modes, create_empty_modes, find_modes
from statevar.analysis.states import estimate_states
from statevar.dimension.results import DimensionResult
from statevar.identification.dynamics import Dynamics
from statevar.identification.linearity import is_nonlinear_coordinate
from statevar.identification.measurements import Measurements
from statevar.variants import Variant

_NO_MODEL_PREFIX = "No energy, frequencies, Lyapunov exponent or forecast can be given"


@dataclass(frozen=True, kw_only=True)
class Physics:
    """The results of the physical analysis."""

    states: np.ndarray  # (frames, 2 n) poses and velocities, before `transform`
    transform: CoordinateTransform
    dynamics: Dynamics | None
    modes: Modes
    lyapunov: LyapunovEstimate | None
    notes: list[str]


def _describe_missing_model(
    dynamics: Dynamics | None, variant: Variant, result: DimensionResult
) -> list[str]:
    """Return a note on the results that need a full ODE model, and why there is none, if so."""
    if result.verdict == "lower-bound":
        return [f"{_NO_MODEL_PREFIX}, nor equations: they need every variable."]
    if dynamics and dynamics.has_encoder:
        return []
    cause = "no Hamiltonian or" if result.is_second_order else "no"
    cause = f"{cause} small law of motion fits the validation frames"
    if not variant.is_paired:
        cause = f"{variant} has no velocities. Use --variant hpi-vae"
    if dynamics:
        return [f"Only a linear law was found, with no energy or Lyapunov exponent: {cause}."]
    return [f"{_NO_MODEL_PREFIX}: {cause}."]


def _generate_notes(
    physics: Physics, measurements: Measurements, variant: Variant, *, is_contradicted: bool
) -> Iterator[str]:
    """Yield the caveats of `physics`. `is_contradicted` means that its exponent was discarded."""
    dynamics = physics.dynamics if physics.dynamics and physics.dynamics.has_encoder else None
    has_angles, is_steady_rotation = measurements.is_angle.any(), measurements.is_steady_rotation
    if dynamics and is_steady_rotation:
        yield "No energy is given: on one orbit that goes round, the pose sets the speed."
    if is_contradicted:
        yield (
            "No Lyapunov exponent is given: the filmed paths mix, but the law's do not. It holds "
            "only for short times."
        )
    elif dynamics and not physics.lyapunov:
        yield "No Lyapunov exponent is given: the law's paths leave the poses that were seen."
    if dynamics and dynamics.has_uncoupled_modes:
        yield (
            "The modes never trade energy, so the motion cannot weigh them. The energy assumes "
            "that each coordinate is a separate mass."
        )
    has_network = bool(dynamics and dynamics.network_weights)
    if has_network:
        yield "No Hamiltonian in the small basis fits, so the law of motion is a neural network."
    if has_angles and (is_steady_rotation or has_network or not dynamics):
        yield "No law straightened the angles, so they may be uneven by several degrees."
    if has_angles and not len(physics.modes.equilibria):
        yield "With no stable equilibrium, an angle's zero is arbitrary."
    if variant.is_paired and not physics.transform.has_units:
        yield (
            "Linear coordinates have no unit, and no equations are given: no point in the picture "
            "moves in proportion to each."
        )


def analyze_physics(
    measurements: Measurements,
    dynamics: Dynamics | None,
    variant: Variant,
    result: DimensionResult,
    config: AnalysisConfig = AnalysisConfig(),
) -> Physics:
    """Compute every result that `measurements` and the identified `dynamics`, if any, support."""
    q, is_angle = dynamics.poses if dynamics else measurements.q, measurements.is_angle
    timeline, weighted = measurements.timeline, measurements.weighted_keypoints
    full_model = dynamics if dynamics and dynamics.has_encoder else None
    states = estimate_states(q, is_angle, timeline, full_model, config)
    modes = find_modes(dynamics, timeline, config) if dynamics else create_empty_modes()
    lyapunov = None
    if full_model:
        lyapunov = estimate_lyapunov_exponent(full_model, states, timeline, config)
    # A slight error in the coefficients can make a chaotic flow regular.
    is_contradicted = bool(lyapunov and result.is_nonplanar and not lyapunov.is_chaotic)
    origin = modes.equilibria[0] if len(modes.equilibria) else None
    keypoints = measurements.keypoints
    if not variant.is_paired or is_nonlinear_coordinate(q, is_angle, weighted, config.linearity):
        keypoints = None
    physics = Physics(
        states=states,
        transform=fit_coordinate_transform(q, is_angle, origin, keypoints, config),
        dynamics=dynamics,
        modes=modes,
        lyapunov=None if is_contradicted else lyapunov,
        notes=_describe_missing_model(dynamics, variant, result) + modes.notes,
    )
    caveats = _generate_notes(physics, measurements, variant, is_contradicted=is_contradicted)
    return replace(physics, notes=[*physics.notes, *caveats])
