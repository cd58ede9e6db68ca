"""The Schur complement of the initial states, against dense least squares."""

import numpy as np
import pytest
import scipy.linalg
import torch

from statevar.identification.normal_equations import NormalEquations

SEGMENT_COUNT, POINT_COUNT, COORDINATE_COUNT, STATE_SIZE, COEFFICIENT_COUNT = 5, 9, 2, 4, 3
IS_TRAINING = np.array([True, False, True, True, False])


@pytest.fixture(params=[0, 4], ids=["no-warp", "warp"])
def arrays(request):
    """Random arguments of `NormalEquations`. The first two segments end in padding."""
    rng, shape = np.random.default_rng(0), (SEGMENT_COUNT, POINT_COUNT, COORDINATE_COUNT)
    sqrt_weights = rng.uniform(0.2, 3, shape)
    sqrt_weights[:2, -2:] = 0
    return {
        "residuals": rng.normal(size=shape),
        "sqrt_weights": sqrt_weights,
        "state_jacobian": rng.normal(size=(*shape, STATE_SIZE)),
        "coefficient_jacobian": rng.normal(size=(*shape, COEFFICIENT_COUNT)),
        "features": rng.normal(size=(*shape[:2], request.param)),
        "is_training": IS_TRAINING,
    }


def build_equations(arrays):
    return NormalEquations(**{name: torch.as_tensor(array) for name, array in arrays.items()})


def build_dense_blocks(arrays):
    """Return each segment's weighted state columns, shared columns and residuals."""
    warp = np.einsum("spf,nm->spnmf", arrays["features"], np.eye(COORDINATE_COUNT))
    warp = warp.reshape(*arrays["residuals"].shape, -1)
    shared = np.concatenate([arrays["coefficient_jacobian"], warp], axis=-1)
    blocks = arrays["state_jacobian"], shared, arrays["residuals"][..., None]
    shape = SEGMENT_COUNT, POINT_COUNT * COORDINATE_COUNT, -1
    return [(arrays["sqrt_weights"][..., None] * block).reshape(shape) for block in blocks]


def test_reduced_step_matches_dense_least_squares(arrays):
    states, shared, residuals = build_dense_blocks(arrays)
    dense = np.hstack(
        [np.vstack(shared[IS_TRAINING]), scipy.linalg.block_diag(*states[IS_TRAINING])]
    )
    solution = scipy.linalg.lstsq(dense, residuals[IS_TRAINING].ravel())[0]
    expected_shared, expected_states = np.split(solution, [shared.shape[-1]])

    equations = build_equations(arrays)
    shared_step = torch.linalg.solve(*equations.compute_schur_complement())
    state_steps = equations.solve_state_steps(shared_step).numpy()
    np.testing.assert_allclose(shared_step, expected_shared, atol=1e-7)
    np.testing.assert_allclose(state_steps[IS_TRAINING].ravel(), expected_states, atol=1e-7)
    for i in np.flatnonzero(~IS_TRAINING):  # fitted with the shared parameters fixed
        expected = scipy.linalg.lstsq(states[i], residuals[i, :, 0] - shared[i] @ expected_shared)[
            0
        ]
        np.testing.assert_allclose(state_steps[i], expected, atol=1e-7)


def test_score_contributions_sum_to_right_hand_side(arrays):
    equations = build_equations(arrays)
    rhs = equations.compute_schur_complement()[1]
    directions = torch.as_tensor(np.random.default_rng(1).normal(size=(len(rhs), len(rhs) + 1)))
    contributions = equations.compute_score_contributions(directions)
    torch.testing.assert_close(contributions.sum(dim=(0, 1)), rhs @ directions)
    assert not contributions[~IS_TRAINING].any()
    assert not contributions[0, -2:].any()
