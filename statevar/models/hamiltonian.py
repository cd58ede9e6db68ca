"""A parametric Hamiltonian.

Unlike the paper's, its M and V are not networks, but sums of first harmonics of the angles times
low powers of the linear coordinates. That is exact for planar linkages with springs. A network
would fit any reparameterized angle equally well, whereas only true angles fit this form, so
training with it removes the encoder's distortion.
"""

import itertools

import torch
from torch import Tensor

from statevar.models.basis import Term, TermBasis
from statevar.models.mechanical_model import MechanicalModel, build_symmetric_basis
from statevar.models.ode_model import VectorField

# This scale defines the stored coefficients, so it is part of the file format.
_MASS_FACTOR_SCALE = 0.25  # per linear factor in a term of M, since |q| reaches about 4


def _is_mass_term(term: Term, i: int, j: int, is_angle: list[bool], degree: int) -> bool:
    """Return whether M[i, j] may contain `term`, in addition to the constant diagonal."""
    angles, power = {k for k in (i, j) if is_angle[k]}, len(term.factors)
    if not angles:  # the mass of a single linear coordinate is constant if it measures distance
        is_curvilinear = not any(is_angle) and len(is_angle) > 1
        return not term.angles and (i == j) <= power <= (degree - 2) * is_curvilinear
    if i == j:  # an arm may be extensible
        return not term.angles and 0 < power <= 2
    if len(angles) == 2:  # two arms are coupled through the angle between them
        return term.angles == angles and power <= 1
    return angles <= term.angles and not power  # an arm and a slider, possibly along another arm


class Hamiltonian(MechanicalModel):
    """A mechanical model in a `TermBasis`.

    V has powers of the linear coordinates up to `degree`. With several linear coordinates and no
    angle, M has powers up to `degree` - 2, for arms that swing widely but never rotate fully.
    """

    basis: TermBasis

    def __init__(self, is_angle: list[bool], degree: int, frequency_scale: float) -> None:
        super().__init__(len(is_angle), degree, frequency_scale)
        self.basis = TermBasis(is_angle, degree)
        terms, symmetric_basis = self.basis.terms, build_symmetric_basis(len(is_angle))
        scales = torch.tensor([_MASS_FACTOR_SCALE ** len(term.factors) for term in terms]).diag()
        self._define_coefficients(
            mass={
                (term, i, j): scales[t, :, None, None] * matrix / 2
                for t, term in enumerate(terms)
                for (i, j), matrix in symmetric_basis.items()
                if _is_mass_term(term, i, j, is_angle, degree)
            },
            potential={
                term: row
                for term, row in zip(terms[1:], torch.eye(len(terms))[1:], strict=True)
                if len(term.angles) <= 1
            },
        )
        self.has_constant_mass = not self.mass_basis[:, 1:].any()

    def initialize_coefficients(self, states: Tensor) -> Tensor:
        """Return force-free coefficients from which to start a fit to `states` (rows, 2 n).

        Without angles, M gives every mode the same kinetic energy. The force coefficients alone
        can then fit a linear system, however the coordinates mix its modes.
        """
        coefficients, n = super().initialize_coefficients(states), self.coordinate_count
        if not self.basis.has_angles:
            dq, ridge = states[:, n:], 1e-9 * self.frequency_scale**2 * torch.eye(n)
            mass = torch.linalg.inv(dq.T @ dq / len(dq) + ridge)
            sqrt_mass = mass.diagonal().sqrt()
            coefficients[:n] = 2 * (sqrt_mass.log() - sqrt_mass.log().mean())
            for i, j in itertools.combinations(range(n), 2):
                index = self.coefficient_names.index((self.basis.terms[0], i, j))
                coefficients[index] = 2 * mass[i, j] / (sqrt_mass[i] * sqrt_mass[j])
        return coefficients

    def build_vector_field(self, coefficients: Tensor) -> VectorField:
        """Return Hamilton's equations with friction, as a function from (q, dq) to (dq, ddq)."""
        n = self.coordinate_count
        mass, potential, friction = self._unpack_coefficients(coefficients)
        force_weights = -torch.einsum("t,itu->ui", potential, self.basis.derivatives)
        if self.has_constant_mass:
            inverse_mass = torch.linalg.inv_ex(mass[0]).inverse
        else:
            mass_gradient = torch.einsum("tij,ktu->ukij", mass, self.basis.derivatives)
            christoffel = (mass_gradient / 2 - mass_gradient.permute(0, 2, 3, 1)).flatten(1)
            mass = mass.flatten(1)

        def compute_derivative(states: Tensor) -> Tensor:
            q, dq = states.chunk(2, dim=-1)
            terms = self.basis(q)
            force = terms @ force_weights - dq @ friction
            if self.has_constant_mass:
                return torch.cat([dq, force @ inverse_mass], dim=-1)
            products = (dq[..., None] * dq[..., None, :]).flatten(-2)[..., None, :]
            force = force + ((terms @ christoffel).unflatten(-1, (n, -1)) * products).sum(dim=-1)
            matrix = (terms @ mass).unflatten(-1, (n, n))
            return torch.cat([dq, torch.linalg.solve_ex(matrix, force[..., None])[0][..., 0]], -1)

        return compute_derivative
