"""The columns of the table of state variables."""

import numpy as np

from statevar.analysis.calibration import CoordinateTransform
from statevar.analysis.energy import compute_energy
from statevar.identification.dynamics import Dynamics
from statevar.variants import Variant


def list_variable_names(
    variant: Variant, n: int, dynamics: Dynamics | None, *, is_second_order: bool
) -> list[str]:
    """Return the names of n positions and, if `is_second_order`, of velocities and any energy."""
    names = [f"{'q' if variant.is_paired else 'z'}{i + 1}" for i in range(n)]
    if not is_second_order:
        return names
    has_energy = variant.has_hamiltonian or bool(dynamics and dynamics.has_encoder)
    return [*names, *(f"d{name}" for name in names), *["energy"] * has_energy]


def compute_variables(
    states: np.ndarray, names: list[str], transform: CoordinateTransform, dynamics: Dynamics | None
) -> dict[str, np.ndarray]:
    """Convert `states` (frames, 2 n) to the columns (frames,) that `list_variable_names` named."""
    q, dq = np.hsplit(states, [len(transform.origin)])
    columns = [*transform.to_positions(q).T]
    if len(names) > len(columns):
        columns += [*(dq @ transform.matrix).T, compute_energy(dynamics, states, transform)]
    return dict(zip(names, columns, strict=False))
