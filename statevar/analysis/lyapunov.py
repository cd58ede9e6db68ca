"""The largest Lyapunov exponent: the rate at which neighboring trajectories diverge."""

import logging
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from statevar.analysis.config import AnalysisConfig
from statevar.identification.dynamics import Dynamics
from statevar.identification.trajectories import estimate_substep_count
from statevar.models.ode_model import VectorField
from statevar.numerics.circular import embed_angles
from statevar.numerics.runge_kutta import step_rk4
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import Split, Timeline

logger = logging.getLogger(__name__)

_PERTURBATION = 1e-7  # standard deviations of the initial states


@dataclass(frozen=True, kw_only=True)
class LyapunovEstimate:
    """The largest finite-time Lyapunov exponent of an ODE model."""

    exponent: float  # the mean over the initial states, per unit of time
    horizon: float  # the integration time
    is_chaotic: bool
    start_frames: np.ndarray  # the frames of the initial states


@torch.inference_mode()
def compute_growth_rates(
    vector_field: VectorField,
    states: Tensor,
    horizon: float,
    config: AnalysisConfig = AnalysisConfig(),
) -> np.ndarray:
    """Return the exponent (rows,) over `horizon` from each of `states` (rows, d).

    It uses Benettin's method. A trajectory that overflows gives NaN.
    """
    interval, scale = horizon / config.renormalization_count, states.std(dim=0) + 1e-9
    limits = config.lyapunov_step_phase, config.max_substep_count
    substep_count = estimate_substep_count(vector_field, states, interval, *limits)
    direction, log_growths = torch.ones_like(states) / states.shape[1] ** 0.5, []
    for _ in range(config.renormalization_count):
        pair = torch.cat([states, states + _PERTURBATION * scale * direction])
        states, perturbed = step_rk4(vector_field, pair, interval, substep_count).chunk(2)
        separation = (perturbed - states) / (_PERTURBATION * scale)
        growth = separation.norm(dim=1, keepdim=True)
        direction = separation / growth
        log_growths.append(growth[:, 0].log())
    transient_count = round(config.transient_fraction * config.renormalization_count)
    rates = torch.stack(log_growths[transient_count:]).mean(dim=0) / interval
    return rates.nan_to_num(math.nan, math.nan, math.nan).numpy()


def is_chaotic(
    rates: np.ndarray, horizon: float, config: AnalysisConfig = AnalysisConfig()
) -> bool:
    """Return whether enough exponents in `rates` (rows,) imply chaotic growth over `horizon`."""
    log_growths = rates * (1 - config.transient_fraction) * horizon
    fraction = np.mean(log_growths > math.log(config.min_chaotic_growth))
    logger.debug("Chaotic fraction %.2f, limit %g", fraction, config.min_chaotic_fraction)
    return bool(fraction > config.min_chaotic_fraction)


def estimate_lyapunov_exponent(
    dynamics: Dynamics, states: np.ndarray, timeline: Timeline, config: AnalysisConfig
) -> LyapunovEstimate | None:
    """Estimate the exponent from the test frames among `states` (frames, 2 n).

    Returns None if too few of the model's trajectories stay finite.
    """
    is_valid, n = np.isfinite(states).all(axis=1), len(dynamics.is_angle)
    frames = np.flatnonzero(is_valid & (timeline.split == Split.TEST))
    frames = subsample_evenly(frames, config.lyapunov_start_count)
    q, dq = np.hsplit(states[is_valid], 2)
    powers = [embed_angles(q[:, [i]], dynamics.is_angle[[i]]).var(axis=0).sum() for i in range(n)]
    time_scale = np.sqrt(powers / np.mean(dq**2, axis=0)).max()  # per radian
    horizon = float(f"{config.lyapunov_periods * 2 * np.pi * time_scale:.2g}")
    initial_states = torch.as_tensor(states[frames, : dynamics.order * n])
    rates = compute_growth_rates(dynamics.build_vector_field(), initial_states, horizon, config)
    if (is_finite := np.isfinite(rates)).mean() < config.min_finite_fraction:
        return None
    return LyapunovEstimate(
        exponent=float(rates[is_finite].mean()),
        horizon=horizon,
        # A flow in two dimensions cannot be chaotic (Poincare-Bendixson).
        is_chaotic=dynamics.order * n > 2 and is_chaotic(rates[is_finite], horizon, config),
        start_frames=frames[is_finite],
    )
