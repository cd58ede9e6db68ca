"""The energy of a state, with an arbitrary unit and an arbitrary zero."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike

from statevar.analysis.calibration import CoordinateTransform
from statevar.identification.dynamics import Dynamics
from statevar.identification.sensitivities import compute_jacobian
from statevar.models.mechanical_model import MechanicalModel

_BATCH_SIZE = 8192  # states, to bound memory


def _compute_modal_energy(
    dynamics: Dynamics, states: np.ndarray, transform: CoordinateTransform
) -> np.ndarray | None:
    """Return the energy under a linear model of several coordinates, or None if it is unstable.

    Linear modes exchange no energy, so the motion does not determine their relative weights. The
    weights chosen make the mass matrix of the reported positions as nearly diagonal as possible.
    """
    n = len(transform.origin)
    equilibrium = np.concatenate([transform.origin, np.zeros(n)])
    jacobian = compute_jacobian(dynamics.build_vector_field(), torch.as_tensor(equilibrium))
    omega_squared, shapes = np.linalg.eig(-jacobian[n:, :n].numpy())
    if np.iscomplexobj(omega_squared) or omega_squared.min() <= 0:
        return None
    projections = np.linalg.inv(transform.matrix.T @ shapes)  # from positions to modal amplitudes
    masses = projections[:, :, None] * projections[:, None, :]
    off_diagonals = (masses * (1 - np.eye(n))).reshape(n, -1)
    traces = np.trace(masses, axis1=1, axis2=2)
    weights = np.linalg.solve(off_diagonals @ off_diagonals.T + np.outer(traces, traces), traces)
    if weights.min() <= 0:
        return None
    q, dq = (half @ np.linalg.inv(shapes).T for half in np.hsplit(states - equilibrium, 2))
    return (dq**2 + omega_squared * q**2) @ weights / (2 * weights.mean())


def compute_energy(
    dynamics: Dynamics | None, states: np.ndarray, transform: CoordinateTransform
) -> np.ndarray:
    """Return the energy (rows,) of the model's `states` (rows, 2 n): NaN without a Hamiltonian."""
    model = dynamics.build_model() if dynamics and dynamics.has_encoder else None
    if dynamics is None or not isinstance(model, MechanicalModel):
        return np.full(len(states), np.nan)
    if dynamics.has_uncoupled_modes:
        energy = _compute_modal_energy(dynamics, states, transform)
        if energy is not None:
            return energy
    coefficients = torch.as_tensor(dynamics.coefficients)
    batches = torch.as_tensor(states).split(_BATCH_SIZE)
    return torch.cat([model.compute_energy(coefficients, batch) for batch in batches]).numpy()


@dataclass(frozen=True, eq=False, repr=False)
class EnergyFunction:
    """The Hamiltonian, in the units of the reported variables. Every argument is (..., n)."""

    dynamics: Dynamics
    transform: CoordinateTransform

    def _broadcast_arguments(self, *arguments: ArrayLike) -> list[np.ndarray]:
        n, arrays = len(self.transform.origin), [np.asarray(x, dtype=float) for x in arguments]
        if any(array.shape[-1:] != (n,) for array in arrays):
            shapes = " and ".join(str(array.shape) for array in arrays)
            raise ValueError(f"Expected the shape (..., {n}), by coordinate, but got {shapes}.")
        return list(np.broadcast_arrays(*arrays))

    def __call__(
        self, q: ArrayLike, *, dq: ArrayLike | None = None, p: ArrayLike | None = None
    ) -> np.ndarray:
        """Return the energy (...,) at positions `q`, and velocities `dq` or momenta `p`.

        With neither `dq` nor `p`, return the potential energy.
        """
        if p is not None:
            if dq is not None:
                raise ValueError("Give dq or p, not both.")
            q, p = self._broadcast_arguments(q, p)
            dq = np.linalg.solve(self.mass(q), p[..., None])[..., 0]
        q, dq = self._broadcast_arguments(q, np.zeros_like(q) if dq is None else dq)
        transform = self.transform
        states = np.concatenate([transform.to_poses(q), dq @ np.linalg.inv(transform.matrix)], -1)
        rows = states.reshape(-1, states.shape[-1])
        return compute_energy(self.dynamics, rows, transform).reshape(states.shape[:-1])

    def mass(self, q: ArrayLike) -> np.ndarray:
        """Return the mass matrix (..., n, n) at positions `q`."""
        # The energy is quadratic in the velocities, so a second difference is exact.
        (q,), scales = self._broadcast_arguments(q), np.linalg.norm(self.transform.matrix, axis=0)
        q, steps = q[..., None, None, :], np.diag(scales)
        paired, single = self(q, dq=steps[:, None] + steps), self(q, dq=steps[None])
        return (paired - single - single.swapaxes(-1, -2) + self(q)) / np.outer(scales, scales)

    def momentum(self, q: ArrayLike, dq: ArrayLike) -> np.ndarray:
        """Return the momenta M(q) dq (..., n) at positions `q` and velocities `dq`."""
        q, dq = self._broadcast_arguments(q, dq)
        return (self.mass(q) @ dq[..., None])[..., 0]
