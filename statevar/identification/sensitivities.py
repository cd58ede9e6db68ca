"""Jacobians, and the sensitivities of trajectories to initial states and coefficients."""

import torch
from torch import Tensor

from statevar.models.ode_model import OdeModel, VectorField

_DIFFERENCE_STEP = 1e-6


def compute_jacobian(function: VectorField, x: Tensor) -> Tensor:
    """Return the Jacobian (..., outputs, d) of `function` at the float64 points `x` (..., d).

    It uses forward differences, because autograd is slow on arrays with few columns.
    """
    offsets = _DIFFERENCE_STEP * torch.eye(x.shape[-1], dtype=x.dtype)
    return (function(x[..., None, :] + offsets) - function(x)[..., None, :]).mT / _DIFFERENCE_STEP


def compute_sensitivities(
    model: OdeModel, coefficients: Tensor, states: Tensor, intervals: Tensor, *, states_only: bool
) -> Tensor:
    """Return the derivatives (segments, points, n, d + coefficients) of the trajectories' poses.

    `states` (segments, points, d) are the trajectories, sampled at `intervals` (segments,
    points - 1, 1). The columns are the initial state and then, unless `states_only`, the
    coefficients. The variational equations are integrated by an exponential trapezoidal rule.
    Second order suffices: an error here slows convergence, but does not bias the fit.
    """
    vector_field, d = model.build_vector_field(coefficients), states.shape[-1]
    half_steps = intervals[..., None] / 2
    jacobians = compute_jacobian(vector_field, states)
    exponents = (half_steps * (jacobians[:, 1:] + jacobians[:, :-1])).nan_to_num(0, 0, 0)
    transitions = torch.linalg.matrix_exp(exponents.clamp(-1e3, 1e3).contiguous())
    count = 0 if states_only else len(coefficients)
    perturbed = coefficients + _DIFFERENCE_STEP * torch.eye(count, len(coefficients))
    derivatives, forcing = vector_field(states), states.new_zeros(d + count, *states.shape)
    for column, values in zip(forcing[d:], perturbed, strict=True):
        torch.sub(model.build_vector_field(values)(states), derivatives, out=column)
    forcing = forcing.permute(2, 1, 3, 0).div(_DIFFERENCE_STEP).contiguous()
    history = [torch.eye(d, d + count, dtype=states.dtype).expand(len(states), -1, -1)]
    for k, h in enumerate(half_steps.unbind(dim=1)):
        history.append(transitions[:, k] @ (history[-1] + h * forcing[k]) + h * forcing[k + 1])
    return torch.stack([matrix[:, : model.coordinate_count] for matrix in history], dim=1)
