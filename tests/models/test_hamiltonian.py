"""The Hamiltonian model's vector field, against automatic differentiation of its energy."""

import pytest
import torch

from statevar.models.hamiltonian import Hamiltonian
from statevar.models.hamiltonian_network import HamiltonianNetwork


@pytest.mark.parametrize(
    ("is_angle", "degree"),
    [
        ([True], 2),
        ([False, False], 2),
        ([False, False], 4),
        ([True, True, False], 2),
        ([True, False], None),
    ],
)
def test_vector_field_satisfies_hamiltons_equations(is_angle, degree):
    torch.manual_seed(0)
    model = (
        Hamiltonian(is_angle, degree, 2.0) if degree else HamiltonianNetwork(is_angle, 2.0)
    ).double()
    if not degree:
        model.basis.initialize_weights()
    coefficients = 0.1 * torch.randn(model.coefficient_count, dtype=torch.float64)
    coefficients *= ~model.is_friction
    q, dq = torch.randn(2, len(is_angle), dtype=torch.float64)

    def compute_momentum(q, dq):
        return model.compute_mass_matrix(coefficients, q) @ dq

    def compute_hamiltonian(q, p):
        dq = torch.linalg.solve(model.compute_mass_matrix(coefficients, q), p)
        return model.compute_energy(coefficients, torch.cat([q, dq]))

    derivatives = model.build_vector_field(coefficients)(torch.cat([q, dq])).chunk(2)
    p, dp = torch.func.jvp(compute_momentum, (q, dq), derivatives)
    dh_dq, dh_dp = torch.func.grad(compute_hamiltonian, argnums=(0, 1))(q, p)
    torch.testing.assert_close(dh_dp, dq)
    torch.testing.assert_close(-dh_dq, dp)
