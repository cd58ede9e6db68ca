"""The paper's free Hamiltonian network, for systems that the parametric one does not fit."""

import itertools

import torch
from torch import Tensor, nn

from statevar.models.mechanical_model import MechanicalModel, build_symmetric_basis
from statevar.models.ode_model import VectorField

_HIDDEN_SIZE = 24
_MASS_SCALE = 0.1  # of a hidden unit's term in M; part of the file format


class HiddenLayer(nn.Module):
    """A constant and a tanh layer. Its inputs are the linear coordinates, cosines and sines."""

    is_angle: Tensor  # (n,)

    def __init__(self, is_angle: list[bool]) -> None:
        super().__init__()
        self.register_buffer("is_angle", torch.tensor(is_angle))
        n = len(is_angle)
        self.weight = nn.Parameter(torch.zeros(2, n, _HIDDEN_SIZE))
        self.bias = nn.Parameter(torch.zeros(_HIDDEN_SIZE))

    def initialize_weights(self) -> None:
        """Draw random weights, from which to train."""
        nn.init.normal_(self.weight, std=len(self.is_angle) ** -0.5)
        nn.init.normal_(self.bias)

    def forward(self, q: Tensor) -> Tensor:
        """Evaluate the terms (..., terms) at `q` (..., n)."""
        u, v = torch.where(self.is_angle, q.cos(), q), q.sin() * self.is_angle
        hidden = (u @ self.weight[0] + v @ self.weight[1] + self.bias).tanh()
        return nn.functional.pad(hidden, (1, 0), value=1.0)

    def differentiate_terms(self, q: Tensor, terms: Tensor) -> Tensor:
        """Return the gradients (..., n, terms) of `terms`, the values at `q` (..., n)."""
        du, dv = torch.where(self.is_angle, -q.sin(), 1.0), q.cos() * self.is_angle
        gradients = du[..., None] * self.weight[0] + dv[..., None] * self.weight[1]
        return nn.functional.pad(gradients, (1, 0)) * (1 - terms[..., None, :] ** 2)


class HamiltonianNetwork(MechanicalModel):
    """A mechanical model whose M and V are a network, with the coefficients as its last layer."""

    basis: HiddenLayer

    def __init__(self, is_angle: list[bool], frequency_scale: float) -> None:
        super().__init__(len(is_angle), 0, frequency_scale)
        self.basis, rows = HiddenLayer(is_angle), torch.eye(1 + _HIDDEN_SIZE)
        entries = itertools.product(enumerate(rows), build_symmetric_basis(len(is_angle)).items())
        self._define_coefficients(
            mass={
                (t, i, j): (_MASS_SCALE if t else 0.5) * row[:, None, None] * matrix
                for (t, row), ((i, j), matrix) in entries
                if t or i != j
            },
            potential={f"unit {t}": row for t, row in enumerate(rows) if t},
        )

    def build_vector_field(self, coefficients: Tensor) -> VectorField:
        """Return Hamilton's equations with friction, as a function from (q, dq) to (dq, ddq)."""
        mass, potential, friction = self._unpack_coefficients(coefficients)

        def compute_derivative(states: Tensor) -> Tensor:
            q, dq = states.chunk(2, dim=-1)
            terms = self.basis(q)
            gradients = self.basis.differentiate_terms(q, terms)
            momenta = torch.einsum("tij,...j->...ti", mass, dq)  # of each term
            lagrangians = (momenta * dq[..., None, :]).sum(dim=-1) / 2 - potential
            rates = (dq[..., None] * gradients).sum(dim=-2)
            force = (gradients * lagrangians[..., None, :]).sum(dim=-1) - dq @ friction
            force = force - (rates[..., None] * momenta).sum(dim=-2)
            matrix = torch.tensordot(terms, mass, dims=1)
            return torch.cat([dq, torch.linalg.solve_ex(matrix, force[..., None])[0][..., 0]], -1)

        return compute_derivative
