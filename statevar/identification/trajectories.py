"""Batched integration of a vector field."""

import math

import torch
from torch import Tensor

from statevar.identification.sensitivities import compute_jacobian
from statevar.models.ode_model import VectorField
from statevar.numerics.runge_kutta import step_rk4


@torch.inference_mode()  # autograd's overhead is significant over thousands of small operations
def integrate_trajectories(
    vector_field: VectorField, initial_states: Tensor, intervals: Tensor, substep_count: int
) -> Tensor:
    """Integrate `initial_states` (rows, d) over `intervals` (rows or 1, steps, 1) by RK4.

    Each interval takes `substep_count` equal steps. Returns the states (rows, steps + 1, d).
    """
    states = [initial_states]
    for interval in intervals.unbind(dim=1):
        states.append(step_rk4(vector_field, states[-1], interval, substep_count))
    return torch.stack(states, dim=1)


def estimate_substep_count(
    vector_field: VectorField, states: Tensor, interval: float, max_phase: float, max_count: int
) -> int:
    """Return the steps per `interval`, up to `max_count`, for under `max_phase` radians a step.

    The angular frequency is the 90th percentile, over `states` (rows, d), of the spectral radius of
    the Jacobian.
    """
    sample = states[torch.linspace(0, len(states) - 1, 301).long()]
    jacobians = compute_jacobian(vector_field, sample).nan_to_num(0, 0, 0)
    frequency = float(torch.linalg.eigvals(jacobians).abs().amax(dim=-1).quantile(0.9))
    return min(max_count, 1 + math.floor(frequency * interval / max_phase))
