"""The measurement of a child process."""

from functools import partial

import numpy as np
import pytest
from process_metrics import measure_call


def test_measure_call_excludes_parent_memory():
    parent_array = np.ones(2**26)
    small, large = (measure_call(partial(np.ones, n)).peak_gigabytes for n in (1, 25_000_000))
    assert small < parent_array.nbytes / 2e9
    assert large - small == pytest.approx(0.2, abs=0.03)
