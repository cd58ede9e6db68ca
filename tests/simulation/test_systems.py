"""The contract of every entry in `SYSTEMS`."""

import numpy as np
import pytest

from statevar.simulation import SYSTEMS, simulate_system


@pytest.mark.parametrize("name", SYSTEMS)
def test_simulate_system_is_determined_by_seed(name):
    first, same_seed, other_seed = (
        simulate_system(name, clips=2, frames=5, size=32, seed=seed) for seed in (1, 1, 2)
    )
    assert first.frames.shape == (10, 32, 32, 3)
    np.testing.assert_array_equal(first.frames, same_seed.frames)
    assert (first.frames != other_seed.frames).any()
