"""A Hamiltonian with friction: H(q, p) = p' M(q)^-1 p / 2 + V(q), where p = M(q) dq.

The paper's network takes every second latent as a momentum. That latent is a velocity, which is
proportional to the momentum only if the mass is constant, and a double pendulum's is not. So the
mass matrix is learned.
"""

import itertools
from collections.abc import Hashable

import torch
from torch import Tensor, nn

from statevar.models.ode_model import OdeModel

_FRICTION_SCALE = 0.1  # defines the stored coefficients, so it is part of the file format


def build_symmetric_basis(n: int) -> dict[tuple[int, int], Tensor]:
    """Return the symmetric indicator matrix (n, n) of each index pair of the upper triangle."""
    basis = {
        pair: torch.zeros(n, n) for pair in itertools.combinations_with_replacement(range(n), 2)
    }
    for (i, j), matrix in basis.items():
        matrix[i, j] = matrix[j, i] = 1
    return basis


class MechanicalModel(OdeModel):
    """A second-order model whose M(q) and V(q) are weighted sums of the terms of `basis`.

    The coefficients are, in order: the logarithms of M's constant diagonal, the other terms of M,
    the terms of V, and the upper triangle of a viscous friction matrix. That order is part of the
    file format. The first term of `basis` is the constant.
    """

    order = 2
    basis: nn.Module  # from poses (..., n) to terms (..., terms)
    mass_basis: Tensor  # (coefficients of M, terms, n, n)
    potential_basis: Tensor  # (coefficients of V, terms)
    friction_basis: Tensor  # (coefficients of friction, n, n)

    def _define_coefficients(
        self, mass: dict[Hashable, Tensor], potential: dict[Hashable, Tensor]
    ) -> None:
        """Take the named entries of `mass_basis`, which may be empty, and of `potential_basis`."""
        n, friction = self.coordinate_count, build_symmetric_basis(self.coordinate_count)
        self.group_sizes = [n, len(mass), len(potential), len(friction)]
        self.coefficient_names = [*range(n), *mass, *potential, *friction]
        group = torch.arange(4).repeat_interleave(torch.tensor(self.group_sizes))
        self.is_force, self.is_friction = group == 2, group == 3
        self.register_buffer("potential_basis", torch.stack([*potential.values()]))
        placeholder = torch.zeros(self.potential_basis.shape[1], n, n)
        self.register_buffer("mass_basis", torch.stack([placeholder, *mass.values()])[1:])
        self.register_buffer("friction_basis", torch.stack([*friction.values()]))

    def _unpack_coefficients(self, coefficients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each term's weight in M (terms, n, n) and V (terms,), and the friction (n, n)."""
        log_mass, mass, potential, friction = coefficients.split(self.group_sizes)
        sqrt_mass = ((log_mass - log_mass.mean()) / 2).exp()  # the scale of H is arbitrary
        relative_mass = torch.tensordot(mass, self.mass_basis, dims=1)
        relative_mass[0] += torch.ones_like(sqrt_mass).diag()
        friction_scale = _FRICTION_SCALE * self.frequency_scale
        return (
            sqrt_mass[:, None] * relative_mass * sqrt_mass,
            self.frequency_scale**2 * potential @ self.potential_basis,
            friction_scale * torch.tensordot(friction, self.friction_basis, dims=1),
        )

    def compute_mass_matrix(self, coefficients: Tensor, q: Tensor) -> Tensor:
        """Return M (..., n, n) at `q` (..., n)."""
        return torch.tensordot(self.basis(q), self._unpack_coefficients(coefficients)[0], dims=1)

    def compute_definiteness_penalty(
        self, coefficients: Tensor, q: Tensor, min_eigenvalue: float = 0.1
    ) -> Tensor:
        """Return the mean hinge penalty on M's eigenvalues below `min_eigenvalue` at `q` (rows, n).

        M is first normalized by its constant diagonal.
        """
        sqrt_mass = self._unpack_coefficients(coefficients)[0][0].diagonal().sqrt()
        relative_mass = self.compute_mass_matrix(coefficients, q) / sqrt_mass / sqrt_mass[:, None]
        return (min_eigenvalue - torch.linalg.eigvalsh(relative_mass)).relu().sum(dim=-1).mean()

    def compute_energy(self, coefficients: Tensor, states: Tensor) -> Tensor:
        """Return H (...,) at `states` (..., 2 n), which hold positions and velocities."""
        q, dq = states.chunk(2, dim=-1)
        mass = self.compute_mass_matrix(coefficients, q)
        kinetic = torch.einsum("...i,...ij,...j->...", dq, mass, dq) / 2
        return kinetic + self.basis(q) @ self._unpack_coefficients(coefficients)[1]

    def compute_dissipation_rate(self, coefficients: Tensor, states: Tensor) -> Tensor:
        """Return the friction power at `states` (rows, 2 n), over twice their kinetic energy."""
        q, dq = states.chunk(2, dim=-1)
        power = (dq @ self._unpack_coefficients(coefficients)[2] * dq).sum()
        mass = self.compute_mass_matrix(coefficients, q)
        return power / torch.einsum("si,sij,sj->", dq, mass, dq)
