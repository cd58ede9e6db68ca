"""The order and meaning of the stored ODE coefficients, which are part of the file format.

The literal values were computed with the release that wrote format version 1. If one changes,
stored models change their meaning: raise the format version and add a migration.
"""

import numpy as np
import pytest
import torch

from statevar.identification.dynamics import build_ode_model

STATE = torch.tensor([0.7, -1.1, 0.4, 0.9, -0.6, 1.3], dtype=torch.float64)


@pytest.mark.parametrize(
    ("order", "is_angle", "degree", "coefficient_count", "expected"),
    [
        (2, [True], 2, 4, [0.348981449956]),
        (2, [False], 4, 6, [1.04472838594]),
        (2, [False, False], 4, 35, [-1.36037452598, -1.58231194879]),
        (2, [True, False], 2, 15, [0.908020497381, 1.85081686386]),
        (2, [True, True, False], 2, 43, [-1.02503523168, 0.181587636028, -0.159711956536]),
        (1, [True], 3, 5, [0.221699518974]),
        (1, [True, False], 2, 14, [-0.50410112471, 0.628174579336]),
        (1, [False, False, False], 2, 30, [-0.0272727329362, -0.493830081936, -0.506362331018]),
    ],
)
def test_vector_field_matches_format_version_1(
    order, is_angle, degree, coefficient_count, expected
):
    model, n = build_ode_model(np.array(is_angle), order, degree, 2.0), len(is_angle)
    assert model.coefficient_count == coefficient_count
    coefficients = 0.2 * torch.arange(1, coefficient_count + 1, dtype=torch.float64).sin()
    derivative = model.build_vector_field(coefficients)(STATE[: order * n])
    np.testing.assert_allclose(derivative[-n:], expected, rtol=1e-10)


def test_pendulum_coefficients_are_log_mass_cosine_sine_and_friction():
    model, (q, dq) = build_ode_model(np.array([True]), 2, 2, 2.0), STATE[:2]
    coefficients = STATE.new_tensor([9, 3, 5, 7])  # a single mass is normalized to 1
    energy = dq**2 / 2 + 2.0**2 * (3 * q.cos() + 5 * q.sin())
    ddq = 2.0**2 * (3 * q.sin() - 5 * q.cos()) - 0.1 * 2.0 * 7 * dq
    torch.testing.assert_close(model.compute_energy(coefficients, STATE[:2]), energy)
    torch.testing.assert_close(model.build_vector_field(coefficients)(STATE[:2])[1], ddq)
